"""What is loaded is what was saved, to the bit."""

import hashlib
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from saved_cases import CASES, TABLE, fitted, rows
from scipy import stats

import exactbayes as eb
from exactbayes.inference.saving import records, text


@pytest.fixture
def reloaded(tmp_path):
    def through_a_file(post):
        post.save(tmp_path / "state.json")
        return eb.load(tmp_path / "state.json")

    return through_a_file


def bits(ask):
    try:
        answer = ask()
    except eb.ExactBayesError as error:
        return str(error)
    if isinstance(answer, dict):
        return {name: (np.shape(x), np.asarray(x).tobytes()) for name, x in answer.items()}
    return repr(answer)


def answers(post):
    return [
        post.describe(),
        repr(post.groups),
        bits(lambda: (post.to_arrow().schema, post.to_arrow().to_pydict())),
        bits(lambda: {"evidence": post.log_evidence()}),
        bits(lambda: dict(post.statistics)),
        bits(lambda: post.sample(3, rng=1)),
    ]


def refuse_constant(name):
    raise AssertionError(f"{name} is not strict JSON")


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_every_kind_loads_whole_and_goes_on(name, reloaded, tmp_path):
    post = fitted(name)
    loaded = reloaded(post)
    written = (tmp_path / "state.json").read_bytes()
    json.loads(written, parse_constant=refuse_constant)
    assert answers(loaded) == answers(post)
    assert loaded.family == post.family
    twice = bits(lambda: dict(post.merge(post).statistics))
    assert bits(lambda: dict(loaded.merge(post).statistics)) == twice
    assert bits(lambda: dict(post.merge(loaded).statistics)) == twice
    reloaded(loaded)
    assert (tmp_path / "state.json").read_bytes() == written

    in_parts = reloaded(reloaded(fitted(name, rows(slice(8)))).update(rows(slice(8, None))))
    assert in_parts.groups == post.groups
    assert in_parts.dropped == post.dropped
    assert in_parts.statistics.keys() == post.statistics.keys()
    for statistic, value in post.statistics.items():
        assert_allclose(in_parts.statistics[statistic], value, rtol=1e-12, atol=1e-12)


@given(st.lists(st.integers(-(2**70), 2**70), min_size=1, max_size=8))
def test_whole_numbers_are_exact(numbers):
    array = np.array(numbers, float)
    written = b"".join(text.encoded(records.to_values({"x": array})))
    assert json.loads(written, parse_int=float)["x"] == array.tolist()


def test_zero_keeps_its_sign_when_another_tool_drops_the_point():
    written = b"".join(text.encoded({"x": [-0.0, 1.5]})).replace(b"-0.0", b"-0")
    assert np.signbit(text.decoded(written)["x"][0])


@given(st.dictionaries(st.text(), st.lists(st.text(st.characters(exclude_categories=())))))
@example({"x": ["\x7f"]})
@example({"\ud800": []})
@example({"x": [chr(k) for k in range(127)]})
def test_the_checksum_of_any_text_is_as_the_manual_defines_it(content):
    outline = json.dumps(content, sort_keys=True, separators=(",", ":"))
    assert text.checksum(content) == hashlib.sha256(outline.encode()).hexdigest()


@pytest.mark.parametrize("density", [None, True, False])
@pytest.mark.parametrize("unit", [1e-9, 1])
@pytest.mark.filterwarnings("ignore:Bin widths")
def test_a_histogram_keeps_its_density(density, unit, reloaded):
    bars = stats.rv_histogram(([1, 3, 2], unit * np.array([0, 1, 2.5, 6])), density=density)
    loaded = reloaded(eb.fit("k ~ Poisson(r)", {"k": [1]}, bars))
    x = unit * np.array([0.5, 2, 4])
    assert loaded.prior.pdf(x).tolist() == bars.pdf(x).tolist()
    assert loaded.prior.logpdf(x).tolist() == bars.logpdf(x).tolist()


@pytest.mark.parametrize("name", ["binomial", "regression", "vector", "quadrature-rows"])
@pytest.mark.parametrize("factor", [0.3, 0])
def test_discounted_and_updated(name, factor, reloaded):
    post = fitted(name).discount(factor)
    assert answers(reloaded(post)) == answers(post)
    post = post.update(rows(slice(7)))
    assert answers(reloaded(post)) == answers(post)


