import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb

RNG = np.random.default_rng(11)
ARM = np.arange(400) % 2
VALUES = RNG.lognormal(3, 0.5, 400) * np.where(ARM, 1.2, 1)
UNITLESS = ["prob_best", "prob_beats_baseline", "lift_lower", "lift", "lift_upper"]
LINE, HALF_LINE = "(-inf, inf)", "(0, inf)"


def binomial(prior=None, **arms):
    k, n = zip(*arms.values(), strict=True)
    return eb.fit("k ~ Binomial(n, p)", {"g": list(arms), "k": k, "n": n}, prior, by="g")


def words(comparison):
    return " ".join(comparison.conclusion())


@pytest.mark.parametrize(
    ("model", "parameter"),
    [
        ("x ~ LogNormal(mu, s)", None),
        ("x ~ LogNormal(mu, 0.5)", None),
        ("x ~ LogNormal(mu, s)", "s"),
        ("x ~ Normal(mu, s)", None),
        ("x ~ Exponential(r)", None),
        ("x ~ Rayleigh(s)", None),
        ("x ~ Uniform(0, top)", None),
        (("exp(-(log(x) - m)**2/2)/(x*sqrt(2*pi))", HALF_LINE, {"m": LINE}), None),
        (("exp(u - exp(u)*x)", HALF_LINE, {"u": LINE}), None),
        (("exp(-x**2/(2*exp(2*u)) - u)/sqrt(2*pi)", LINE, {"u": LINE}), None),
    ],
)
def test_a_change_of_units_leaves_the_lift_and_the_chances(model, parameter):
    family = model if isinstance(model, str) else eb.derive(*model)
    dollars, cents = (
        eb.fit(family, {"x": VALUES * unit, "g": ARM}, by="g").compare(parameter, baseline=0)
        for unit in (1, 100)
    )
    assert_allclose(cents[UNITLESS].row(1), dollars[UNITLESS].row(1), rtol=1e-6)


def test_a_log_normals_lift_is_that_of_its_median():
    result = eb.fit("x ~ LogNormal(mu, 0.5)", {"x": VALUES, "g": ARM}, by="g").comparison(
        baseline=0
    )
    gap = np.log(VALUES[1::2]).mean() - np.log(VALUES[::2]).mean()
    expected = np.expm1(stats.norm(gap, 0.05).ppf([0.025, 0.5, 0.975]))
    assert_allclose(result.table()[UNITLESS[2:]].row(1), expected, rtol=1e-8)
    assert "the median x goes from" in words(result)
    assert "lift in the median x" in " ".join(result.text().footer)


