"""Families that are a fixed shape, shifted and stretched. None has a conjugate prior."""

from typing import ClassVar

from exactbayes.families.base import Density, Entry, Family, JeffreysPrior, Slot
from exactbayes.numerics.domains import POSITIVE, REAL

DIGAMMA_OF_2 = "polygamma(0, 2)"
_LOGISTIC_SPREAD = "(pi**2 + 3) / 9"
_LOCATION = Slot("loc", "a location", REAL, ("loc", "location"), "alone")
_SCALE = Slot("factor", "the factor on a scale", POSITIVE, ("scale",), "scaled")


class _LocationScale(Family):
    slots: ClassVar[tuple[Slot, ...]] = (_LOCATION, _SCALE)
    # The density and P(Z > z), for z = (x − loc) / scale.
    standard: ClassVar[tuple[str, str]]
    # The information about the location, the log of the scale, and both, at a scale of 1.
    information: ClassVar[tuple[str, str, str]]

    def density(self) -> Density:
        density, tail = (text.format(z="((x - loc) / scale)") for text in self.standard)
        loc, scale, both = self.information
        information = {"loc": f"{loc} / scale**2", "scale": scale, "loc scale": f"{both} / scale"}
        return Density(f"{density} / scale", "(-inf, inf)", tail, information)

    def jeffreys_formula(self, joint: bool) -> str | None:
        return "1 / scale**2" if joint else "1 / scale"


class Cauchy(_LocationScale):
    """`y ~ Cauchy(loc, scale)`."""

    outcome = Slot("x", "a Cauchy value", REAL)
    standard = "1 / (pi * (1 + {z}**2))", "studenttail(1, {z})"
    information = "1 / 2", "1 / 2", "0"
    entries = (Entry("Cauchy(m, s)", jeffreys="1/s"),)


class Logistic(_LocationScale):
    """`y ~ Logistic(loc, scale)`."""

    outcome = Slot("x", "a Logistic value", REAL)
    standard = "1 / (4 * cosh({z} / 2)**2)", "logistic(-{z})"
    information = "1 / 3", _LOGISTIC_SPREAD, "0"
    entries = (Entry("Logistic(m, s)", jeffreys="1/s"),)


class Gumbel(_LocationScale):
    """`peak ~ Gumbel(loc, scale)`, the distribution of maxima, whose long tail is on the right."""

    outcome = Slot("x", "a Gumbel value", REAL)
    standard = "exp(-{z} - exp(-{z}))", "1 - exp(-exp(-{z}))"
    information = "1", f"{DIGAMMA_OF_2}**2 + pi**2 / 6", f"-{DIGAMMA_OF_2}"
    entries = (Entry("Gumbel(m, s)", jeffreys="1/s"),)


class StudentT(_LocationScale):
    """`y ~ StudentT(df, loc, scale)`."""

    outcome = Slot("x", "a StudentT value", REAL)
    slots = (Slot("df", "the degrees of freedom", POSITIVE, ("df",), "alone"), _LOCATION, _SCALE)
    standard = (
        "gamma((df + 1) / 2) / (gamma(df / 2) * sqrt(df * pi))"
        " * (1 + {z}**2 / df)**(-(df + 1) / 2)",
        "studenttail(df, {z})",
    )
    information = "(df + 1) / (df + 3)", "2 * df / (df + 3)", "0"
    entries = (
        Entry("StudentT(4, m, s)", jeffreys="1/s; an unknown df has Gamma(2, rate=0.1), above 1"),
    )

    def jeffreys_formula(self, joint: bool) -> str | None:
        return None if self.arguments[0].unknown else super().jeffreys_formula(joint)

    def default_prior(self) -> tuple[JeffreysPrior, str] | None:
        """Gamma(2, rate=0.1) on df, cut at 1: near 0, two tied rows make the posterior improper."""
        if not self.arguments[0].unknown:
            return None
        return self._in_unknowns("(df > 1) * df * exp(-df / 10) / scale"), "weakly informative"


class GeneralisedExtremeValue(Family):
    """`y ~ GeneralisedExtremeValue(location, scale, shape)`. A positive shape is a heavy tail."""

    outcome = Slot("x", "an extreme value", REAL)
    slots = (
        _LOCATION,
        _SCALE,
        Slot("shape", "an extreme value's shape", REAL, ("shape",), "alone"),
    )
    entries = (
        Entry(
            "GeneralisedExtremeValue(m, s, xi)",
            jeffreys="none; the default is 1/s, for -1 < xi < 3",
        ),
    )

    def density(self) -> Density:
        both = "shape, (x - loc) / scale"
        tail = f"1 - exp(-exp(-gumbelscore({both})))"
        return Density(f"exp(logextreme({both})) / scale", "(-inf, inf)", tail)

    def jeffreys_formula(self, joint: bool) -> str | None:
        return None if self.arguments[2].unknown else "1 / scale**2" if joint else "1 / scale"

    def default_prior(self) -> tuple[JeffreysPrior, str] | None:
        """Jeffreys's gives no proper posterior, and 1/scale does (Northrop and Attalides, 2016).

        Below −1 the likelihood has no bound, and with no upper end the scale would have no mean.
        """
        if not self.arguments[2].unknown:
            return None
        return self._in_unknowns("(shape > -1) * (shape < 3) / scale"), "scale-invariant"


class LogLogistic(Family):
    """`t ~ LogLogistic(shape=k, scale=s)`, whose median is the scale."""

    outcome = Slot("x", "a LogLogistic value", POSITIVE)
    slots = (
        Slot("shape", "a LogLogistic shape", POSITIVE, ("shape",), "alone"),
        Slot("factor", _SCALE.noun, POSITIVE, ("scale",), "scaled", keyword_only=True),
    )
    entries = (Entry("LogLogistic(shape=k, scale=s)", jeffreys="1/(k*s)"),)

    def density(self) -> Density:
        odds = "(x / scale)**shape"
        density, tail = f"shape / x * {odds} / (1 + {odds})**2", "logistic(-shape * log(x / scale))"
        information = {"shape": _LOGISTIC_SPREAD, "scale": "shape**2 / 3"}
        return Density(density, "(0, inf)", tail, information)

    def jeffreys_formula(self, joint: bool) -> str:
        return "1 / scale" if joint else "1 / shape / scale"