@pytest.mark.parametrize("name", ["bernoulli", "normal", "categorical", "vector", "keys-text"])
def test_no_rows(name, reloaded):
    post = fitted(name, rows(slice(0)))
    assert answers(reloaded(post)) == answers(post)
    assert answers(reloaded(post).update(rows())) == answers(post.update(rows()))


def test_a_changed_prior_and_a_pickled_posterior(reloaded):
    post = pickle.loads(pickle.dumps(fitted("empirical").with_prior(eb.Gamma(2))))
    assert answers(reloaded(post)) == answers(post)
    assert answers(reloaded(post.with_prior("empirical"))) == answers(fitted("empirical"))


def test_a_design_longer_than_the_notation_allows(reloaded):
    x = np.random.default_rng(0).normal(size=(400, 199))
    post = eb.fit(*eb.regression(x, x[:, 0] + np.sin(x[:, 1])))
    assert answers(reloaded(post)) == answers(post)


def test_awkward_names(reloaded):
    table = {"आयु": [1, 2], "a b": [2.0, 3.0], "w`": [1, 2], "\ud800": [0, 0], 'g"': ["x", "y"]}
    post = eb.fit("`आयु` ~ Poisson(`the rate` * `a b`)", table, by='g"', weights="w`")
    assert answers(reloaded(post)) == answers(post)


@given(st.lists(st.floats(), min_size=1, max_size=8), st.sampled_from([1, 5000]))
def test_floats_are_exact(numbers, repeats):
    array = np.array([*numbers, -0.0, 5e-324, 1e22, 2.0**53 + 2] * repeats)
    array[np.isnan(array)] = np.nan
    written = b"".join(text.encoded(records.to_values({"x": array[:6000]})))
    # Through another reader and writer of JSON, as a user's tools may pass it.
    rewritten = json.dumps(json.loads(written, parse_constant=refuse_constant), sort_keys=True)
    read = records.from_values(text.decoded(rewritten.encode())["x"], records.Numbers)
    assert read.tobytes() == array[:6000].tobytes()


def test_the_library_is_remembered(reloaded, tmp_path, monkeypatch):
    assert isinstance(reloaded(eb.fit("k ~ Poisson(r)", TABLE)).summary(), pl.DataFrame)
    post = eb.fit("k ~ Poisson(r)", pd.DataFrame(TABLE))
    assert isinstance(reloaded(post).summary(), pd.DataFrame)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pandas", None)
        assert isinstance(reloaded(reloaded(post)).summary(), pl.DataFrame)
    assert isinstance(eb.load(tmp_path / "state.json").summary(), pd.DataFrame)


def test_a_derived_rule_is_loaded_without_sympy(tmp_path):
    fitted("derived-quadrature").save(tmp_path / "state.json")
    script = "import sys, exactbayes as eb; eb.load(sys.argv[1]); sys.exit('sympy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, tmp_path / "state.json"], check=True, timeout=60)


class Ramp(stats.rv_continuous):
    def _pdf(self, x):
        return x / 8


@pytest.mark.parametrize(
    "prior",
    [
        lambda: eb.from_density(lambda x: np.exp(-x), "(0, inf)"),
        lambda: eb.from_density(lambda x: np.exp(-x), "(0, inf)").truncate(1, 2),
        lambda: Ramp(a=0, b=4, name="fisk")(),
    ],
)
def test_a_python_function_is_refused_before_the_file_is_touched(prior, tmp_path):
    fitted("bernoulli").save(path := tmp_path / "state.json")
    before = path.read_bytes()
    with pytest.raises(eb.ModelError, match="Python function, which cannot be saved"):
        eb.fit("k ~ Poisson(r)", TABLE, prior()).save(path)
    assert path.read_bytes() == before
    assert sorted(x.name for x in tmp_path.iterdir()) == [".state.json.lock", "state.json"]


@pytest.mark.parametrize(
    ("one", "other", "what"),
    [
        ("bernoulli", "geometric", "models"),
        ("from-cdf", "from-density", "priors"),
        ("keys-date", "keys-text", "by columns"),
    ],
)
def test_a_merge_of_different_things_is_refused(one, other, what, reloaded):
    with pytest.raises(eb.ModelError, match=f"different {what}"):
        reloaded(fitted(one)).merge(reloaded(fitted(other)))