@pytest.mark.parametrize("shapes", [(3, 2), (0.5, 40), (300, 280)])
def test_the_medians_of_the_lift_and_the_difference(shapes):
    a, b = shapes
    row = eb.compare({"A": eb.Gamma(b, rate=2), "B": eb.Gamma(a)}, baseline="A").row(1, named=True)
    assert row["estimate"] == pytest.approx(stats.gamma(a).median())
    assert row["lift"] + 1 == pytest.approx(2 * stats.betaprime(a, b).median(), rel=1e-7)
    below = stats.gamma(b, scale=0.5).expect(lambda y: stats.gamma(a).cdf(y + row["diff"]))
    assert below == pytest.approx(0.5, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("prior", [None, "flat", "Beta(20, 80)", "LogNormal(-1, 1)"])
@pytest.mark.parametrize("thin", [(0, 0), (0, 1), (1, 1), (0, 12)])
@pytest.mark.parametrize("better", ["higher", "lower"])
def test_the_prior_is_never_the_winner(prior, thin, better):
    result = binomial(prior, old=(50, 50_000), new=thin).comparison(baseline="old", better=better)
    assert result.winner is None
    assert "new has too little data" in words(result)
    assert "very probably" not in words(result)
    assert "safest choice is" not in words(result)
    assert "too little data" in result.table()["note"][0]


def test_an_arm_with_no_exposure_or_no_rows_has_too_little_data():
    data = {"g": [0, 1], "k": [50, 0], "t": [50_000, 1]}
    assert eb.fit("k ~ Poisson(r*t)", data, by="g").comparison().winner is None
    data = {"g": [0] * 5 + [1], "y": [1, 2, 3, 2, 1, 2]}
    assert eb.fit("y ~ Normal(m, 1)", data, "Normal(50, 0.5)", by="g").comparison().winner is None


@pytest.mark.parametrize(
    "arms", [((0, 1000), (50, 1000)), ((0, 500), (500, 500)), ((50, 50_000), (8, 20))]
)
def test_few_events_can_still_be_enough(arms):
    assert binomial(a=arms[0], b=arms[1]).comparison().winner == "b"


def test_a_winner_is_named_just_when_the_interval_leaves_out_zero():
    k = np.random.default_rng(3).binomial(5000, 0.1, 4000)
    data = {"k": k, "test": np.arange(4000) // 2, "arm": ["a", "b"] * 2000}
    post = eb.fit("k ~ Binomial(5000, p)", data, by=["test", "arm"])
    for level in (0.8, 0.95, 0.99):
        result = post.comparison(baseline="a", level=level)
        ends = result.table()["diff_lower", "diff_upper"][1::2].rows()
        assert result.winner == [
            "b" if low > 0 else "a" if high < 0 else None for low, high in ends
        ]


def test_a_winner_must_clear_a_margin():
    post = binomial(a=(500, 10_000), b=(650, 10_000))
    assert [post.comparison(baseline="a", margin=x).winner for x in (0.005, 0.02)] == ["b", None]


def test_arms_that_all_beat_the_baseline_are_a_finding():
    result = binomial(a=(500, 9000), b=(700, 9000), c=(705, 9000)).comparison(baseline="a")
    assert result.winner is None
    assert result.conclusion()[0].startswith("c and b very probably have a higher rate of k than a")
    assert "no clear winner" not in words(result)


def test_advice_is_conditional_unless_a_direction_is_given():
    post = binomial(a=(1900, 10_000), b=(1700, 10_000))
    assert "If higher is better, the safest choice is a" in words(post.comparison())
    assert "The safest choice is b" in words(post.comparison(better="lower"))
    assert "from 19.00% to 17.00%, -10.5%" in words(post.comparison(baseline="a"))


@pytest.mark.parametrize("model", ["Exponential(r)", "Gamma(2, rate=r)", "Geometric(p)"])
def test_a_lifetimes_rate_gets_no_advice(model):
    data = {"t": np.ceil(VALUES * np.where(ARM, 4, 1)), "g": ARM, "seen": np.arange(400) % 5 > 0}
    post = eb.fit(f"t ~ {model}", data, by="g", observed="seen")
    assert post.comparison().winner is None
    assert "safest" not in words(post.comparison())
    assert post.comparison(better="lower").winner == 1


def test_nor_does_a_chance_that_falls_as_the_counts_rise():
    data = {"y": RNG.negative_binomial(2, 0.2 - 0.1 * ARM), "g": ARM}
    assert eb.fit("y ~ NegativeBinomial(2, p)", data, by="g").comparison().winner is None


def test_one_arm_or_an_improper_one_leaves_the_other_experiments():
    data = {"test": [1, 1, 2, 3, 3, 3], "arm": [*"abbabc"], "k": [10, 40, 5, 10, 0, 40]}
    post = eb.fit("k ~ Binomial(100, p)", data, "haldane", by=["test", "arm"])
    result = post.comparison(baseline="a")
    table = result.table()
    assert result.winner == ["b", None, None]
    assert table["prob_best"].is_null().to_list() == [False] * 2 + [True] * 4
    assert table["lift"][5] == table["lift"][1]
    assert (table["estimate"][4], table["note"][4][:8]) == (None, "improper")
    assert "3: No winner can be named: b has too little data" in words(result)
    assert "left out" in result.plot().description


def test_parts_of_one_joint_distribution_are_refused():
    data = {"g": ARM, "c": RNG.choice([*"abc"], 400), "x": VALUES, "y": VALUES + RNG.random(400)}
    shares, vector = (
        eb.fit("c ~ Categorical(p)", data),
        eb.fit("(x, y) ~ MultivariateNormal(m, C)", data),
    )
    grouped, line = (
        eb.fit("c ~ Categorical(p)", data, by="g"),
        eb.fit("y ~ Normal(a + b*x, s)", data),
    )
    for pair in [
        (shares["p[a]"], shares["p[b]"]),
        (shares["p[a]"], shares["p"].marginal("b")),
        eb.Dirichlet([3, 4]).marginals(),
        eb.MultivariateNormal([0, 1], [[1, 0.9], [0.9, 1]]).marginals(),
        (vector["m[x]"], vector["m[y]"]),
        vector["m"].marginals(),
        (grouped["p[a]"], grouped["p[b]"]),
        (grouped["p[a]"][1], grouped["p"][1].marginal("b")),
        (line["a"], line["b"]),
        (line.predictive(x=1), line.predictive(x=2)),
    ]:
        with pytest.raises(eb.ModelError, match="not independent"):
            eb.compare(dict(enumerate(pair)))
    for pair in [
        (grouped["p[a]"][0], grouped["p[b]"][1]),
        eb.MultivariateNormal([0, 1], np.eye(2)).marginals(),
    ]:
        assert eb.compare(dict(enumerate(pair)))["prob_best"].sum() == pytest.approx(1)


def test_a_regression_is_compared_at_the_pooled_means():
    x = RNG.normal(50, 5, 400) + 3 * ARM
    y = np.where(ARM, 3 * x - 40, 2 * x) + RNG.normal(0, 2, 400)
    post = eb.fit("y ~ Normal(a + b*x, 2)", {"x": x, "y": y, "g": ARM}, by="g")
    at, fits = (
        np.array([x.mean(), 1]),
        [np.polyfit(x[k::2], y[k::2], 1, cov="unscaled") for k in (0, 1)],
    )
    gap = stats.norm(
        at @ (fits[1][0] - fits[0][0]), 2 * np.sqrt(at @ (fits[0][1] + fits[1][1]) @ at)
    )
    result = post.comparison(baseline=0)
    assert_allclose(result.table()["diff_lower", "diff_upper"].row(1), gap.interval(0.95))
    assert (result.winner, post.comparison("a").winner) == (1, 0)
    assert "mean y at the average x" in words(result)


def test_leaders_come_first_in_long_tables_and_when_asked():
    post = eb.fit("k ~ Binomial(100, p)", {"k": np.arange(30) * 7 % 30, "g": np.arange(30)}, by="g")
    assert post.compare()["g"].to_list() == list(range(30))
    assert post.compare(top=2)["g"].to_list() == post.summary(top=2)["g"].to_list() == [17, 4]
    assert post.compare(sort="estimate", better="lower")["g"][0] == 0
    assert post.summary(sort="mean:asc")["g"][0] == 0
    assert repr(post.comparison()).splitlines()[1].startswith("17 ")
    assert repr(post).splitlines()[8].startswith("17 ")
    with pytest.raises(eb.ModelError, match="Did you mean 'prob_best'"):
        post.compare(sort="prob_bst")


def test_a_notebook_and_a_report_show_the_conclusion(tmp_path):
    result = binomial(a=(1900, 10_000), b=(1820, 10_000)).comparison(baseline="a")
    result.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert all(result.conclusion()[0] in text for text in (page, result._repr_html_()))
    assert ">7.3%<" in page


def test_separate_fits_get_the_same_checks():
    post = binomial(old=(50, 50_000), new=(0, 1))
    assert eb.comparison({key: post.group(key)["p"] for key in post.groups}).winner is None
    empty = binomial("flat", new=(0, 0))["p"][0]
    assert eb.comparison({"old": post["p"][1], "new": empty}).winner is None
    shares = eb.fit("c ~ Categorical(p)", {"c": [*"xxyxzy"], "g": [0, 1] * 3}, by="g")
    with pytest.raises(eb.ModelError, match="not independent"):
        eb.compare({label: shares.group(0)[f"p[{label}]"] for label in "xy"})


def test_an_arm_with_too_little_data_is_not_shown_as_the_leader():
    result = binomial(old=(50, 50_000), new=(0, 0)).comparison(baseline="old", top=1)
    assert result.table()["g"].to_list() == ["old"]
    assert "new has too little data" in result.plot().description


def test_a_bound_can_win():
    post = eb.fit("y ~ Uniform(0, top)", {"y": RNG.random(400) * (1 + ARM), "g": ARM}, by="g")
    assert post.comparison().winner == 1


def test_no_advice_where_the_medians_and_the_means_disagree():
    y = RNG.lognormal(3 + 0.3 * ARM, 1.4 - 1.1 * ARM)
    said = words(
        eb.fit("y ~ LogNormal(mu, s)", {"y": y, "g": ARM}, by="g").comparison(better="higher")
    )
    assert "favours 0 and not 1" in said
    assert "safest" not in said
