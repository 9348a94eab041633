"""The split, relative margins, adjustment, and the winners that chance gives."""

import numpy as np
import pytest
from scipy import integrate, stats

import exactbayes as eb

BINOMIAL = "k ~ Binomial(n, p)"


def fitted(n, k, **keys):
    keys = keys or {"arm": list("ABCDEFGH")[: len(n)]}
    return eb.fit(BINOMIAL, {**keys, "n": n, "k": k}, by=list(keys))


def said(comparison):
    return " ".join(comparison.conclusion())


def test_a_mismatch_names_no_winner_and_changes_no_number():
    post = fitted([50_000, 46_000], [2500, 2490])
    plain, checked = (post.comparison(baseline="A", split=x) for x in (None, "equal"))
    assert (plain.winner, checked.winner) == ("B", None)
    assert "A has 50,000 and B has 46,000" in said(checked)
    assert "safest" not in said(checked)
    assert checked.table().drop("note").equals(plain.table().drop("note"))
    assert checked.table()["note"].str.contains("sample ratio mismatch").all()
    for split in ({"A": 0.52, "B": 0.48}, {"B": 12, "A": 13}, {"A": "52%", "B": "48%"}):
        assert post.comparison(split=split).winner == "B"


@pytest.mark.parametrize(("total", "share"), [(1000, 0.5), (400, 0.02), (10**7, 0.1)])
def test_the_line_is_the_exact_binomial_tail(total, share):
    most = int(stats.binom.isf(0.0005, total, share))
    for count in (most, most + 1):
        post = fitted([count, total - count], [1, 1])
        result = post.comparison(split={"A": share, "B": 1 - share})
        assert ("mismatch" in said(result)) == (count > most)


def test_users_are_counted_by_rows_and_days_by_trials():
    rng = np.random.default_rng(0)

    def is_mismatched(arm, n):
        post = eb.fit(BINOMIAL, {"arm": arm, "n": n, "k": rng.binomial(n, 0.1)}, by="arm")
        return "mismatch" in said(post.comparison(split="equal"))

    arm = rng.integers(2, size=5000)
    assert not is_mismatched(arm, rng.geometric(0.1 - 0.02 * arm))
    assert is_mismatched(rng.random(5000) < 0.45, rng.geometric(0.1, 5000))
    for cells, each in ((14, 3500), (336, 150)):
        arm = np.arange(2 * cells) % 2
        assert is_mismatched(arm, rng.poisson(each * (1 - 0.08 * arm)))
        assert not is_mismatched(arm, rng.poisson(each, 2 * cells))


@pytest.mark.parametrize("vary", [True, False])
def test_few_users_with_many_trials_raise_no_false_alarm(vary):
    rng = np.random.default_rng(0)
    for _ in range(25):
        n = rng.geometric(1 / 20, 120) if vary else np.full(120, 20)
        arm = np.arange(120) < rng.integers(48, 60)
        post = eb.fit(BINOMIAL, {"arm": arm, "n": n, "k": rng.binomial(n, 0.1)}, by="arm")
        assert "split of the rows" in said(post.comparison(split="equal"))


