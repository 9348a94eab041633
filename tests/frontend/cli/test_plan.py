import json

import pytest

import exactbayes as eb

ANALYST = ("plan", "--baseline-rate", "10%", "--lift", "50%")


def two_arms(**options):
    truth = {"control": 0.1, "new": 0.15}
    return eb.plan("y ~ Bernoulli(p)", truth, baseline="control", **options)


def rows(command, *arguments):
    result = command(*arguments, "--format", "json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def test_a_rate_a_lift_and_users_a_day_give_users_and_days(command):
    size = two_arms().sample_size(0.8)
    said = " ".join(command(*ANALYST, "--users-per-day", 200).out.split())
    assert f"With {size} users in each arm ({2 * size:,} in all), which takes 7 days" in said
    assert "the chance of a false winner is 2.5%" in said


def test_days_and_a_split_give_the_sizes(command):
    split = "--split", "control=80%,new=20%"
    (row,) = rows(command, *ANALYST, "--users-per-day", "1,000", "--days", 2, *split)
    assert (row["n"], row["total_n"], row["days"]) == (400, 2000, 2)
    assert row["success"] == two_arms().at({"control": 1600, "new": 400}).success


@pytest.mark.slow
def test_the_threshold_and_the_size_are_found_together(command):
    (row,) = rows(command, *ANALYST, "--looks", 2, "--false-wins", "2.5%")
    plan = two_arms(looks=2, threshold=row["threshold"])
    assert 0.024 < plan.under_null().at(row["n"]).success == row["false_wins"] <= 0.025
    assert plan.at(row["n"] - 1).success < 0.8 <= plan.at(row["n"]).success


def test_every_option_has_its_python_name(command):
    options = {"threshold": 0.9, "margin": 0.1, "better": "lower", "futility": 0.2}
    prior = {"a": "Gamma(20, rate=10)", "b": "jeffreys"}
    truth = {"a": 2, "b": "Gamma(30, rate=20)"}
    plan = eb.plan(
        "k ~ Poisson(rate)", truth, eb.ByGroup(prior), baseline="a", looks=[0.4, 1], **options
    )
    flags = [f"--{name}={x}" for name, x in options.items()]
    flags += [f"--prior={arm}={x}" for arm, x in prior.items()]
    flags += ["--truth=a=2,b=Gamma(30, rate=20)", "--looks=0.4,1", "--n=a=20", "--n=b=40"]
    (row,) = rows(command, "plan", "k ~ Poisson(rate)", "--baseline", "a", *flags)
    found = plan.at({"a": 20, "b": 40})
    assert row["success"] == found.success
    assert (row["futility"], row["expected_n"]) == (found.futility, found.expected_n)


def test_one_arm(command):
    (row,) = rows(command, "plan", "--truth", 0.4, "--baseline", "20%")
    assert row["n"] == eb.plan("y ~ Bernoulli(p)", 0.4, baseline=0.2).sample_size(0.8)


@pytest.mark.slow
def test_the_report_and_the_plot_keep_names_as_text(command, tmp_path):
    truth = "--truth", "<b>$a=0.1", "--truth", "$x^{$=0.2", "--truth", "c=0.15"
    files = "--report", tmp_path / "plan.html", "--plot", tmp_path / "plan.png"
    result = command("plan", *truth, "--baseline", "<b>$a", "--n", 200, "--looks", 2, *files)
    assert result.status == 0
    page = (tmp_path / "plan.html").read_text()
    assert "<b>" not in page
    assert "Bonferroni" in page
    assert "at most" in page
    assert (tmp_path / "plan.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--rate", "10%", "--lift", "5"), "could mean 5% or 500%"),
        (("--rate", "10%", "--lift", "0%"), "no effect"),
        (("--rate", "10%"), "--lift"),
        (("--rate", "0,1", "--lift", "5%"), "write a number"),
        ((*ANALYST[1:], "--n", 100, "--power", 0.9), "Give one of them"),
        ((*ANALYST[1:], "--days", 7), "--users-per-day"),
        ((*ANALYST[1:], "--plot", "data.csv"), ".png"),
    ],
)
def test_refusals(command, arguments, words):
    result = command("plan", *arguments)
    assert result.status != 0
    assert words in " ".join(result.err.split())
