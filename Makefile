PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-engines lint bench

demo: .venv/installed
	$(BIN)/exactbayes fit examples/experiment.csv "converted ~ Bernoulli(p)" --by variant

test: .venv/installed-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4

test-engines: .venv/installed-test-engines
	$(BIN)/pytest -q tests/engines

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python benchmarks/run.py $(SUITES)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[$*]"
	touch $@
