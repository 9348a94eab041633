"""What each argument measures: in words, and by the names that people give it."""

import re
from typing import NamedTuple


class Quantity(NamedTuple):
    """What an unknown measures, for a reader who has not seen the model."""

    # Its part in the family, such as "scale". Empty in a derived family.
    role: str
    # The same with its subject, such as "mean revenue".
    words: str
    # If it is a logarithm, what of. A change of units then shifts it, so its ratios mean nothing.
    exponential: str = ""
    is_probability: bool = False
    # Whether a higher one means smaller rows, as a hazard means shorter lives.
    is_inverse: bool = False


# By keyword, where the keyword is not the word.
ROLES = {
    "mu": "mean",
    "loc": "location",
    "sigma": "standard deviation",
    "p": "probability",
    "kappa": "concentration",
    "r": "number of successes",
    "successes": "number of successes",
    "upper": "upper end",
    "a": "first shape",
    "b": "second shape",
}

# The words in a name that say what it stands for.
_NAMES = {
    "mean": {"mu", "μ", "mean", "avg", "average", "mtbf", "mttf", "life", "lifetime"},
    "median": {"median", "halflife"},
    "location": {"loc", "location"},
    "standard deviation": {"sd", "std", "stdev", "stddev", "se", "sem"},
    "variance": {"var", "variance", "s2", "sigma2", "sigmasq", "sig2", "sd2", "se2", "tau2", "vi"},
    "precision": {"prec", "precision"},
    "scale": {"scale"},
    "rate": {"rate", "hazard"},
    "shape": {"shape"},
    "minimum": {"min", "minimum", "xm", "xmin"},
    "concentration": {"kappa", "concentration"},
    "probability": {"p", "prob", "probability"},
    "odds": {"odds", "logit", "logodds"},
    "logarithm": {"log", "ln"},
    # Books use these for either a standard deviation or a scale.
    "spread": {"sigma"},
}
_GREEK = {"alpha", "beta", "gamma", "delta", "theta", "lambda", "omega"}
_SPREADS = ("standard deviation", "variance", "precision", "spread")
# The roles that an unnamed argument is mistaken for, by the keyword of its place.
_MISTAKEN_FOR = {
    "mu": ("standard deviation", "variance", "spread", "shape", "concentration", "median"),
    "loc": ("scale", "standard deviation", "variance", "spread"),
    "sigma": ("variance", "precision", "mean", "logarithm"),
    "rate": ("mean", "median", "scale", "logarithm"),
    "scale": ("rate", "shape", "location", "mean", "median", *_SPREADS[:3]),
    "shape": ("scale", "rate", "mean", "median", "minimum", *_SPREADS),
    "minimum": ("shape",),
    "kappa": ("mean", "standard deviation", "variance", "spread"),
    "p": ("odds", "logarithm", "mean"),
    "r": ("probability", "mean"),
    "a": ("mean", "probability", "concentration", *_SPREADS),
    "b": ("mean", "probability", "concentration", *_SPREADS),
}


def other_role(name: str, keyword: str, synonyms: tuple[str, ...] = ()) -> str | None:
    """The role that a name plainly stands for, if that is not the role of `keyword`.

    `synonyms` are roles that are the same as the keyword's in this family.

    >>> other_role("mean_life", "rate"), other_role("mean_rate", "rate")
    ('mean', None)
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).casefold().replace("²", "2")
    spaced = re.sub(r"(sigma|σ|sig|sd|se|tau)_?(squared|sq|2)(?![a-z0-9])", "sigma2", spaced)
    spaced = spaced.replace("half_life", "halflife")
    words = set(re.split(r"[\W_]+", spaced))
    named = [role for role, names in _NAMES.items() if words & names]
    own = {ROLES.get(keyword, keyword), *synonyms, *["spread"] * (keyword == "sigma")}
    # A mean rate is a rate, but a log rate is not.
    suspects = (
        named if own.isdisjoint(named) else [x for x in named if x in {"odds", "logarithm"} - own]
    )
    return next((role for role in suspects if role in _MISTAKEN_FOR.get(keyword, ())), None)


def is_parameter_word(name: str) -> bool:
    """Whether it is what books call a parameter, as `rate` is, however near the column `date`."""
    return name.casefold() in _GREEK or any(name.casefold() in words for words in _NAMES.values())
