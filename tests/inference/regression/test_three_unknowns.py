"""Models of three unknowns that are no regression, against grids. All rows are generated."""

import numpy as np
import pytest
from grids import Grid
from scipy import special, stats

import exactbayes as eb

RNG = np.random.default_rng(3)
X = RNG.uniform(0, 5, 30)
PEAKS = stats.genextreme(-0.2, 30, 8).rvs(30, RNG)
HEAVY = 50 + 3 * RNG.standard_t(3, 30)
EXTREMES = "y ~ GeneralisedExtremeValue(m, s, xi)"


def extremes(m, s, xi):
    t = (1 + xi * (PEAKS - m) / s) ** (-1 / xi)
    return ((1 + xi) * np.log(t) - t - np.log(s)).sum(axis=-1) - np.log(s[..., 0])


@pytest.mark.slow
def test_extreme_values_under_the_default_prior():
    post = eb.fit(EXTREMES, {"y": PEAKS})
    grid = Grid(post, extremes, 64)
    grid.require_match(post)
    m, s, xi = grid.at.values()
    chance = np.sum(grid.mass * stats.genextreme.sf(70, -xi, m, s))
    assert post.predictive().ccdf(70) == pytest.approx(chance, abs=1e-3)


def test_extreme_values_of_a_known_shape_stay_with_quadrature():
    post = eb.fit("y ~ GeneralisedExtremeValue(m, s, 0)", {"y": PEAKS})
    gumbel = eb.fit("y ~ Gumbel(m, s)", {"y": PEAKS})
    assert post["s"].interval() == pytest.approx(gumbel["s"].interval(), rel=1e-7)


@pytest.mark.slow
def test_student_s_t_and_its_evidence():
    prior = {"nu": "Uniform(1, 30)", "m": "Normal(40, 20)", "s": "HalfNormal(5)"}
    post = eb.fit("y ~ StudentT(nu, m, s)", {"y": HEAVY}, prior)

    def log_density(nu, m, s):
        own = (
            special.gammaln((nu + 1) / 2) - special.gammaln(nu / 2) - np.log(np.pi * nu * s * s) / 2
        )
        own = own - (nu + 1) / 2 * np.log1p(((HEAVY - m) / s) ** 2 / nu)
        prior = stats.norm(40, 20).logpdf(m) + stats.halfnorm(scale=5).logpdf(s) - np.log(29)
        return own.sum(axis=-1) + prior[..., 0]

    grid = Grid(post, log_density)
    grid.require_match(post)
    assert post.log_evidence() == pytest.approx(grid.log_mass, abs=1e-3)


@pytest.mark.slow
def test_a_cure_fraction():
    months, failed = np.array([1, 2, 3, 5, 8, 12]), np.array([5, 12, 19, 26, 28, 27])
    model = "failed ~ Binomial(40, (1 - cured)*(1 - exp(-(months/s)**k)))"
    prior = {"cured": "Beta(2, 3)", "s": "Gamma(4, rate=1)", "k": "Gamma(6, rate=4)"}
    post = eb.fit(model, {"months": months, "failed": failed}, prior)

    def log_density(cured, s, k):
        own = stats.binom.logpmf(failed, 40, (1 - cured) * -np.expm1(-((months / s) ** k)))
        prior = (
            stats.beta(2, 3).logpdf(cured)
            + stats.gamma(4).logpdf(s)
            + stats.gamma(6, scale=0.25).logpdf(k)
        )
        return own.sum(axis=-1) + prior[..., 0]

    grid = Grid(post, log_density, 60)
    grid.require_match(post)
    assert post.log_evidence() == pytest.approx(grid.log_mass, abs=1e-3)


def test_narrow_modes_far_apart_get_their_shares():
    """At whole numbers, frequencies 2π apart cannot be told apart, so only the prior parts them."""
    t = np.arange(12.0)
    y = 2 * np.sin(1.1 * t) + 0.2 * np.random.default_rng(0).normal(size=12)
    prior = {"v": "HalfNormal(5)", "w": "Exponential(0.3)", "s": "1/s"}
    post = eb.fit("y ~ Normal(v*sin(w*t), s)", {"y": y, "t": t}, prior, ranges={"w": "(0, 19)"})
    shares = np.exp(-0.3 * 2 * np.pi * np.arange(3))
    wanted = np.cumsum(shares) / shares.sum()
    assert post["w"].cdf([4, 10, 17]) == pytest.approx(wanted, abs=1e-3)


