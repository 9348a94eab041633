"""From a survey of a density to its pieces, or to the reason that there are none."""

from functools import partial

import numpy as np

from exactbayes.errors import AccuracyError
from exactbayes.formulas.support import Support
from exactbayes.integration.densities.grids import around
from exactbayes.integration.densities.half_lines import TailModel, lay_out
from exactbayes.integration.densities.panels import Spans, at_true_nodes, first_spans, refine
from exactbayes.integration.densities.pieces import Pieces
from exactbayes.integration.densities.sources import LOG_UNDERFLOW, Density
from exactbayes.integration.densities.survey import Survey, breakdown, take_survey, vetted_log
from exactbayes.integration.densities.tail_models import find_tail_model
from exactbayes.numerics.arrays import Array
from exactbayes.numerics.zoom import beside, climb

# The greatest error in u that is accepted, beyond what the spacing of floats forces.
LARGEST_U_ERROR = 1e-10
_MOST_ATTEMPTS = 6
# Tail models are crude, so they hold this much less than the smallest tail that must be accurate.
_CAP_MARGIN = 1e-12


class _NewAnchorsError(Exception):
    """Refinement ran into poles or towering peaks that the survey had missed."""

    def __init__(self, points: Array) -> None:
        self.points = points


def integrate(
    density: Density, support: Support, points: Array, depth: float
) -> tuple[Survey, Pieces]:
    """Survey and integrate, so that tails as small as `depth` are accurate."""
    zeros, extremes = density.landmarks(support.lower, support.upper)
    points = np.concatenate([points, zeros])
    searched = density.searched(support.lower, support.upper)
    hints = np.append(around(extremes), () if searched is None else searched)
    for _ in range(_MOST_ATTEMPTS):
        survey = take_survey(density, support, points, hints)
        try:
            pieces = _pieces(density, survey, depth)
        except _NewAnchorsError as found:
            points, last = np.concatenate([points, found.points]), found.points[0]
            continue
        if searched is None:  # Only now, since infinite mass is the plainer reason.
            raise AccuracyError(
                "the density has more peaks than can be searched. Narrow the support."
            )
        return survey, pieces
    raise AccuracyError(
        f"the density has poles or spikes that cannot be resolved, such as near x = {last:.10g}. "
        "List their places in points=."
    )


def deepened(density: Density, survey: Survey, depth: float) -> Pieces:
    """The same integral, accurate further into the tails."""
    return _pieces(density, survey, depth, may_restart=False)


def _pieces(density: Density, survey: Survey, depth: float, may_restart: bool = True) -> Pieces:
    floor = max(np.log(depth) + np.log(_CAP_MARGIN), LOG_UNDERFLOW - 15)
    tail_models, stretches = lay_out(
        survey.anchors, survey.support, partial(find_tail_model, density, survey, floor)
    )
    _refuse_breakdowns(density, survey, tail_models)

    def sample(spans: Spans) -> Array:
        x = spans.nodes()
        log = vetted_log(density, survey.support, x.ravel()).reshape(x.shape) - survey.reference
        values = np.exp((log + np.log(spans.stretch(spans.low))).astype(np.float64))
        if (broken := ~np.isfinite(values)).any():
            values[broken] = 0
            if (serious := broken & (values.max(axis=0) > 1e-20)).any() and may_restart:
                raise _NewAnchorsError(x[serious][:1])
        values = at_true_nodes(spans, x, np.ascontiguousarray(values.T))
        return values * np.exp(spans.log_widening())

    overlooked = np.empty(0)
    for _ in range(_MOST_ATTEMPTS):
        spans = first_spans(stretches, survey.x, survey.log, floor, overlooked)
        panels = refine(sample, spans, tail_models, depth)
        pieces = Pieces(panels, tail_models)
        if not (found := _overlooked(survey, pieces)).size:
            break
        overlooked = np.append(overlooked, found)
    else:
        raise AccuracyError(
            f"the density has features too narrow to resolve near x = {found[0]:.10g}. "
            "List their places in points=."
        )
    poles = panels.spans.take(panels.stuck & (panels.error > 1e-13 * pieces.total))
    if poles.low.size and may_restart:
        middle = (poles.low + poles.high) / 2
        tops = climb(density.log, poles.low, middle, poles.high, flat=0.0).tops
        tops = tops[
            np.abs(tops[:, None] - survey.anchors).min(axis=1) > 4**7 * np.spacing(np.abs(tops))
        ]
        if tops.size:
            raise _NewAnchorsError(_highest_of_each_cluster(density, tops))
    certify(pieces)
    return pieces


