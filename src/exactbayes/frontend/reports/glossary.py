"""What each column of a table means, for a reader who is not a statistician."""

from collections.abc import Sequence

from exactbayes.display.digits import percent


def glossary(columns: Sequence[str], level: float) -> dict[str, str]:
    """The entries whose first column is among `columns`."""
    chance = percent(level)
    meanings = {
        "n": "How many rows of data there are.",
        "mean": "The average of the possible values, each weighted by how likely it is.",
        "sd": "The standard deviation: roughly how far the true value may be from the mean.",
        "median": "The middle estimate. The true value is as likely to be above it as below.",
        "lower, upper": f"The true value is between these with probability {chance}.",
        "size": "How much data the group has: its trials, its exposure, or else its rows.",
        "estimate": "The middle estimate. The true value is as likely to be above it as below.",
        "P(best)": "The chance that this group is truly the best, in the sense given above.",
        "exp. loss": "How much you give up, on average, by choosing this group rather than the "
        "truly best one. It is in the units of the quantity compared, and smaller is safer.",
        "P(beats)": "The chance that this group is truly ahead of the baseline, by more "
        "than the margin if there is one.",
        "difference": f"This group minus the baseline is in this range with probability {chance}.",
        "lift": "The change as a percentage of the baseline: the middle estimate, then its range.",
        "change": "The change from the baseline, as a percentage of it where that has a meaning: "
        "the middle estimate, then its range.",
        "verdict": "How this group stands against the baseline. It is empty until that is clear.",
    }
    return {names: text for names, text in meanings.items() if names.split(",")[0] in columns}