@pytest.mark.slow
def test_a_plateau_under_flat_priors_is_improper(monkeypatch):
    monkeypatch.setattr("exactbayes.integration.importance.boxes._MOST_BOXES", 30_000)
    data = {"x": np.arange(-3, 4), "y": [9, 11, 15, 24, 33, 38, 39]}
    prior = {"c": "Beta(1, 1)", "a": "flat", "b": "flat"}
    assert not eb.fit("y ~ Binomial(40, c + (1 - c)*logistic(a + b*x))", data, prior).is_proper


def test_a_search_that_does_not_end_is_refused(monkeypatch):
    monkeypatch.setattr("exactbayes.integration.importance.boxes._MOST_BOXES", 8000)
    with pytest.raises(eb.AccuracyError, match=r"search for every mode did not end.*MCMC"):
        eb.fit(EXTREMES, {"y": PEAKS}).summary()


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (EXTREMES, PEAKS / 10),
        ("y ~ StudentT(nu, m, s)", HEAVY - 50),
        ("y ~ Normal(v*x/(k + x), s)", X / (1 + X)),
        ("y ~ Bernoulli(c*logistic(a + b*x))", 1.0 * (HEAVY > 50)),
    ],
)
def test_no_point_is_above_its_box_s_ceiling(model, y):
    names = eb.fit(model, {"y": y, "x": X}, "flat").family.parameters
    post = eb.fit(model, {"y": y, "x": X}, dict.fromkeys(names, "flat"))
    density, rng = post._state.solution._groups[0].target.density, np.random.default_rng(0)
    low = rng.normal(size=(3, 600)) + 0.5
    width = 10 ** rng.uniform(-2, 0.5, low.shape)
    with np.errstate(all="ignore"):
        ceiling = density.ceiling(low, low + width)
        found = np.array([density.log(low + width * rng.random(low.shape)) for _ in range(8)])
    # Across an end of an extreme value's support, the ceiling is on the mean and not on each point.
    is_inside = np.isfinite(found).all(axis=0)
    found, ceiling = found[:, is_inside], ceiling[is_inside]
    assert ceiling.size > 50
    assert np.all(found - ceiling <= 1e-9 * np.abs(found))


@pytest.mark.slow
def test_a_decay_under_jeffreys_s_prior():
    y = 5 * np.exp(-0.6 * X) + (HEAVY - 50) / 20
    post = eb.fit("y ~ Normal(a*exp(-b*x), s)", {"y": y, "x": X})

    def log_density(a, b, s):
        sums = [np.sum(X**k * np.exp(-2 * b * X), axis=-1) for k in range(3)]
        prior = np.log(np.abs(a / s)[..., 0] * np.sqrt(sums[0] * sums[2] - sums[1] ** 2))
        return stats.norm.logpdf(y, a * np.exp(-b * X), s).sum(axis=-1) + prior

    Grid(post, log_density, 60).require_match(post, has_moments=False)


def test_a_column_far_from_0_is_searched_as_a_centred_one():
    data = {"y": HEAVY, "x": X, "year": X + 2000}
    near, far = (eb.fit(f"y ~ StudentT(4, a + b*{x}, s)", data) for x in ("x", "year"))
    levels = np.array([0.025, 0.3, 0.9])
    assert far["b"].cdf(near["b"].icdf(levels)) == pytest.approx(levels, abs=2e-3)
    assert far["a + 2000*b"].cdf(near["a"].icdf(levels)) == pytest.approx(levels, abs=2e-3)


@pytest.mark.slow
def test_a_change_point():
    """Between two years, the rates are gammas and the change point is uniform."""
    year = np.arange(1990, 2020)
    y = np.random.default_rng(1).poisson(np.where(year > 2003, 3, 6))
    prior = {"c": "Uniform(1990, 2019)", "a": "Exponential(0.1)", "b": "Exponential(0.1)"}
    post = eb.fit("y ~ Poisson(a*(year <= c) + b*(year > c))", {"y": y, "year": year}, prior)
    events, years = 1 + np.cumsum(y)[:-1], np.arange(1, 30) + 0.1
    sides = (events, years), (y.sum() + 2 - events, 30.2 - years)
    shares = special.softmax(sum(special.gammaln(k) - k * np.log(t) for k, t in sides))
    at = np.linspace(1990, 2019, 2000)
    wanted = np.interp(at, year, np.r_[0, np.cumsum(shares)])
    assert post["c"].cdf(at) == pytest.approx(wanted, abs=1e-3)
    wanted = shares @ stats.gamma.cdf([5, 6, 7], events[:, None], scale=1 / years[:, None])
    assert post["a"].cdf([5, 6, 7]) == pytest.approx(wanted, abs=1e-3)


