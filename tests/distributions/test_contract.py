"""What every scalar distribution promises. A new one needs only a row in LAWS and an oracle."""

import pickle

import mpmath as mp
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import exactbayes as eb
from exactbayes import distributions

LAWS = [
    eb.Exponential(0.4),
    eb.HalfNormal(1.5),
    eb.Beta(2.5, 7),
    eb.Beta(0.6, 3),
    eb.Beta(40, 1),
    eb.BetaPrime(2.5, 6, scale=3),
    eb.BetaPrime(1, 4.5, scale=0.2),
    eb.Gamma(3.5, rate=2),
    eb.Gamma(0.7, rate=0.1),
    eb.InverseGamma(5.5, scale=3),
    eb.RootInverseGamma(3.5, scale=8),
    eb.PowerGamma(4.5, rate=3, power=-0.4),
    eb.PowerGamma(9, rate=0.2, power=-0.4),
    eb.PowerGamma(3, rate=2, power=0.5),
    eb.PowerGamma(1.5, rate=2, power=2),
    eb.LogGamma(2.5, rate=7),
    eb.LogGamma(0.8, rate=0.3, power=-0.5),
    eb.LogitBeta(2.5, 7),
    eb.LogitBeta(3, 0.6),
    eb.LogNormal(0.7, 0.4),
    eb.LogNormal(-2, 1.1),
    eb.Normal(-3, 2.5),
    eb.StudentT(6.5, loc=2, scale=0.3),
    eb.BetaBinomial(45, 3.5, 8),
    eb.BetaBinomial(700, 9, 1.5),
    eb.BetaBinomial(30, 0.4, 2),
    eb.BetaBinomial(1, 3, 2),
    eb.GammaPoisson(6.5, rate=0.4),
    eb.GammaPoisson(0.5, rate=2),
    eb.BetaNegativeBinomial(2.5, 30, 40),
    eb.BetaNegativeBinomial(7, 45, 33),
    eb.BetaGeometric(25, 31),
    eb.ShiftedBetaBinomial(45, 3.5, 8, start=6),
    eb.PowerBetaPrime(1.5, 6, scale=3, power=0.5),
    eb.PowerBetaPrime(0.5, 4, scale=0.2, power=0.5),
    eb.PowerBetaPrime(1, 14, scale=2, power=2),
    eb.DoubleLomax(5.5, loc=2, scale=0.3),
    eb.DoublePareto(3.5, 6, scale=2),
    eb.DoublePareto(1, 4.5, scale=0.3),
    eb.GeneralisedExtremeValue(3, 2, 0.1),
    eb.GeneralisedExtremeValue(-1, 0.5, 0),
    eb.GeneralisedExtremeValue(1, 2, -0.3),
    eb.Pareto(5.5, minimum=2),
    eb.PowerLaw(3.5, maximum=2),
    eb.PowerLaw(0.6, maximum=7),
    eb.VonMises(2.5, 1.3),
    eb.VonMises(-1, 400),
]
# With no moments and a pole beside its peak, this one has tests of its own for those.
HEAVY = [eb.LogStudentT(30, loc=1, scale=0.1), eb.LogStudentT(60, loc=-2, scale=0.4)]
# These have no mean, or no peak, and are compared with SciPy's for those.
TWINS = {
    eb.Cauchy(1, 2): stats.cauchy(1, 2),
    eb.HalfCauchy(2.5): stats.halfcauchy(0, 2.5),
    eb.Uniform(-1, 3): stats.uniform(-1, 4),
}
REGULAR, LAWS = LAWS, [*LAWS, *HEAVY, *TWINS]
CONTINUOUS = [dist for dist in LAWS if hasattr(dist, "pdf")]
DISCRETE = [dist for dist in LAWS if hasattr(dist, "pmf")]
PROBABILITIES = np.array([1e-9, 0.003, 0.2, 0.5, 0.71, 0.999])


def each(dists):
    return pytest.mark.parametrize("dist", dists, ids=repr)


