"""A Dirichlet prior as text, which unlike other distributions takes any number of arguments."""

import re

from exactbayes.distributions import Dirichlet
from exactbayes.numerics.domains import PLAIN_INTEGER

DIRICHLET_USAGE = (
    "Write Dirichlet(2) for one number for all, Dirichlet(1, 2, 3) in the labels' order, "
    "or Dirichlet(red=1, `dark blue`=2) by label."
)


def is_haldane(text: str) -> bool:
    return bool(re.fullmatch(r"\s*((?i:haldane)|Dirichlet\s*\(\s*0(\.0*)?\s*\))\s*", text))


def dirichlet_of(positional: list[float], keywords: dict[str, float]) -> Dirichlet:
    """From numbers in the labels' order, or else by label."""
    alpha = positional or list(keywords.values())
    if positional or list(keywords) == ["alpha"]:
        return Dirichlet(alpha if len(alpha) > 1 else alpha[0])
    are_numbers = all(map(PLAIN_INTEGER.fullmatch, keywords))
    return Dirichlet(alpha, map(int if are_numbers else str, keywords))