def test_a_change_point_has_no_default_prior():
    with pytest.raises(eb.NotRegularError, match=r"c enters .* only through a step"):
        eb.fit("y ~ Normal(a + b*(x > c), 1)", {"y": HEAVY, "x": X})


@pytest.mark.slow
def test_a_spike_at_the_support_s_end_is_not_called_improper():
    """It is proper from four rows on (Northrop and Attalides, 2016)."""
    y = stats.genextreme(-0.1, 30, 5).rvs(15, random_state=2)
    with pytest.raises(eb.AccuracyError, match="cannot be certified"):
        eb.fit(EXTREMES, {"y": y}, "1/s").summary()
    assert np.isfinite(eb.fit(EXTREMES, {"y": y})["xi"].median())


@pytest.mark.slow
def test_student_s_t_under_the_default_prior():
    post = eb.fit("y ~ StudentT(nu, m, s)", {"y": HEAVY.round()})
    nu, m, s = np.meshgrid(1 + np.geomspace(1e-3, 200, 80), *np.linspace([44, 0.5], [56, 9], 60).T)
    log = stats.t.logpdf(HEAVY.round(), *(x[..., None] for x in (nu, m, s))).sum(axis=-1)
    mass = special.softmax(log + stats.gamma.logpdf(nu, 2, scale=10) + np.log((nu - 1) / s))
    assert post["nu"].mean() == pytest.approx(np.sum(mass * nu), rel=5e-3)
    assert post["s"].mean() == pytest.approx(np.sum(mass * s), rel=2e-3)


DOSE = np.repeat([0, 1, 3, 10, 30, 100.0], 2)


def hill(top, c, h):
    return top / (1 + (c / DOSE) ** h)


@pytest.mark.slow
def test_a_dose_response_with_a_dose_of_0():
    with np.errstate(divide="ignore"):
        y = hill(10, 8, 1.3) + (HEAVY[:12] - 50) / 10
    prior = {"top": "Normal(0, 20)", "c": "LogNormal(2, 1)", "h": "LogNormal(0, 0.5)"}
    post = eb.fit("y ~ Normal(top*(d/c)**h/(1 + (d/c)**h), 0.5)", {"y": y, "d": DOSE}, prior)

    def log_density(top, c, h):
        own = stats.lognorm(1, scale=np.exp(2)).logpdf(c) + stats.lognorm(0.5).logpdf(h)
        own = own + stats.norm(0, 20).logpdf(top)
        return stats.norm.logpdf(y, hill(top, c, h), 0.5).sum(axis=-1) + own[..., 0]

    Grid(post, log_density).require_match(post)


def test_a_dose_of_0_says_nothing_under_jeffreys_s_prior():
    model, y = "y ~ Normal(a*d**h, 1)", np.round(3 * DOSE**0.5)
    whole, rest = (
        eb.fit(model, {"y": y[k:], "d": DOSE[k:]}, ranges={"h": "(0.1, 2)"}) for k in (0, 2)
    )
    assert whole["h"].interval() == pytest.approx(rest["h"].interval(), rel=1e-6)


@pytest.mark.slow
def test_a_cure_fraction_from_lifetimes():
    """The survivors' mass is put just after the test's end."""
    t = [0.1, 0.1, 0.15, 0.6, 0.8, 0.8, 1.2, 2.5, 3, 4, 4, 6, 10, 10, 12.5, 20, 20, 43, 43]
    t += [48, 48, 54, 74, 84, 94, 168, 263, 593, 1370.5]
    failure = "p*k/s*(x/s)**(k - 1)*exp(-(x/s)**k)*(x < 1370)"
    survival = "(1 - p*(1 - exp(-(1370/s)**k)))*exp(1370 - x)*(x >= 1370)"
    params = {"p": "(0, 1)", "k": "(0, inf)", "s": "(0, inf)"}
    family = eb.derive(f"{failure} + {survival}", x="(0, inf)", params=params)
    prior = {"p": "flat", "k": "1/k", "s": eb.LogNormal(np.log(100), 2)}
    post = eb.fit(family, {"x": t, "w": [1] * 28 + [4128]}, prior, weights="w")
    levels = [0.025, 0.5, 0.975]
    assert post["p"].cdf([0.00472, 0.006966, 0.00989]) == pytest.approx(levels, abs=1e-3)
    assert post["k"].cdf([0.3175, 0.4722, 0.631]) == pytest.approx(levels, abs=1e-3)