def expectation(dist, function, lower=-np.inf, upper=np.inf):
    """E[function(X); lower < X ≤ upper], from the oracle's density."""
    density, (least, most) = oracles.density(dist), dist.support()
    if hasattr(dist, "pmf"):
        counts = range(int(least), int(min(most, 500 if most == np.inf else most)) + 1)
        return float(mp.fsum(function(k) * density(k) for k in counts if lower < k <= upper))
    lower, upper = max(lower, least), min(upper, most)
    breaks = sorted({*dist.icdf([0.1, 0.9]), *dist.landmarks()})
    edges = [lower, *(x for x in breaks if lower < x < upper), upper]
    return float(mp.quad(lambda x: function(x) * density(x) if least < x < most else 0, edges))


def log_density(dist, x):
    return dist.logpmf(x) if hasattr(dist, "pmf") else dist.logpdf(x)


def test_every_named_distribution_is_under_contract():
    classes = (x for name, x in distributions.NAMED.items() if name in eb.__all__)
    concrete = {x for x in classes if issubclass(x, eb.Distribution)}
    assert concrete == {type(dist) for dist in LAWS}


@each(LAWS)
def test_density(dist):
    x = dist.icdf(PROBABILITIES)
    expected = np.array([float(oracles.log_density(dist)(value)) for value in x])
    assert_allclose(log_density(dist, x), expected, atol=1e-12)
    plain = dist.pmf(x) if hasattr(dist, "pmf") else dist.pdf(x)
    assert_allclose(plain, np.exp(expected), rtol=1e-12)


@pytest.mark.slow
@each(LAWS)
def test_tails(dist):
    for x in dist.icdf([1e-6, 0.3, 1 - 1e-6]):
        assert_allclose(dist.cdf(x), expectation(dist, lambda _: 1, upper=x), rtol=1e-11)
        assert_allclose(dist.ccdf(x), expectation(dist, lambda _: 1, lower=x), rtol=1e-11)


@each(LAWS)
def test_outside_the_support(dist):
    least, most = dist.support()
    x = [-np.inf, least - 1, most + 1, np.inf]
    is_off = np.isinf(x) if isinstance(dist, eb.VonMises) else slice(None)  # an angle wraps
    assert_array_equal(log_density(dist, x)[is_off], -np.inf)
    assert_array_equal(dist.cdf(x), [0, 0, 1, 1])
    assert_array_equal(dist.ccdf(x), [1, 1, 0, 0])
    assert_array_equal(dist.icdf([0, 1]), [least, most])
    assert_array_equal(dist.iccdf([0, 1]), [most, least])
    assert (dist.icdf(0), dist.icdf(1)) == (least, most)


@each(CONTINUOUS)
def test_quantiles_invert_the_tails(dist):
    # Beside a sharp end that is not 0, the next float along is more than 1e-11 of the tail away.
    least = dist.support()[0]
    size = max(abs(least), dist.median() - least)
    step = dist.pdf(least) * np.spacing(size) if 0 < abs(least) < np.inf else 0
    assert_allclose(dist.cdf(dist.icdf(PROBABILITIES)), PROBABILITIES, rtol=1e-11, atol=step)
    assert_allclose(dist.ccdf(dist.iccdf(PROBABILITIES[1:])), PROBABILITIES[1:], rtol=1e-11)
    assert_allclose([dist.icdf(p) for p in PROBABILITIES], dist.icdf(PROBABILITIES), rtol=1e-13)
    assert_allclose(dist.cdf(dist.median()), 0.5, rtol=1e-13)
    assert_allclose(dist.cdf(dist.interval(0.9)), [0.05, 0.95], rtol=1e-12)


@each(DISCRETE)
def test_quantiles_are_the_first_counts_to_reach_the_probability(dist):
    k = dist.icdf(PROBABILITIES)
    assert np.all(dist.cdf(k) >= PROBABILITIES)
    assert np.all(dist.cdf(k - 1) < PROBABILITIES)
    k = dist.iccdf(PROBABILITIES)
    assert np.all(dist.ccdf(k) <= PROBABILITIES)
    assert np.all(dist.ccdf(k - 1) > PROBABILITIES)
    inner = np.unique(dist.icdf([0.1, 0.5, 0.9]))
    assert_array_equal(dist.icdf(dist.cdf(inner)), inner)
    assert dist.pmf(0.5) == 0


