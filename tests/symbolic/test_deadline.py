"""The time limit on SymPy's work."""

import contextlib
import multiprocessing
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import mpmath
import pytest
import sympy as sp

from exactbayes.symbolic.expressions.deadline import within

x = sp.Symbol("x")


def spin():
    while True:
        with contextlib.suppress(Exception):
            sum(range(100))


def test_sympy_is_stopped_on_many_threads_and_leaves_nothing(capfd):
    before, start = set(threading.enumerate()), time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(
            lambda n: within(0.1, lambda: sp.expand((x + n) ** 9999 * (x - 1) ** 9999)), range(2, 6)
        )
        assert list(results) == [None] * 4
    assert time.monotonic() - start < 3
    assert set(threading.enumerate()) <= before
    assert capfd.readouterr() == ("", "")


def test_quick_work_costs_little():
    start = time.monotonic()
    assert [within(5, lambda: 7) for _ in range(100)] == [7] * 100
    assert time.monotonic() - start < 1


def test_an_inner_limit_leaves_the_outer_running():
    assert within(5, lambda: (within(0.02, spin), "went on")) == (None, "went on")


def test_an_outer_limit_ends_the_inner():
    start = time.monotonic()
    assert within(0.02, lambda: (within(60, spin), "went on")) is None
    assert time.monotonic() - start < 1


def test_work_that_ends_at_the_limit_leaks_no_exception():
    def work():
        end = time.monotonic() + 0.006
        while time.monotonic() < end:
            pass
        return 1

    assert {within(0.0001 * k, lambda: within(0.001, work)) for k in range(80)} <= {1, None}


def test_a_swallowed_interruption_is_repeated_and_settings_are_restored():
    def work():
        mpmath.mp.prec += 100
        with contextlib.suppress(BaseException):
            spin()
        spin()

    precision = mpmath.mp.prec
    assert within(0.02, work) is None
    assert mpmath.mp.prec == precision


def test_an_import_is_allowed_to_finish(tmp_path, monkeypatch):
    source = "import time\nend = time.monotonic() + 0.1\nwhile time.monotonic() < end: pass\n"
    (tmp_path / "slow_to_load.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    assert within(0.02, lambda: (__import__("slow_to_load"), spin())) is None
    assert sys.modules.pop("slow_to_load").end <= time.monotonic()


def test_sympy_failures_are_no_result_but_other_errors_pass():
    assert within(5, lambda: sp.Poly(1 / x, x)) is None
    assert within(5, lambda: sp.solve(sp.cos(x) - x, x)) is None
    with pytest.raises(KeyError):
        within(5, lambda: {}["missing"])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_limited_too():
    within(0.01, spin)
    child = multiprocessing.get_context("fork").Process(
        target=within, args=(0.02, spin), daemon=True
    )
    child.start()
    child.join(5)
    assert child.exitcode == 0
