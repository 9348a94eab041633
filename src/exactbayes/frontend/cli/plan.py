"""`exactbayes plan`."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click
from click.core import ParameterSource

from exactbayes.errors import AccuracyError, ModelError, quote
from exactbayes.frontend.cli import options
from exactbayes.frontend.cli.output import Format, print_result, tell

if TYPE_CHECKING:
    import pyarrow as pa

    from exactbayes.decisions.plans.plan import Plan
    from exactbayes.decisions.plans.prospects import Prospects

_PICTURES = (".png", ".svg", ".pdf")
# A threshold is rounded up to this many decimals, so that the one printed is the one used.
_DECIMALS = 6
_MOST_ROUNDS = 20


@click.command(short_help="Find an experiment's size, its power and its false winners.")
@click.argument(
    "model", default="converted ~ Bernoulli(p)", help="As for fit. The default is for conversions."
)
@click.option("--baseline-rate", "--rate", "rate", metavar="RATE", help="Today's, such as 10%.")
@click.option(
    "--lift",
    multiple=True,
    metavar="LIFT",
    help="The relative change to detect: 20% takes 10% to 12%. Repeat for more arms.",
)
@click.option(
    "--truth",
    multiple=True,
    metavar="ARM=VALUE",
    help="In place of a rate and a lift: each arm's number or distribution. Repeat for each arm.",
)
@click.option("--baseline", metavar="KEY", help="The arm to beat, or with one arm, a number.")
@click.option("--power", default="0.8", metavar="CHANCE", help="Find the size that has this.")
@click.option("--n", multiple=True, metavar="[ARM=]SIZE", help="Or take each arm's size as given.")
@click.option("--days", type=click.IntRange(1), metavar="N", help="Or take the duration as given.")
@click.option("--users-per-day", "--per-day", "per_day", metavar="N", help="In all arms together.")
@click.option("--split", multiple=True, metavar="ARM=SHARE", help="If the arms are unequal.")
@click.option(
    "--looks",
    default="1",
    metavar="N",
    help="How many equally spaced looks, or their fractions, as in 0.5,0.75,1.",
)
@click.option(
    "--threshold", default="0.975", metavar="CHANCE", help="Of beating the baseline, for success."
)
@click.option(
    "--false-wins",
    metavar="CHANCE",
    help="Or find the threshold that allows only this many. It is one-sided: 2.5% matches "
    "a two-sided test at 5%.",
)
@click.option("--futility", metavar="CHANCE", help="Give up early if the chance is below this.")
@click.option(
    "--margin",
    default="0",
    metavar="LEAD",
    help="The lead needed: a difference such as 0.01, or a share of the baseline such as 1%.",
)
@options.choice("--better", among=("higher", "lower"), help="Which way is better.")
@options.choice("--correction", among=("bonferroni", "none"), help="For several arms.")
@click.option(
    "--prior", multiple=True, metavar="[ARM=]PRIOR", help="A conjugate prior, or a Mixture of such."
)
@options.choice("--format", "output", among=get_args(Format), help="How to print the result.")
@click.option("--plot", type=options.PATH, metavar="OUT.png", help="Also draw power against size.")
@options.report
def plan(output: Format, plot: Path | None, report: Path | None, **given: Any) -> None:
    """Find how many users and days an experiment needs, or what a given size can show.

    \b
    exactbayes plan --baseline-rate 10% --lift 20% --users-per-day 1000
    """
    from exactbayes.decisions.plans import wording

    for clash in (("power", "n", "days"), ("threshold", "false_wins"), ("n", "split")):
        _require_one_of(clash)
    options.require_usable(0.5, report)
    if plot is not None and plot.suffix.lower() not in _PICTURES:
        raise ModelError(f"--plot is {quote(str(plot))}; it must end in .png, .svg or .pdf.")
    per_day = _optional("--users-per-day", given["per_day"])
    if per_day is not None:
        wording.days(1, per_day)
    found = _solved(_design(given), given, per_day)
    sentences = [*wording.prospects_sentences(found, per_day), *wording.risk_sentences(found)]
    if not (given["n"] or given["days"]):
        power = _number("--power", given["power"])
        sentences.insert(1, f"That is the least size that keeps the chance at {100 * power:g}%.")
    sizes = {arm: x[-1] for arm, x in found.sizes.items()}
    if plot is not None:
        try:
            found.plan.plot(sizes).savefig(plot, dpi=200)
        except OSError as error:
            raise ModelError(f"cannot write {quote(str(plot))}: {error.strerror}.") from None
        tell(f"Wrote {plot}")
    if report is not None:
        found.plan.report(report, sizes, per_day=per_day)
        tell(f"Wrote {report}")
    text = wording.printed(found, sentences, per_day)
    print_result(found.plan.describe(), _summary(found, per_day), lambda: text, output)


def _require_one_of(names: Sequence[str]) -> None:
    source = click.get_current_context().get_parameter_source
    used = [f"--{x.replace('_', '-')}" for x in names if source(x) is ParameterSource.COMMANDLINE]
    if used[1:]:
        raise ModelError(f"{used[0]} and {used[1]} each settle the same thing. Give one of them.")


def _number(option: str, text: str) -> float:
    """It may be a percentage, or have commas between its thousands."""
    bare = text.strip().removesuffix("%")
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", bare):
        bare = bare.replace(",", "")
    try:
        return float(Decimal(bare) / (100 if "%" in text else 1))
    except (ArithmeticError, ValueError):
        raise ModelError(f"{option} is {quote(text)}; write a number, as 0.05 or 5%.") from None


def _optional(option: str, text: str | None) -> float | None:
    return None if text is None else _number(option, text)


def _value(option: str, text: str) -> float | str:
    """A number, or the text of a distribution."""
    return text if "(" in text else _number(option, text)


def _by_arm(option: str, given: Sequence[str]) -> dict[str, str] | str:
    """One bare value, or ARM=VALUE for each arm. A comma may part them, outside brackets."""
    entries = [x for text in given for x in re.split(r",(?=[^,()=\[\]]+=)(?![^(]*\))", text)]
    named = [re.fullmatch(r"\s*([^=(]+?)\s*=(.*)", x, re.DOTALL) for x in entries]
    if len(entries) == 1 and not named[0]:
        return entries[0]
    if len(found := {x[1]: x[2].strip() for x in named if x}) < len(entries):
        raise ModelError(f"when {option} has several values, write each as ARM=VALUE, once an arm.")
    return found


def _read(option: str, given: Sequence[str], read: Any = _number) -> Any:
    if isinstance(found := _by_arm(option, given), str):
        return read(option, found)
    return {arm: read(option, x) for arm, x in found.items()}


def _truth(given: dict[str, Any]) -> tuple[Any, Any]:
    """And the baseline."""
    rate, lifts, baseline = given["rate"], given["lift"], given["baseline"]
    if given["truth"] and not (rate or lifts):
        truth = _read("--truth", given["truth"], _value)
        is_alone = not isinstance(truth, dict) or len(truth) == 1
        return truth, _optional("--baseline", baseline) if is_alone else baseline
    if given["truth"] or baseline or not (rate and lifts):
        raise ModelError(
            "give --baseline-rate and --lift, as in --baseline-rate 10% --lift 20%; or else "
            "--truth for each arm and --baseline."
        )
    truth = {"control": _number("--baseline-rate", rate)}
    if truth["control"] <= 0:
        raise ModelError(
            f"--baseline-rate is {rate}, and a lift is a share of one that is above 0. Give each "
            "arm's value with --truth."
        )
    for k, text in enumerate(lifts, 1):
        if abs(lift := _number("--lift", text)) >= 1 and "%" not in text:
            raise ModelError(f"--lift {text} could mean {text}% or {100 * lift:g}%. Write the %.")
        truth[f"new{k}" if lifts[1:] else "new"] = float(f"{truth['control'] * (1 + lift):.15g}")
    return truth, "control"


def _design(given: dict[str, Any]) -> "Plan":
    from exactbayes.decisions.plans.plan import plan
    from exactbayes.priors.by_group import ByGroup

    truth, baseline = _truth(given)
    prior = _by_arm("--prior", given["prior"]) if given["prior"] else None
    looks = [_number("--looks", x) for x in given["looks"].split(",")]
    return plan(
        given["model"],
        truth,
        ByGroup(prior) if isinstance(prior, dict) else prior,
        baseline=baseline,
        threshold=_number("--threshold", given["threshold"]),
        margin=given["margin"],
        better=given["better"],
        futility=_optional("--futility", given["futility"]),
        looks=int(looks[0]) if len(looks) == 1 and looks[0].is_integer() else looks,
        correction=given["correction"],
    )


def _solved(design: "Plan", given: dict[str, Any], per_day: float | None) -> "Prospects":
    from exactbayes.decisions.plans.arguments import false_wins_of, shares_of
    from exactbayes.decisions.plans.searches import SUREST

    split: Any = None if given["split"] in ((), ("equal",)) else _by_arm("--split", given["split"])
    n = _read("--n", given["n"]) if given["n"] else None
    if given["days"]:
        if per_day is None:
            raise ModelError("--days needs --users-per-day.")
        shares = shares_of(split, [*design.truths])
        sizes = (math.floor(given["days"] * per_day * x / sum(shares) + 1e-9) for x in shares)
        n = dict(zip(design.truths, sizes, strict=True))
    power = _number("--power", given["power"])
    if (false_wins := _optional("--false-wins", given["false_wins"])) is None:
        return design.at(design.sample_size(power, split=split) if n is None else n)
    # The threshold depends a little on the size, and the size on the threshold.
    false_wins = false_wins_of(false_wins)
    size = design.rough_sizes(power, false_wins, split) if n is None else n
    for _ in range(_MOST_ROUNDS):
        threshold = math.ceil(design.threshold_for(size, false_wins) * 10**_DECIMALS - 1e-6)
        design = replace(design, threshold=min(threshold / 10**_DECIMALS, 1 - SUREST))
        size = design.sample_size(power, split=split) if n is None else n
        if design.under_null().at(size).bounds[1] <= false_wins:
            return design.at(size)
    raise AccuracyError("no size and threshold could be found together. Give --n or --threshold.")


def _summary(found: "Prospects", per_day: float | None) -> "pa.Table":
    """A row for each arm that is set against the baseline."""
    import pyarrow as pa

    from exactbayes.decisions.plans.wording import days

    total = int(found.totals[-1])
    shared = {
        "total_n": total,
        **({} if per_day is None else {"days": days(total, per_day)}),
        "expected_n": None if found.stops.any_success is None else found.expected_n,
        "threshold": found.plan.arm_threshold,
        "false_wins": found.null and found.null.bounds[1],
    }
    rows = [
        {"arm": arm, "n": int(found.sizes[arm][-1]), "success": success, "futility": futility}
        for (arm, success), futility in zip(
            found.by_arm.items(), found.stops.futility.sum(axis=1), strict=True
        )
    ]
    return pa.Table.from_pylist([row | shared for row in rows])