@pytest.mark.slow
@each(REGULAR)
def test_moments_and_entropy(dist):
    mean = expectation(dist, lambda x: x)
    variance = expectation(dist, lambda x: (x - mean) ** 2)
    assert_allclose(dist.mean(), mean, rtol=1e-12)
    assert_allclose(dist.variance(), variance, rtol=1e-12)
    assert_allclose(dist.standard_deviation(), variance**0.5, rtol=1e-12)
    assert_allclose(dist.entropy(), -expectation(dist, oracles.log_density(dist)), rtol=1e-11)


@each(TWINS)
def test_moments_that_may_not_exist(dist):
    twin = TWINS[dist]
    assert_allclose([dist.mean(), dist.variance()], twin.stats(), rtol=1e-14)
    assert_allclose(dist.entropy(), twin.entropy(), rtol=1e-13)


@each(REGULAR)
def test_mode(dist):
    step = 1 if hasattr(dist, "pmf") else 1e-6 * dist.standard_deviation()
    others = [*dist.icdf(np.linspace(0.01, 0.99, 30)), dist.mode() - step, dist.mode() + step]
    assert np.all(log_density(dist, dist.mode()) >= log_density(dist, others))


@pytest.mark.slow
@each([dist for dist in CONTINUOUS if dist in REGULAR])
@pytest.mark.parametrize("level", [0.01, 0.8, 0.9999])
def test_hdi_holds_its_level_between_equal_densities_or_an_end(dist, level):
    lower, upper = dist.hdi(level)
    assert_allclose(expectation(dist, lambda _: 1, lower, upper), level, rtol=1e-10)
    if dist.mode() in dist.support():
        assert dist.mode() in (lower, upper)
    else:
        log = oracles.log_density(dist)
        assert abs(log(lower) - log(upper)) < 1e-11


@each(HEAVY)
def test_heavy_moments_and_entropy(dist):
    assert (dist.mean(), dist.variance(), dist.mode(), dist.pdf(0)) == (np.inf, np.inf, 0, np.inf)
    assert_allclose(dist.entropy(), -expectation(dist, oracles.log_density(dist)), rtol=1e-11)


@pytest.mark.parametrize(
    ("df", "scale", "level", "pieces"),
    [
        (30, 0.1, 0.9, 1),
        (3, 0.4, 0.8, 2),
        (3, 0.4, 1e-6, 1),
        (3, 0.4, 0.01, 2),
        (3, 0.4, 0.9999, 1),
        (3, 2, 0.9, 1),
    ],
)
def test_log_t_region_holds_its_level_above_one_density(df, scale, level, pieces):
    dist = eb.LogStudentT(df, loc=1, scale=scale)
    ends = np.array(dist.highest_density_region(level))
    assert len(ends) == pieces
    assert_allclose(np.diff(dist.cdf(ends)).sum(), level, rtol=1e-10)
    heights = [float(oracles.log_density(dist)(x)) for x in ends[ends > 0]]
    assert_allclose(heights, heights[0], atol=1e-11)
    x = dist.icdf(np.linspace(0.001, 0.999, 200))
    inside = ((x > ends[:, :1]) & (x < ends[:, 1:])).any(axis=0)
    assert_array_equal(dist.logpdf(x) > heights[0], inside)


@pytest.mark.slow
@each([*DISCRETE, *(eb.BetaBinomial(n, a, 0.6) for n in (0, 1, 2, 25) for a in (0.05, 0.3, 0.9))])
@pytest.mark.parametrize("level", [0.05, 0.55, 0.95])
def test_discrete_region_is_the_fewest_counts_that_hold_the_level(dist, level):
    top = int(min(dist.support()[1], 800))
    mass = np.array([float(oracles.density(dist)(k)) for k in range(top + 1)])
    order = np.argsort(-mass)
    expected = sorted(order[: np.searchsorted(np.cumsum(mass[order]), level) + 1])
    pieces = dist.highest_density_region(level)
    assert [k for lower, upper in pieces for k in range(int(lower), int(upper) + 1)] == expected
    assert len(pieces) == 1 + np.count_nonzero(np.diff(expected) > 1)


