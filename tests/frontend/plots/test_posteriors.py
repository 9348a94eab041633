import numpy as np
import pytest
from frontend.plots.drawn import bands, line, parts, rows, texts
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb
from exactbayes.frontend.plots.labels import distinct

Y = np.array([2.1, 0.7, 1.4, 3.3, 0.2, 1.9, 2.6, 1.2])
DATA = {"y": Y, "x": np.arange(8.0), "seen": [1, 1, 0, 1] * 2, "c": list("aabcabaa")}


def assert_proportional(drawn, oracle):
    x, y = drawn
    clear = y > 1e-4 * np.nanmax(y)
    assert clear.sum() > 20
    ratio = y[clear] / oracle(x[clear])
    assert_allclose(ratio, np.median(ratio), rtol=1e-5)


@pytest.mark.parametrize(
    ("prior", "density"),
    [
        ("Beta(6, 14)", stats.beta(6, 14).pdf),
        ("1/(p*(1 - p))", lambda p: 1 / (p * (1 - p))),
        ("Normal(0.3, 0.2)", stats.norm(0.3, 0.2).pdf),
        ("exp(3*p) * (p < 0.7)", lambda p: np.exp(3 * p)),
        (eb.Mixture([eb.Beta(3, 1), eb.Beta(1, 1)], [1, 1]), lambda p: 3 * p * p + 1),
    ],
)
def test_the_three_curves(prior, density):
    post = eb.fit("k ~ Binomial(20, p)", {"k": [12]}, prior)
    figure = post.plot(level=0.8)
    assert_proportional(line(figure, "prior"), density)
    assert_proportional(line(figure, "likelihood"), lambda p: p**12 * (1 - p) ** 8)
    x, y = line(figure, "density")
    assert np.trapezoid(y, x) == pytest.approx(1, abs=3e-3)
    assert_allclose(bands(figure), [post["p"].interval(0.8)])
    assert "likelihood" in texts(figure)


def test_several_parameters_show_the_integrated_likelihood():
    figure = eb.fit("y ~ Normal(mu, s)", DATA).plot()
    squares = lambda mu: ((Y[:, None] - mu) ** 2).sum(axis=0)  # noqa: E731
    assert_proportional(line(figure.axes[0], "likelihood"), lambda mu: squares(mu) ** -4)
    assert_proportional(
        line(figure.axes[1], "likelihood"), lambda s: s**-7 * np.exp(-squares(Y.mean()) / 2 / s**2)
    )
    assert "integrated likelihood" in texts(figure)


def test_censored_rows_add_only_time():
    figure = eb.fit("y ~ Exponential(r)", DATA, observed="seen").plot()
    assert_proportional(line(figure, "likelihood"), lambda r: r**6 * np.exp(-r * Y.sum()))


@pytest.mark.parametrize(
    ("model", "panels"),
    [
        ("y ~ Weibull(shape=k, scale=s)", 2),
        ("y ~ Normal(a + b*x, s)", 3),
        ("c ~ Categorical(p)", 3),
        ("(x, y) ~ MultivariateNormal(mu, C)", 4),
        ("y ~ Uniform(0, top)", 1),
        ("y ~ VonMises(mu, 2)", 1),
    ],
)
def test_each_panel_shades_the_summarys_interval(model, panels):
    post = eb.fit(model, DATA)
    figure, table = post.plot(), post.to_arrow()
    assert len(figure.axes) == panels
    assert_allclose(bands(figure), np.transpose([table["lower"], table["upper"]]))


def test_a_region_in_two_pieces():
    prior = eb.Mixture([eb.Beta(30, 100), eb.Beta(1, 1)], [97, 3])
    post = eb.fit("k ~ Binomial(20, p)", {"k": [12]}, prior)
    assert_allclose(bands(post.plot(interval="hdi")), post["p"].highest_density_region())


def grouped(keys, k, prior="flat"):
    return eb.fit("k ~ Binomial(50, p)", {"g": keys, "k": k}, prior, by="g")


@pytest.mark.parametrize("count", [3, 30])
def test_each_group_has_its_own_interval_and_an_improper_one_is_named(count):
    keys = np.arange(count)
    figure = grouped(keys, keys, "1/(p*(1 - p))").plot()
    drawn = rows(figure.axes[-1])
    assert drawn.keys() == set(map(str, keys[1:]))
    for k in keys[1:]:
        assert_allclose(drawn[str(k)], stats.beta(k, 50 - k).interval(0.95))
    assert "improper posterior: 0." in figure.description


def test_very_many_groups_show_the_extremes_and_count_them_all():
    k = np.random.default_rng(0).integers(10, 40, 20_000)
    k[[7, 99]] = 50, 0
    figure = grouped(np.arange(k.size), k).plot()
    first, *_, last = rows(figure.axes[0])
    assert (first, last) == ("7", "99")
    assert parts(figure, "medians")[0].get_data().values.sum() == k.size


@pytest.mark.parametrize("extra", [0, 5])
def test_labels_stay_text(extra):
    keys = [r"$\nope{$", "_a", "a\n\x1b", "日本😀\U0010fffd", "w" * 10**5, *"bcdef"[:extra]]
    figure = grouped(keys, range(len(keys))).plot()
    figure.png(30)  # A missing glyph would warn, and the bad formula would raise.
    labels = figure.axes[-1].get_yticklabels()
    assert {r"$\nope{$", "_a", r"a\n\x1b"} < {x.get_text() for x in labels}
    assert all(0 < len(x.get_text()) < 30 and not x.get_parse_math() for x in labels)


def test_shortened_labels_stay_distinct():
    assert len(set(distinct(["a" * 40 + x + "a" * 40 for x in "xyz"] + ["", " "]))) == 5


def test_refusals():
    with pytest.raises(eb.ModelError, match="no parameter 'q'"):
        grouped([1], [1]).plot("q")
    with pytest.raises(eb.ModelError, match="interval"):
        grouped([1], [1]).plot(interval="hpd")
    with pytest.raises(eb.ImproperPosteriorError):
        grouped([1, 2], [0, 0], "1/p").plot()