def _highest_of_each_cluster(density: Density, points: Array) -> Array:
    points = np.sort(points)
    starts = np.flatnonzero(np.diff(points) > 1e-9 * np.abs(points[1:])) + 1
    clusters = zip(np.split(points, starts), np.split(density.log(points), starts), strict=True)
    return np.array([cluster[np.nan_to_num(log, nan=np.inf).argmax()] for cluster, log in clusters])


def _refuse_breakdowns(density: Density, survey: Survey, tail_models: list[TailModel]) -> None:
    """A value that is NaN or infinite counts as 0 only if the mass beside it is negligible."""
    broken = ~(survey.log < np.inf)
    if not broken.any():
        return
    for tail_model in tail_models:
        if tail_model.mass > 0:
            broken &= (survey.x < tail_model.low) | (
                survey.x > max(tail_model.edge, tail_model.end)
            )
    heavy = np.isfinite(survey.log) & (survey.log + np.log(np.gradient(survey.x)) > np.log(1e-20))
    beside_mass = broken & beside(heavy)
    if (in_a_run := beside_mass & beside(broken)).any():
        k = in_a_run.argmax()
        raise breakdown(density, survey.x[k], survey.log[k])
    if beside_mass.any():
        raise _NewAnchorsError(survey.x[beside_mass])


def _overlooked(survey: Survey, pieces: Pieces) -> Array:
    """Surveyed points at which the density is not what its panel says: features between nodes."""
    piece = np.searchsorted(pieces.spans.low, survey.x, "right") - 1
    covered = np.flatnonzero((pieces.exponent[piece] == 0) & (survey.log < np.inf))
    x, piece = survey.x[covered], piece[covered]
    width = (pieces.spans.high - pieces.spans.low)[piece]
    seen = np.exp(survey.log[covered] + np.log(width)) / pieces.total
    gap = np.abs(np.exp(pieces.log_density(x) + np.log(width)) - seen)
    allowed = 1e-12 + 1e-8 * pieces.mass[piece] + 1e4 * pieces.errors[piece]
    return x[(gap > allowed) & (x > pieces.spans.low[piece])]


def certify(pieces: Pieces) -> None:
    """Refuse unless the error is small, or no more than the spacing of floats forces."""
    for tail_model in pieces.tail_models:
        if np.isinf(tail_model.end) and abs(tail_model.edge) > 1e290 and tail_model.mass > 1e-12:
            raise AccuracyError(
                f"the tail toward {tail_model.end} is so heavy that {tail_model.mass:.1g} "
                "of the mass lies "
                "beyond 1e300, where floats end. Sample log(x) instead, or bound the support."
            )
    if (error := pieces.errors.sum()) <= LARGEST_U_ERROR:
        return
    lower, upper = pieces.quantile(np.array([False, True]), np.full(2, 0.25))
    forced = 8 * np.spacing(max(abs(lower), abs(upper))) / (upper - lower)
    if not error <= LARGEST_U_ERROR + min(forced, 0.05):
        worst = pieces.errors.argmax()
        where = pieces.spans.low[worst] if pieces.exponent[worst] == 0 else pieces.edge[worst]
        raise AccuracyError(
            f"the error in u is about {error:.1g} and the limit is {LARGEST_U_ERROR:g}; most of it "
            f"arises near x = {where:.10g}. Shift x so that this point is 0, or write the density "
            "so that it does not cancel there."
        )