def test_a_missing_hour_does_not_turn_hours_into_users():
    arm = np.arange(671) % 2
    n = np.random.default_rng(0).integers(20, 280, 336).repeat(2)[:671] * (100 - 8 * arm) // 100
    post = eb.fit(BINOMIAL, {"arm": arm, "n": n, "k": n // 10}, by="arm")
    assert "mismatch" in said(post.comparison(split="equal"))


def test_rows_that_could_be_stores_or_days_need_their_unit():
    arm = np.arange(28) % 2
    n = np.repeat(np.arange(14) * 300 + 1500, 2) * (100 - 8 * arm) // 100
    data = {"arm": arm, "n": n, "k": n // (10 - 2 * arm)}
    post = eb.fit(BINOMIAL, data, by="arm")
    unsaid, days, stores = (
        post.comparison(split="equal", unit=x) for x in (None, "trials", "rows")
    )
    assert (unsaid.winner, days.winner, stores.winner) == (None, None, 1)
    assert "a possible sample ratio mismatch" in said(unsaid)
    assert "unit='rows'" in said(unsaid)
    assert "because of a sample ratio mismatch" in said(days)
    assert eb.comparison(BINOMIAL, data, by="arm", split="equal", unit="rows").winner == 1
    # Neither the rows nor the trials are split like this.
    assert "because of a sample ratio mismatch" in said(post.comparison(split={0: 9, 1: 1}))


def equal_arms(sizes, spread, **options):
    """A/A tests of log-normal rows, with an earlier column."""
    rng, tests = np.random.default_rng(0), 600
    arm = np.tile(np.repeat([0, 1], sizes), tests)
    z, noise = rng.normal(size=(2, arm.size))
    data = {"test": np.arange(tests).repeat(sum(sizes)), "arm": arm, "x": np.exp(spread * z)}
    data["y"] = np.exp(spread * (0.8 * z + 0.6 * noise))
    return eb.comparison("y ~ Normal(mu, s)", data, by="arm", within="test", **options)


@pytest.mark.parametrize(
    ("sizes", "spread", "adjust"),
    [((270, 30), 1.5, None), ((270, 30), 1.5, "x"), ((99, 99), 2, "x")],
)
def test_skewed_rows_give_no_more_false_winners(sizes, spread, adjust):
    result = equal_arms(sizes, spread, adjust=adjust)
    assert (result.table()["prob_best"] > 0.975).sum() / 600 > 0.09
    assert np.mean([x is not None for x in result.winner]) < 0.065


@pytest.mark.slow
def test_a_small_skewed_arm_is_not_taken_to_be_within_a_margin():
    result = equal_arms((270, 30), 1.5, baseline=0, better="lower", margin=-1e-6)
    assert result.verdict.is_non_inferior.sum() / 600 < 0.035


def test_a_small_tight_arm_still_wins_by_a_clear_lead():
    rng, arm = np.random.default_rng(0), np.repeat([0, 1], [900, 100])
    data = {"arm": arm, "y": rng.normal(1.5 * arm, 3 - 2 * arm)}
    result = eb.comparison("y ~ Normal(mu, s)", data, by="arm")
    assert (result.winner, result.table()["note"].null_count()) == (1, 2)


def test_a_mismatch_voids_its_own_experiment_or_all_that_share_it():
    keys = {"test": [1, 1, 2, 2], "arm": list("ABAB")}
    post = fitted([5000, 4000, 5000, 5000], [100, 300, 100, 300], **keys)
    assert post.comparison(within="test", split="equal").winner == [None, "B"]
    keys = {"test": np.arange(100) // 2, "arm": ["A", "B"] * 50}
    result = fitted([1000, 920] * 50, [50, 100] * 50, **keys).comparison(
        within="test", split="equal"
    )
    assert result.winner == [None] * 50
    assert "A has 50,000 and B has 46,000" in said(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "50/50"}, "must be 'equal'"),
        ({"split": {"A": 1}}, "no share for 'B'"),
        ({"split": {"A": 1, "B": 1, "C": 1}}, "'C' is not a value"),
        ({"split": {"A": 1, "B": 0}}, "above 0"),
        ({"split": {"A": "90%", "B": "20%"}}, "add up to 110%"),
        ({"split": {"A": 90, "B": "10%"}}, "on every one or on none"),
        ({"split": "equal", "unit": "users"}, "'rows' or 'trials'"),
        ({"unit": "rows"}, "Give split too"),
        ({"margin": -2}, "percentage points write -0.02"),
        ({"margin": "1 pp"}, "such as '1%'"),
        ({"margin": "100%", "better": "lower"}, "100% or more"),
        ({"looks": 0}, "from 1 to"),
        ({"looks": 2.5}, "whole number"),
        ({"adjust": "x"}, "a row for each unit"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(eb.ModelError, match=message):
        fitted([100, 100], [5, 9]).compare(baseline="A", **options)


def test_distributions_have_no_split_and_a_baseline_near_zero_has_no_shares():
    arms = {"A": eb.Normal(0.1, 1), "B": eb.Normal(3, 1)}
    with pytest.raises(eb.ModelError, match="only a fitted arm"):
        eb.compare(arms, split="equal")
    with pytest.raises(eb.ModelError, match="0 or negative"):
        eb.compare(arms, baseline="A", margin="1%")


@pytest.mark.parametrize(
    "shapes", [(500, 9500, 560, 9440), (1.5, 90, 3.5, 80), (50, 950, 150, 850)]
)
@pytest.mark.parametrize(("better", "share"), [("higher", 5), ("higher", -10), ("lower", 5)])
def test_a_relative_margin_is_a_tail_of_the_ratio(shapes, better, share):
    a, b = stats.beta(*shapes[:2]), stats.beta(*shapes[2:])
    tail, factor = (b.sf, 1 + share / 100) if better == "higher" else (b.cdf, 1 - share / 100)
    points = np.linspace(a.ppf(1e-9), b.isf(1e-9), 9)
    right, _ = integrate.quad(lambda y: a.pdf(y) * tail(factor * y), 0, 1, points=points, epsabs=0)
    arms = {"A": eb.Beta(*shapes[:2]), "B": eb.Beta(*shapes[2:])}
    table = eb.compare(arms, baseline="A", better=better, margin=f"{share}%")
    assert table["prob_beats_baseline"][1] == pytest.approx(right, rel=1e-6, abs=0)


def test_a_relative_margin_of_logarithms_and_of_counts():
    data = {"arm": [0, 1] * 20, "y": np.random.default_rng(1).lognormal(-3, 0.3, 40)}
    post = eb.fit("y ~ LogNormal(mu, s)", data, by="arm")
    end = post.compare(baseline=0)["lift_lower"][1]
    assert post.compare(baseline=0, margin=f"{100 * end}%")["prob_beats_baseline"][
        1
    ] == pytest.approx(0.975)
    x, y = np.ogrid[:200, :200]
    right = (
        stats.betabinom.pmf(x, 99, 45, 55) * stats.betabinom.pmf(y, 99, 40, 60) * (10 * x > 11 * y)
    ).sum()
    arms = {"A": eb.BetaBinomial(99, 40, 60), "B": eb.BetaBinomial(99, 45, 55)}
    table = eb.compare(arms, baseline="A", margin="10%")
    assert table["prob_beats_baseline"][1] == pytest.approx(right)


def test_a_winner_must_clear_a_relative_margin():
    post = fitted([10**5] * 2, [5000, 5500])
    assert [post.comparison(baseline="A", margin=x).winner for x in ("1%", "8%")] == ["B", None]


def test_looks_raise_the_bar_to_pococks():
    """Pocock (1977) gives the boundary 2.413 for five looks at a two-sided 5%."""
    for z, winner in ((2.40, None), (2.43, "B")):
        arms = {"A": eb.Normal(0, 0.6), "B": eb.Normal(z, 0.8)}
        assert eb.comparison(arms).winner == "B"
        result = eb.comparison(arms, baseline="A", looks=5)
        assert result.winner == winner
        assert result.table().equals(eb.compare(arms, baseline="A"))
        assert "a winner needs 99.209%" in said(result)


def test_looks_hold_for_claims_against_a_baseline_whatever_the_margin():
    arms = {"A": eb.Normal(0, 0.6), "B": eb.Normal(2.2, 0.8), "C": eb.Normal(2.2, 0.8)}
    for margin in (0, -5):
        once, often = (eb.comparison(arms, baseline="A", margin=margin, looks=k) for k in (1, 5))
        assert once.conclusion()[0].startswith("B and C very probably have a higher")
        assert often.conclusion()[0].startswith("There is no clear winner")


def test_the_winners_that_chance_gives_are_stated():
    keys = {"segment": np.arange(80) // 2, "arm": ["A", "B"] * 40}
    assert "about 2 of these 40" in said(
        fitted([900] * 80, [90] * 80, **keys).comparison(within="segment")
    )
    many = fitted([900] * 81, [90] * 81, arm=np.arange(81)).comparison(baseline=0)
    assert "0 of 80 comparisons" in said(many)
    assert "about 2 such" in said(many)


@pytest.fixture(scope="module")
def users():
    rng = np.random.default_rng(2)
    arm, before = rng.integers(2, size=3000), rng.gamma(2, 10, 3000)
    y = 20 + 0.8 * before + 0.7 * arm + rng.normal(0, 4, 3000)
    bought = rng.random(3000) < before / 150
    return {
        "arm": np.array(["A", "B"])[arm],
        "before": before,
        "y": y,
        "bought": bought,
        "spent": y * bought,
    }


@pytest.mark.parametrize(
    ("model", "outcome"),
    [
        ("y ~ Normal(mu, s)", lambda x: x["y"]),
        ("y ~ LogNormal(mu, s)", lambda x: np.log(x["y"])),
        ("bought ~ Bernoulli(p)", lambda x: x["bought"]),
        ("y > 30 ~ Bernoulli(p)", lambda x: x["y"] > 30),
        ("spent ~ Revenue(m)", lambda x: x["spent"]),
    ],
)
def test_adjusting_is_least_squares_in_each_arm(users, model, outcome):
    means, variances = [], []
    for own in (users["arm"] == "A", users["arm"] == "B"):
        line = stats.linregress(
            users["before"][own] - users["before"].mean(), 1.0 * outcome(users)[own]
        )
        means.append(line.intercept)
        variances.append(line.intercept_stderr**2)
    row = eb.compare(model, users, by="arm", baseline="A", adjust="before").row(1, named=True)
    assert row["diff"] == pytest.approx(means[1] - means[0], rel=1e-7)
    assert row["diff_upper"] - row["diff"] == pytest.approx(1.96 * sum(variances) ** 0.5, rel=2e-3)
    lift = np.expm1(means[1] - means[0]) if "Log" in model else means[1] / means[0] - 1
    assert row["lift"] == pytest.approx(lift, rel=1e-4)


def test_every_way_to_write_an_adjustment_agrees_or_points_to_it(users):
    right = eb.compare("y ~ Normal(a + c*before, s)", users, by="arm", baseline="A")
    post = eb.fit("y ~ Normal(mu, s)", users, by="arm")
    assert post.compare(baseline="A", adjust="before", data=users).equals(right)
    with pytest.raises(eb.ModelError, match="data="):
        post.compare(adjust="before")
    with pytest.raises(eb.DataError, match="other rows"):
        post.compare(adjust="before", data={k: x[:100] for k, x in users.items()})
    with pytest.raises(eb.ModelError, match="no prior"):
        eb.compare("bought ~ Bernoulli(p)", users, by="arm", adjust="before", prior="Beta(9, 9)")
    for term in ('b*(arm == "B")', "b[arm]"):
        for by in (None, "arm"):
            with pytest.raises(
                eb.ModelError, match=r"Normal\(a \+ c \* before, s\)' with by='arm'"
            ):
                eb.fit(f"y ~ Normal(a + {term} + c*before, s)", users, by=by).compare()


def test_an_experiment_with_few_events_is_left_unadjusted(users):
    segment = np.arange(3000) < 60
    data, options = (
        users | {"segment": segment},
        {"by": "arm", "within": "segment", "baseline": "A"},
    )
    plain = eb.compare("bought ~ Bernoulli(p)", data, **options)
    table = eb.compare("bought ~ Bernoulli(p)", data, adjust="before", **options)
    assert table["note"].fill_null("").str.contains("not adjusted").to_list() == [0, 0, 1, 1]
    assert table["lift"][3] == pytest.approx(plain["lift"][3])
    assert table["lift"][1] != pytest.approx(plain["lift"][1])


def test_a_column_that_the_treatment_moved_is_named(users):
    moved = users | {"before": users["before"] + 5 * (users["arm"] == "B")}
    for data in (users, moved):
        result = eb.comparison("y ~ Normal(mu, s)", data, by="arm", adjust="before")
        assert ("The groups differ in before" in said(result)) == (data is moved)