@each(LAWS)
def test_draws_follow_the_distribution(dist):
    draws = dist.sample(20_000, rng=1)
    points = dist.icdf(np.linspace(0.05, 0.95, 19))
    assert_allclose(np.mean(draws[:, None] <= points, axis=0), dist.cdf(points), atol=0.014)
    assert_array_equal(dist.sample(20_000, rng=np.random.default_rng(1)), draws)
    assert np.ndim(dist.sample(rng=1)) == 0
    assert dist.sample((2, 0), rng=1).shape == (2, 0)


def batch_of(dists):
    names = dists[0].parameters
    return type(dists[0])(**{name: [getattr(dist, name) for dist in dists] for name in names})


def kind_of(dist):
    """What the members of a batch share."""
    return type(dist), dist.parameters.get("power")


@pytest.mark.parametrize("kind", dict.fromkeys(map(kind_of, LAWS)), ids=lambda x: x[0].__name__)
def test_a_batch_equals_its_members(kind):
    dists = [dist for dist in LAWS if kind_of(dist) == kind] * 2
    batch = batch_of(dists)
    assert batch.batch_shape == (len(dists),)
    assert [batch[k] for k in range(len(dists))] == dists
    assert batch.sample((5, 3), rng=1).shape == (5, 3, len(dists))
    p = np.array([[0.2], [0.6], [0.9]])
    for method in ("mean", "variance", "median", "mode", "entropy", "support", "hdi", "interval"):
        together = np.array(getattr(batch, method)()).T
        assert_allclose(together, [getattr(dist, method)() for dist in dists], rtol=1e-12)
        assert np.shape(getattr(batch[:0], method)())[-1] == 0
    for method in ("cdf", "ccdf", "icdf", "iccdf", "interval", "hdi"):
        apart = np.stack([getattr(dist, method)(p[:, 0]) for dist in dists], axis=-1)
        assert_allclose(getattr(batch, method)(p), apart, rtol=1e-12)


@each(LAWS)
def test_scalars_give_floats(dist):
    results = [
        dist.mean(),
        dist.mode(),
        dist.entropy(),
        dist.cdf(1),
        dist.icdf(0.3),
        log_density(dist, 1),
    ]
    assert all(
        isinstance(x, float) for x in [*results, *dist.hdi(), *dist.interval(), *dist.support()]
    )


@each(LAWS)
def test_immutable_and_picklable(dist):
    name = next(iter(dist.parameters))
    with pytest.raises(AttributeError):
        setattr(dist, name, 1)
    given = np.full(2, getattr(dist, name))
    batch = type(dist)(**{**dist.parameters, name: given})
    given += 1
    assert batch[0] == dist
    for copy in (batch, pickle.loads(pickle.dumps(batch))):
        assert copy == batch
        with pytest.raises(ValueError, match="read-only"):
            getattr(copy, name)[0] = 1
    assert hash(pickle.loads(pickle.dumps(dist))) == hash(dist)


@each(LAWS)
def test_bad_arguments_are_refused_by_name(dist):
    for name in dist.parameters:
        for value in (np.nan, np.inf, "2", [None], [1, np.nan]):
            with pytest.raises(eb.ModelError, match=f"parameter {name}"):
                type(dist)(**{**dist.parameters, name: value})
    for call, message in [
        (lambda: dist.icdf(1.5), "p = 1.5; it must be between 0 and 1"),
        (lambda: dist.cdf([0, np.nan]), r"x\[1\] = nan"),
        (lambda: dist.interval(95), "level = 95.*such as 0.95"),
        (lambda: dist.hdi(0), "level = 0"),
        (lambda: dist.sample(1e6), r"10\*\*6"),
        (lambda: dist.sample(5, rng="seed"), "rng = 'seed'"),
        (lambda: batch_of([dist, dist]).cdf([1, 2, 3]), "do not broadcast"),
        (lambda: batch_of([dist, dist]).icdf([0.1, 0.2, 0.3]), "do not broadcast"),
    ]:
        with pytest.raises(eb.ModelError, match=message):
            call()
