"""Standard examples, each fitted in at most five lines and with no draws.

A test is named for its book and section: Gelman and others, Bayesian Data Analysis (third
edition); Hoff, A First Course in Bayesian Statistical Methods; and Albert, Bayesian Computation
with R (second edition). The expected values are worked out here, with SciPy or on a grid, so
the data and priors need not be the book's to the digit.

Other files have Newcomb's speeds of light, the rat tumours, the eight schools, the bioassay and
Albert's discrete prior for the sleep study.
"""

import numpy as np
import polars as pl
import pytest
from pytest import approx  # noqa: PT013
from scipy import integrate, special, stats

import exactbayes as eb

BINOMIAL, NORMAL = "k ~ Binomial(n, p)", "y ~ Normal(mu, sigma)"
MOMENTS = {"n": "n", "mean": "mean", "sd": "sd"}
MIDGES = np.array([1.64, 1.70, 1.72, 1.74, 1.82, 1.82, 1.82, 1.90, 2.08])
ACCIDENTS = np.array([24, 25, 31, 31, 22, 21, 26, 20, 16, 22])


def counts(k, n):
    return {"k": np.atleast_1d(k), "n": n}


def summarised(n, mean, sd, **more):
    return {"n": np.atleast_1d(n), "mean": mean, "sd": sd, **more}


class Grid:
    """A posterior on Gauss's nodes between each axis's edges, so exact for events at the edges."""

    def __init__(self, log_density, *edges, size=48):
        nodes, weights = np.polynomial.legendre.leggauss(size)
        halves = [np.diff(x)[:, None] / 2 for x in edges]
        axes = [np.c_[x[:-1]] + h * (nodes + 1) for x, h in zip(edges, halves, strict=True)]
        self.at = [x.ravel() for x in np.meshgrid(*axes)]
        volume = np.prod(np.meshgrid(*(h * weights for h in halves)), axis=0).ravel()
        # A density may have a column for each row of data.
        log = log_density(*(x[:, None] for x in self.at)).sum(axis=1) + np.log(volume)
        self.log_mass, self.weights = special.logsumexp(log), special.softmax(log)

    def mean(self, function):
        return approx(self.weights @ function(*self.at), rel=1e-6)


def terms(*logs):
    """The sum of a prior's logs and of each row's."""
    return sum(x.sum(axis=1, keepdims=True) for x in logs)


def exceeds(first, second):
    """The chance that one independent variable is above another."""
    ends = first.ppf([1e-13, 1 - 1e-13])
    found = integrate.quad(lambda x: first.pdf(x) * second.cdf(x), *ends, points=[first.median()])
    return approx(found[0], rel=1e-6)


# Gelman and others


def test_bda_2_1_births_in_paris():
    post = eb.fit(BINOMIAL, counts(241_945, 493_472), "flat")
    assert post.probability("p >= 0.5") == approx(stats.beta.sf(0.5, 241_946, 251_528), 1e-8, 0)


def test_bda_2_4_placenta_previa():
    post = eb.fit(BINOMIAL, counts(437, 980), "flat")
    ends = np.array(stats.beta.interval(0.95, 438, 544))
    assert post["p"].interval() == approx(ends)
    assert post["(1 - p)/p"].interval() == approx(1 / ends[::-1] - 1)
    assert post["logit(p)"].interval() == approx(special.logit(ends))


def test_bda_2_4_sensitivity_to_the_prior():
    sizes = np.array([2, 5, 10, 20, 100, 200])
    priors = [eb.elicit("Beta", mean=0.485, strength=x) for x in sizes]
    table = eb.fit(BINOMIAL, counts(437, 980)).sensitivity(priors)
    expected = stats.beta.median(437 + 0.485 * sizes, 543 + 0.515 * sizes)
    assert table["median"].to_list() == approx(expected)


def test_bda_2_4_a_prior_with_a_triangular_peak():
    post = eb.fit(BINOMIAL, counts(437, 980), "0.5 + 5*max(0, 1 - abs(p - 0.485)/0.1)")
    grid = Grid(
        lambda p: (
            stats.binom.logpmf(437, 980, p)
            + np.log(np.interp(p, [0.385, 0.485, 0.585], [0.5, 5.5, 0.5]))
        ),
        [0.2, 0.385, 0.485, 0.585, 0.7],
    )
    assert post.probability("p < 0.485") == grid.mean(lambda p: p < 0.485)


def test_bda_2_6_a_normal_variance():
    y = np.random.default_rng(1).normal(0, 14, 672)  # generated
    post = eb.fit("y ~ Normal(0, variance=v)", {"y": y}, eb.InverseGamma(1.5, scale=150))
    assert post["v"].interval() == approx(
        stats.invgamma.interval(0.95, 337.5, scale=150 + y @ y / 2)
    )


def test_bda_2_6_asthma_deaths():
    post = eb.fit("y ~ Poisson(rate * x)", {"y": [3], "x": [2.0]}, eb.Gamma(3, rate=5))
    later = post.update({"y": [27], "x": [18.0]})
    assert post.probability("rate > 1") == approx(stats.gamma.sf(7, 6))
    assert later.probability("rate > 1") == approx(stats.gamma.sf(25, 33))


def test_bda_2_7_kidney_cancer():
    counties = {"county": [1, 2, 3], "y": [0, 2, 545], "n": [1e3, 1e3, 1e6]}
    post = eb.fit("y ~ Poisson(10*n*rate)", counties, eb.Gamma(20, rate=430_000), by="county")
    assert post["rate"].mean() == approx([20 / 440e3, 22 / 440e3, 565 / 10_430e3])
    assert post.log_evidence()[1] == approx(stats.nbinom.logpmf(2, 20, 43 / 44))


def test_bda_exercise_2_1_fewer_than_three_heads():
    post = eb.fit("[low, high] ~ Binomial(10, p)", {"low": [0], "high": [2]}, "Beta(4, 4)")
    grid = Grid(lambda p: stats.binom.logcdf(2, 10, p) + stats.beta.logpdf(p, 4, 4), [0, 1])
    assert post["p"].mean() == grid.mean(lambda p: p)


def test_bda_exercise_2_2_spins_until_a_head():
    post = eb.fit(
        "[low, high] ~ Geometric(p)", {"low": [3], "high": [np.nan]}, "Discrete([0.4, 0.6])"
    )
    assert post["1/p"].mean() == approx((0.36 / 0.4 + 0.16 / 0.6) / 0.52)
    assert post.predictive().mean() == approx((0.36 / 0.4 + 0.16 / 0.6) / 0.52)


def test_bda_exercise_2_8_weights_of_students():
    sample = {"n": [10], "mean": [150]}
    given = {"n": "n", "mean": "mean"}
    post = eb.fit("y ~ Normal(mu, 20)", sample, "Normal(180, 40)", aggregates=given)
    variance = 1 / (1 / 1600 + 10 / 400)
    mean = variance * (180 / 1600 + 1500 / 400)
    assert post.predictive().interval() == approx(
        stats.norm.interval(0.95, mean, np.sqrt(variance + 400))
    )


def test_bda_exercise_2_10_cable_cars():
    sizes = np.arange(1, 5000)
    post = eb.fit("y ~ Uniform(0, N)", {"y": [203]}, eb.Discrete(sizes, 0.99**sizes))
    weights = 0.99**sizes / sizes * (sizes >= 203)
    assert post["N"].mean() == approx(np.average(sizes, weights=weights))
    assert post["N"].mode() == 203


def test_bda_exercise_2_11_a_cauchy_location():
    y = [43, 44, 45, 46.5, 47.5]
    post = eb.fit("y ~ Cauchy(m, 1)", {"y": y}, "Uniform(0, 100)")
    grid = Grid(lambda m: stats.cauchy.logpdf(y, m), [0, 40, 44, 47, 50, 100])
    assert post["m"].mean() == grid.mean(lambda m: m)
    assert post.predictive().cdf(42) == grid.mean(lambda m: stats.cauchy.cdf(42, m))


def test_bda_exercise_2_13_airline_accidents():
    deaths = np.array([734, 516, 754, 877, 814, 362, 764, 809, 223, 1066])
    miles = deaths / [0.19, 0.12, 0.15, 0.16, 0.14, 0.06, 0.13, 0.13, 0.03, 0.15]
    post = eb.fit("y ~ Poisson(rate * miles)", {"y": ACCIDENTS, "miles": miles}, "1/rate")
    expected = stats.nbinom.interval(0.95, 238, miles.sum() / (miles.sum() + 8000))
    assert post.predictive(miles=8000).interval() == expected


def test_bda_exercise_2_20_a_censored_lifetime():
    rows = {"y": [100], "seen": [0]}
    post = eb.fit("y ~ Exponential(rate)", rows, eb.Gamma(3, rate=200), observed="seen")
    assert post["rate"] == eb.Gamma(3, rate=300)


def test_bda_3_3_a_conjugate_mean_and_variance():
    prior = eb.NormalInverseGamma(mu=1.9, kappa=1, shape=0.5, scale=0.005)
    post = eb.fit("y ~ Normal(mu, variance=v)", {"y": MIDGES}, prior)
    squares = 0.01 + 9 * MIDGES.var() + 0.9 * (MIDGES.mean() - 1.9) ** 2
    centre = (1.9 + MIDGES.sum()) / 10
    assert post["mu"].interval() == approx(stats.t.interval(0.95, 10, centre, squares**0.5 / 10))
    assert post["v"].median() == approx(stats.invgamma.median(5, scale=squares / 2))


def test_bda_3_4_a_poll():
    post = eb.fit("(a, b, c) ~ Multinomial(p)", {"a": [727], "b": [583], "c": [137]}, "flat")
    assert post["p[a] - p[b]"].mean() == approx(144 / 1450)
    assert post.probability("p[a] < p[b]") == approx(stats.beta.cdf(0.5, 728, 584), rel=1e-6)


def test_bda_exercise_3_2_polls_around_a_debate():
    polls = {"when": ["before", "after"], "k": [294, 288], "other": [307, 332]}
    post = eb.fit("k ~ Binomial(k + other, p)", polls, "flat", by="when")
    expected = exceeds(stats.beta(289, 333), stats.beta(295, 308))
    assert post.probability("p[after] > p[before]") == expected


def test_bda_exercise_3_3_two_means_with_unequal_spreads():
    chicks = summarised([32, 36], [1.013, 1.173], [0.24, 0.20], arm=["control", "exposed"])
    post = eb.fit(NORMAL, chicks, by="arm", aggregates=MOMENTS)
    expected = exceeds(stats.t(35, 1.173 - 0.1, 0.2 / 6), stats.t(31, 1.013, 0.24 / 32**0.5))
    assert post["mu[exposed] - mu[control]"].ccdf(0.1) == expected


def test_bda_exercise_3_4_an_odds_ratio():
    trial = {"arm": ["control", "drug"], "k": [39, 22], "n": [674, 680]}
    post = eb.fit(BINOMIAL, trial, "flat", by="arm")
    ratio = post["p[drug]/(1 - p[drug]) / (p[control]/(1 - p[control]))"]
    assert ratio.mean() == approx(23 / 658 * 636 / 39)
    assert ratio.cdf(0.5) == exceeds(stats.betaprime(40, 636, scale=0.5), stats.betaprime(23, 659))


def test_bda_exercise_3_5_rounded_weights():
    y = np.array([10, 10, 12, 11, 9])
    post = eb.fit("[y - 0.5, y + 0.5] ~ Normal(mu, sigma)", {"y": y}, "1/sigma")

    def log_density(z, log_sigma):
        gaps = np.abs((y - 10.4) / np.exp(log_sigma) - z)
        half = 0.5 / np.exp(log_sigma)
        near, far = special.log_ndtr(half - gaps), special.log_ndtr(-half - gaps)
        return terms(near + np.log(-np.expm1(far - near)), log_sigma)

    grid = Grid(log_density, [-5, 0, 5], [-3, 0, 2, 8])
    assert post.probability("sigma < 1") == grid.mean(lambda z, log_sigma: log_sigma < 0)


def test_bda_exercise_3_6_an_unknown_number_of_waterbuck():
    y, sizes = np.array([53, 57, 66, 67, 72]), np.arange(1, 2001)
    post = eb.fit("y ~ Binomial(N, p)", {"y": y}, {"N": eb.Discrete(sizes, 1 / sizes), "p": "flat"})
    sizes = sizes[71:]
    logs = np.log(special.comb(sizes[:, None], y)).sum(axis=1) - np.log(sizes)
    shares = special.softmax(logs + special.betaln(316, 5 * sizes - 314))
    assert post.probability("N > 100") == approx(shares[sizes > 100].sum())
    assert shares @ stats.beta.cdf(post["p"].median(), 316, 5 * sizes - 314) == approx(0.5)


def test_bda_exercise_3_12_a_linear_trend_in_a_rate():
    t = np.arange(10)
    post = eb.fit("y ~ Poisson(a + b*t)", {"y": ACCIDENTS, "t": t}, "flat")
    grid = Grid(
        lambda first, last: stats.poisson.logpmf(ACCIDENTS, first + (last - first) * t / 9),
        [10, 28, 55],
        [4, 20, 42],
    )
    assert post["b"].mean() == grid.mean(lambda first, last: (last - first) / 9)
    assert post["a + 10*b"].mean() == grid.mean(lambda first, last: (10 * last - first) / 9)


def test_bda_5_1_one_more_rat_experiment(public_data):
    earlier = pl.read_csv(public_data / "rat_tumours.csv")[:70]
    prior = eb.fit("y ~ Binomial(n, p)", earlier, "empirical").prior
    post = eb.fit(BINOMIAL, counts(4, 14), prior)
    assert post["p"].mean() == approx(6.304768 / (14 + 2.304768 + 14.079707), rel=1e-5)


def normal_hierarchy(y, se, edges):
    """A grid of tau under flat priors, and the mean and variance of mu given tau."""

    def of_mu(tau):
        weights = 1 / (se**2 + tau.reshape(-1, 1) ** 2)
        return weights @ y / weights.sum(axis=1), 1 / weights.sum(axis=1)

    def log_density(tau):
        mean, variance = (x[:, None] for x in of_mu(tau))
        return terms(stats.norm.logpdf(y, mean, np.hypot(se, tau)), np.log(variance) / 2)

    return Grid(log_density, edges), of_mu


def test_bda_5_5_one_school_against_another(public_data):
    schools = pl.read_csv(public_data / "eight_schools.csv")
    post = eb.fit("y ~ Normal(theta, se)", schools, "hierarchical", hyperprior="flat", by="school")
    y, se = schools["y"].to_numpy(), schools["se"].to_numpy()
    grid, of_mu = normal_hierarchy(y, se, [0, 10, 50, 300, 3000])

    def a_beats_c(tau):
        (mean, variance), (a, c) = of_mu(tau), (x**2 / (x**2 + tau**2) for x in se[[0, 2]])
        gap = (1 - a) * y[0] - (1 - c) * y[2] + (a - c) * mean
        return stats.norm.cdf(gap / np.sqrt((a + c) * tau**2 + (a - c) ** 2 * variance))

    assert post.probability("theta[A] > theta[C]") == grid.mean(a_beats_c)


def test_bda_5_6_trials_of_beta_blockers(public_data):
    trials = pl.read_csv(public_data / "beta_blockers.csv")
    post = eb.fit("y ~ Normal(theta, se)", trials, "hierarchical", hyperprior="flat")
    grid, of_mu = normal_hierarchy(trials["y"].to_numpy(), trials["se"].to_numpy(), [0, 0.4, 3])
    assert post.population["mu"].mean() == grid.mean(lambda tau: of_mu(tau)[0])
    assert post.new_group().ccdf(0) == grid.mean(
        lambda tau: stats.norm.sf(0, of_mu(tau)[0], np.sqrt(of_mu(tau)[1] + tau**2))
    )


def test_bda_exercise_5_13_bicycles():
    k = np.array([16, 9, 10, 13, 19, 20, 18, 17, 35, 55])
    n = k + np.array([58, 90, 48, 57, 103, 57, 86, 112, 273, 64])
    post = eb.fit(BINOMIAL, counts(k, n), "p ~ Beta(a, b)", hyperprior="(a + b)**-2.5")
    grid = Grid(
        lambda m, v: terms(
            stats.betabinom.logpmf(k, n, m * np.exp(v), (1 - m) * np.exp(v)), -v / 2
        ),
        [0, 0.1, 0.3, 1],
        [-3, 1, 4, 12],
    )
    assert post.new_group().mean() == grid.mean(lambda m, v: m)


def test_bda_exercise_5_14_counts_of_vehicles():
    y = np.array([74, 99, 58, 70, 122, 77, 104, 129, 308, 119])
    hyperprior = {"a": "Exponential(0.1)", "b": "Exponential(1)"}
    post = eb.fit("y ~ Poisson(rate)", {"y": y}, "rate ~ Gamma(a, rate=b)", hyperprior=hyperprior)
    grid = Grid(
        lambda a, b: terms(stats.nbinom.logpmf(y, a, b / (1 + b)), -a / 10 - b),
        [0, 3, 10, 45],
        [0, 0.03, 0.1, 0.5],
    )
    assert post["rate"][8].mean() == grid.mean(lambda a, b: (a + 308) / (b + 1))


# Hoff


def test_hoff_3_1_happiness():
    post = eb.fit(BINOMIAL, counts(118, 129), "flat")
    assert post["p"].mode() == approx(118 / 129)
    assert post.predictive(n=1).pmf(1) == approx(119 / 131)


def test_hoff_3_1_a_highest_density_interval():
    ends = eb.fit(BINOMIAL, counts(2, 10), "flat")["p"].hdi()
    assert np.diff(stats.beta.cdf(ends, 3, 9)) == approx([0.95])
    assert stats.beta.pdf(ends[0], 3, 9) == approx(stats.beta.pdf(ends[1], 3, 9))


def births():
    women = {"degree": ["no", "yes"], "n": [111, 44], "children": [217, 66]}
    given = {"n": "n", "sum": "children"}
    return eb.fit("y ~ Poisson(rate)", women, eb.Gamma(2, rate=1), by="degree", aggregates=given)


def test_hoff_3_2_birth_rates():
    post = births()
    expected = exceeds(stats.gamma(219, scale=1 / 112), stats.gamma(68, scale=1 / 45))
    assert post.probability("rate[no] > rate[yes]") == expected
    assert post.predictive().pmf(2) == approx(stats.nbinom.pmf(2, [219, 68], [112 / 113, 45 / 46]))


def test_hoff_exercise_3_1_a_grid_of_shares():
    shares = np.linspace(0, 1, 11)
    post = eb.fit(BINOMIAL, counts(57, 100), eb.Discrete(shares))
    likelihood = stats.binom.pmf(57, 100, shares)
    assert post["p"].pmf(shares) == approx(likelihood / likelihood.sum())


def test_hoff_exercise_3_4_a_prior_with_two_peaks():
    post = eb.fit(BINOMIAL, counts(15, 43), "0.75*p*(1 - p)**7 + 0.25*p**7*(1 - p)")
    weights = [3 * special.beta(17, 36), special.beta(23, 30)]
    assert post["p"].cdf(0.3) == approx(
        np.average(stats.beta.cdf(0.3, [17, 23], [36, 30]), weights=weights)
    )


def test_hoff_exercise_3_9_the_galenshore_family():
    y = np.array([0.8, 1.3, 0.5, 1.9])  # made up
    family = eb.derive(
        "2 * t**6 * x**5 * exp(-t**2 * x**2) / 2", x="(0, inf)", params={"t": "(0, inf)"}
    )
    post = eb.fit(family, {"x": y}, "t**3 * exp(-t**2)")
    assert post["t"].mean() == approx(special.poch(14, 0.5) / np.sqrt(1 + y @ y))


def test_hoff_4_2_log_odds():
    post = eb.fit(BINOMIAL, counts(441, 860), "flat")
    assert post["log(p/(1 - p))"].mean() == approx(special.digamma(442) - special.digamma(420))


def test_hoff_4_2_a_ratio_of_birth_rates():
    ratio = births()["rate[no] / rate[yes]"]
    assert ratio.interval() == approx(stats.betaprime.interval(0.95, 219, 68, scale=45 / 112))


def test_hoff_4_3_who_has_more_children():
    """No call compares two new rows, so their predictives are summed."""
    new, y = births().predictive(), np.arange(40)
    more = new[0].ccdf(y) @ new[1].pmf(y)
    joint = np.outer(stats.nbinom.pmf(y, 219, 112 / 113), stats.nbinom.pmf(y, 68, 45 / 46))
    assert more == approx(np.tril(joint, -1).sum())


def test_hoff_5_2_midges_with_a_known_spread():
    post = eb.fit("y ~ Normal(mu, variance=0.017)", {"y": MIDGES}, eb.Normal(1.9, 0.95))
    precision = 0.95**-2 + 9 / 0.017
    mean = (1.9 / 0.95**2 + MIDGES.sum() / 0.017) / precision
    assert post["mu"].interval() == approx(stats.norm.interval(0.95, mean, precision**-0.5))


def test_hoff_5_3_midges_under_an_improper_prior():
    post = eb.fit("y ~ Normal(mu, variance=v)", {"y": MIDGES}, "1/v")
    spread = MIDGES.std(ddof=1) * np.sqrt(1 + 1 / 9)
    assert post.predictive().interval() == approx(stats.t.interval(0.95, 8, MIDGES.mean(), spread))


def test_hoff_6_1_midges_under_independent_priors():
    prior = {"mu": eb.Normal(1.9, 0.95), "t": eb.Gamma(0.5, rate=0.005)}
    post = eb.fit("y ~ Normal(mu, precision=t)", {"y": MIDGES}, prior)
    grid = Grid(
        lambda mu, t: terms(
            stats.norm.logpdf(MIDGES, mu, t**-0.5),
            stats.norm.logpdf(mu, 1.9, 0.95) + stats.gamma.logpdf(t, 0.5, scale=200),
        ),
        [0, 1.5, 1.75, 2.1, 4],
        [0, 10, 100, 600],
    )
    assert post.probability("mu < 1.75") == grid.mean(lambda mu, t: mu < 1.75)
    assert post["1/sqrt(t)"].mean() == grid.mean(lambda mu, t: t**-0.5)


def reading_scores():
    """Generated: 22 children, before and after a course."""
    y = np.random.default_rng(7).multivariate_normal([47, 54], [[182, 148], [148, 244]], 22)
    return {"before": y[:, 0], "after": y[:, 1]}


def test_hoff_7_4_a_gain_in_reading():
    scores = reading_scores()
    post = eb.fit("(before, after) ~ MultivariateNormal(mu, cov)", scores)
    gain = scores["after"] - scores["before"]
    expected = stats.t.sf(0, 20, gain.mean(), np.sqrt(gain.var() / 20))
    assert post.probability("mu[after] > mu[before]") == approx(expected)


def test_hoff_7_4_a_new_child_gains():
    """No call gives a contrast of a new vector, so it is built from the predictive."""
    scores = reading_scores()
    new = eb.fit("(before, after) ~ MultivariateNormal(mu, cov)", scores).predictive()
    gap = eb.StudentT(new.df, new.loc @ [-1, 1], np.sqrt([-1, 1] @ new.scale @ [-1, 1]))
    gain = scores["after"] - scores["before"]
    assert gap.ccdf(0) == approx(stats.t.sf(0, 20, gain.mean(), np.sqrt(gain.var() * 23 / 20)))


def test_hoff_exercise_7_2_a_conjugate_prior_for_a_vector():
    scores, scale = reading_scores(), np.array([[625, 312.5], [312.5, 625]])
    prior = eb.NormalInverseWishart([50, 50], 1, 4, scale)
    post = eb.fit("(before, after) ~ MultivariateNormal(mu, cov)", scores, prior)
    y = np.array([*scores.values()])
    gap = y.mean(axis=1) - 50
    assert post["cov"].mean() == approx(
        (scale + 21 * np.cov(y) + np.outer(gap, gap) * 22 / 23) / 23
    )


def test_hoff_8_1_two_schools():
    side = np.repeat([1, -1], [31, 28])
    y = np.random.default_rng(8).normal(48.5 + 2.3 * side, 10)  # generated
    prior = {"mu": "Normal(50, 25)", "d": "Normal(0, 25)", "v": "InverseGamma(0.5, scale=50)"}
    post = eb.fit("y ~ Normal(mu + d*side, variance=v)", {"y": y, "side": side}, prior)
    grid = Grid(
        lambda mu, d, v: terms(
            stats.norm.logpdf(y, mu + d * side, v**0.5),
            stats.norm.logpdf(mu, 50, 25) + stats.norm.logpdf(d, 0, 25),
            stats.invgamma.logpdf(v, 0.5, scale=50),
        ),
        [40, 57],
        [-7, 0, 11],
        [35, 400],
        size=32,
    )
    assert post.probability("d > 0") == approx(grid.weights @ (grid.at[1] > 0), abs=1e-3)


def test_hoff_8_4_many_schools():
    rng = np.random.default_rng(9)  # generated
    n = rng.integers(5, 30, 20)
    school = np.repeat(np.arange(20), n)
    y = rng.normal(rng.normal(48, 5, 20)[school], 9)
    own = {
        "mu": "Normal(50, 5)",
        "t": "InverseGamma(0.5, scale=50)",
        "v": "InverseGamma(0.5, scale=50)",
    }
    model, prior = "y ~ Normal(theta, variance=v)", "theta ~ Normal(mu, variance=t)"
    post = eb.fit(model, {"y": y, "school": school}, prior, hyperprior=own, by="school")
    means = np.bincount(school, y) / n
    within = np.sum((y - means[school]) ** 2)
    grid = Grid(
        lambda mu, t, v: terms(
            stats.norm.logpdf(means, mu, np.sqrt(np.exp(t) + v / n)),
            -(n.sum() - 20) / 2 * np.log(v) - within / (2 * v) + stats.norm.logpdf(mu, 50, 5),
            stats.invgamma.logpdf(np.exp(t), 0.5, scale=50) + t,
            stats.invgamma.logpdf(v, 0.5, scale=50),
        ),
        [37, 60],
        [1, 6.5],
        [45, 145],
    )
    assert post.population["t"].mean() == grid.mean(lambda mu, t, v: np.exp(t))
    assert post["theta"][0].mean() == grid.mean(
        lambda mu, t, v: mu + (means[0] - mu) / (1 + v / n[0] / np.exp(t))
    )


OXYGEN = {
    "y": [-0.87, -10.74, -3.27, -1.97, 7.5, -7.25, 17.05, 4.96, 10.4, 11.05, 0.26, 2.51],
    "aerobic": np.repeat([0, 1], 6),
    "age": np.array([23, 22, 22, 25, 27, 20, 31, 23, 27, 28, 22, 24]),
}
DESIGN = np.c_[np.ones(12), OXYGEN["aerobic"], OXYGEN["age"], OXYGEN["aerobic"] * OXYGEN["age"]]
UPTAKE = "y ~ Normal(b1 + b2*aerobic + b3*age + b4*aerobic*age, sigma)"


def test_hoff_9_1_oxygen_uptake():
    post = eb.fit(UPTAKE, OXYGEN)
    beta, (squares,), *_ = np.linalg.lstsq(DESIGN, OXYGEN["y"])
    at = np.array([0, 1, 0, 25])
    spread = np.sqrt(squares / 8 * at @ np.linalg.inv(DESIGN.T @ DESIGN) @ at)
    assert post["b2 + 25*b4"].interval() == approx(stats.t.interval(0.95, 8, at @ beta, spread))


def g_prior(x):
    cov = 12 * np.linalg.inv(x.T @ x)
    return eb.MultivariateNormalInverseGamma(np.zeros(len(cov)), cov, 0.5, 8.54 / 2)


def test_hoff_9_2_the_g_prior():
    post = eb.fit(UPTAKE, OXYGEN, g_prior(DESIGN))
    beta = np.linalg.lstsq(DESIGN, OXYGEN["y"])[0]
    assert [post[f"b{k}"].mean() for k in "1234"] == approx(beta * 12 / 13)


def test_hoff_9_2_independent_priors():
    prior = {f"b{k}": "Normal(0, 30)" for k in "1234"} | {"v": "InverseGamma(0.5, scale=4)"}
    post = eb.fit(UPTAKE.replace("sigma", "variance=v"), OXYGEN, prior)
    values, vectors = np.linalg.eigh(900 * DESIGN @ DESIGN.T)
    grid = Grid(
        lambda v: terms(
            stats.norm.logpdf(OXYGEN["y"] @ vectors, 0, np.sqrt(values + v)),
            stats.invgamma.logpdf(v, 0.5, scale=4),
        ),
        [0.5, 10, 100, 5000],
    )
    expected = grid.weights @ (grid.at[0] < 10)
    assert post.probability("v < 10") == approx(expected, abs=post.error)


def test_hoff_9_3_choosing_regressors():
    full = eb.fit(UPTAKE, OXYGEN, g_prior(DESIGN))
    less = eb.fit("y ~ Normal(b1 + b2*aerobic + b3*age, sigma)", OXYGEN, g_prior(DESIGN[:, :3]))
    shapes = [8.54 * (np.eye(12) + 12 * x @ np.linalg.pinv(x)) for x in (DESIGN, DESIGN[:, :3])]
    logs = [stats.multivariate_t(shape=x, df=1).logpdf(OXYGEN["y"]) for x in shapes]
    assert full.bayes_factor(less)["log_bayes_factor"][0] == approx(logs[0] - logs[1])


def test_hoff_9_3_averaging_over_regressors():
    x, maybe = DESIGN[:, 1:3] - [0.5, 24], eb.Mixture([eb.Discrete([0]), eb.Normal(0, 5)], [1, 1])
    prior = {"a": "Normal(0, 10)", "b": maybe, "c": maybe, "v": "InverseGamma(2, scale=10)"}
    rows = {"y": OXYGEN["y"], "aerobic": x[:, 0], "age": x[:, 1]}
    post = eb.fit("y ~ Normal(a + b*aerobic + c*age, variance=v)", rows, prior)

    def log_mass(used):
        values, vectors = np.linalg.eigh(100 + 25 * (x * used) @ x.T)
        return Grid(
            lambda v: terms(
                stats.norm.logpdf(OXYGEN["y"] @ vectors, 0, np.sqrt(values + v)),
                stats.invgamma.logpdf(v, 2, scale=10),
            ),
            [0.5, 20, 100, 2000],
        ).log_mass

    shares = special.softmax([log_mass(used) for used in ([0, 0], [0, 1], [1, 0], [1, 1])])
    assert post.probability("b == 0") == approx(shares[:2].sum(), abs=post.error)


# Albert


def test_albert_2_4_a_beta_prior_from_two_quantiles():
    prior = eb.elicit("Beta", quantiles={0.5: 0.3, 0.9: 0.5})
    post = eb.fit(BINOMIAL, counts(11, 27), prior)
    assert stats.beta.cdf([0.3, 0.5], prior.a, prior.b) == approx([0.5, 0.9])
    assert post.predictive(n=20).pmf(5) == approx(
        stats.betabinom.pmf(5, 20, prior.a + 11, prior.b + 16)
    )


def test_albert_2_5_a_histogram_prior():
    edges, heights = np.linspace(0, 1, 11), [1, 5.2, 8, 7.2, 4.6, 2.1, 0.7, 0.1, 0, 0]
    prior = eb.Mixture([eb.Uniform(x, x + 0.1) for x in edges[:-1]], heights)
    post = eb.fit(BINOMIAL, counts(11, 27), prior)
    masses = heights * np.diff(stats.beta.cdf(edges, 12, 17))
    assert post["p"].cdf(edges[1:]) == approx(masses.cumsum() / masses.sum())


def test_albert_exercise_3_how_many_taxis():
    post = eb.fit("y ~ Uniform(0, N)", {"y": [43, 24, 100, 35, 85]}, eb.Discrete(range(1, 201)))
    sizes = np.arange(100.0, 201)
    assert post.probability("N > 150") == approx(np.average(sizes > 150, weights=sizes**-5))


def test_albert_exercise_3_light_bulbs():
    bulbs = {"low": [0, 100, 300], "high": [100, 300, None], "n": [3, 1, 1]}
    post = eb.fit("[low, high] ~ Exponential(rate)", bulbs, "1/rate", weights="n")
    grid = Grid(
        lambda r: 3 * np.log(-np.expm1(-100 * r)) + np.log(-np.expm1(-200 * r) / r) - 400 * r,
        [0, 0.005, 0.1],
    )
    assert post.probability("1/rate > 200") == grid.mean(lambda r: r < 0.005)


def test_albert_3_3_a_transplant_death_rate():
    post = eb.fit("y ~ Poisson(e * rate)", {"y": [4], "e": [1767]}, eb.Gamma(16, rate=15174))
    assert post["rate"] == eb.Gamma(20, rate=16941)
    expected = 2 * stats.nbinom.sf(3, 16, 15174 / 16941)
    assert post.check_prior()["tail_probability"][0] == approx(expected)


def test_albert_3_4_a_robust_prior_for_an_iq():
    scale = 20 / stats.t.ppf(0.95, 2)
    post = eb.fit("y ~ Normal(mu, 7.5)", {"y": [140]}, eb.StudentT(2, loc=100, scale=scale))
    grid = Grid(
        lambda mu: stats.norm.logpdf(140, mu, 7.5) + stats.t.logpdf(mu, 2, 100, scale),
        [70, 120, 200],
    )
    assert post["mu"].mean() == grid.mean(lambda mu: mu)


def test_albert_3_5_a_biased_coin():
    post = eb.fit(BINOMIAL, counts(7, 10), eb.Mixture([eb.Beta(6, 14), eb.Beta(14, 6)], [0.5, 0.5]))
    chances = stats.betabinom.pmf(7, 10, [6, 14], [14, 6])
    assert post["p"].weights == approx(chances / chances.sum())


def test_albert_3_6_is_the_coin_fair():
    prior = eb.Mixture([eb.Discrete([0.5]), eb.Beta(10, 10)], [0.5, 0.5])
    post = eb.fit("[low, high] ~ Binomial(20, p)", {"low": [0], "high": [5]}, prior)
    fair, biased = stats.binom.cdf(5, 20, 0.5), stats.betabinom.cdf(5, 20, 10, 10)
    assert post.probability("p == 0.5") == approx(fair / (fair + biased))


def test_albert_4_2_an_upper_quartile():
    y = np.random.default_rng(4).normal(278, 50, 20)  # generated
    post = eb.fit(NORMAL, {"y": y})
    expected = stats.nct.interval(0.95, 19, 0.674 * 20**0.5, y.mean(), stats.sem(y))
    assert post["mu + 0.674*sigma"].interval() == approx(expected)


def test_albert_4_4_a_prior_on_two_doses():
    x, k = np.array([-0.86, -0.3, -0.05, 0.73]), np.array([0, 1, 3, 5])
    low, high = "logistic(a - 0.7*b)", "logistic(a + 0.6*b)"
    prior = f"{low}**1.12 * (1 - {low})**3.56 * {high}**2.1 * (1 - {high})**0.74"
    post = eb.fit("k ~ Binomial(5, logistic(a + b*x))", {"k": k, "x": x}, prior)
    x, k, rest = np.r_[x, -0.7, 0.6], np.r_[k, 1.12, 2.1], np.r_[5 - k, 3.56, 0.74]
    grid = Grid(
        lambda a, b: k * special.log_expit(a + b * x) + rest * special.log_expit(-a - b * x),
        [-5, 0, 7],
        [-3, 6, 30],
    )
    assert post["b"].mean() == grid.mean(lambda a, b: b)


def test_albert_4_5_two_dependent_proportions():
    rows = {"k": [3, 7], "n": [18, 12], "second": [0, 1]}
    prior = "exp(-(logit(p) - logit(q))**2 / 2)"
    model, ranges = "k ~ Binomial(n, p*(1 - second) + q*second)", {"p": "(0, 1)", "q": "(0, 1)"}
    post = eb.fit(model, rows, prior, ranges=ranges)

    def log_density(u, gap):
        p, q = special.expit(u), special.expit(u - gap)
        return stats.beta.logpdf(p, 5, 17) + stats.beta.logpdf(q, 9, 7) - gap**2 / 2

    grid = Grid(log_density, [-6, 3], [-6, 0, 4])
    assert post.probability("p > q") == grid.mean(lambda u, gap: gap > 0)


def test_albert_5_4_overdispersed_cancer_deaths(public_data):
    cities = pl.read_csv(public_data / "cancer_mortality.csv")
    prior, hyperprior = "p ~ Beta(m*K, (1 - m)*K)", "1/(m*(1 - m)*(1 + K)**2)"
    post = eb.fit("y ~ Binomial(n, p)", cities, prior, hyperprior=hyperprior)
    y, n = cities["y"].to_numpy(), cities["n"].to_numpy()

    def log_density(u, v):
        a, b = special.expit(u) * np.exp(v), special.expit(-u) * np.exp(v)
        return terms(stats.betabinom.logpmf(y, n, a, b), stats.logistic.logpdf(v))

    grid = Grid(log_density, [-9, -7, -6, -1], [-2, 6, 12, 24])
    assert post.population["log(K)"].mean() == grid.mean(lambda u, v: v)


def test_albert_6_7_grouped_heights():
    edges, men = np.array([-np.inf, 66, 68, 70, 72, 74, np.inf]), [14, 30, 49, 70, 33, 15]
    rows = {"low": [None, *edges[1:-1]], "high": [*edges[1:-1], None], "men": men}
    post = eb.fit("[low, high] ~ Normal(mu, sigma)", rows, weights="men")
    grid = Grid(
        lambda mu, s: terms(men * np.log(np.diff(stats.norm.cdf(edges, mu, s))), -np.log(s)),
        [68.5, 72],
        [1.8, 4],
    )
    assert post["sigma"].mean() == grid.mean(lambda mu, s: s)


def test_albert_6_9_darwins_plants_with_cauchy_errors():
    y = [-67, -48, 6, 8, 14, 16, 23, 24, 28, 29, 41, 49, 67, 60, 75]
    post = eb.fit("y ~ Cauchy(m, s)", {"y": y})
    grid = Grid(
        lambda m, v: stats.cauchy.logpdf(y, m, np.exp(v)), [-150, 0, 25, 50, 200], [-1, 3, 7]
    )
    assert post["m"].mean() == grid.mean(lambda m, v: m)


def test_albert_7_7_transplants_in_94_hospitals(public_data):
    hospitals = pl.read_csv(public_data / "heart_transplants.csv")
    # The book's population has the mean a/b, whose prior 1/mean is 1/b for the rate.
    prior, hyperprior = "rate ~ Gamma(a, rate=b)", "1/(b*(a + 0.53)**2)"
    post = eb.fit("y ~ Poisson(e * rate)", hospitals, prior, hyperprior=hyperprior)
    y, e = hospitals["y"].to_numpy(), hospitals["e"].to_numpy()
    grid = Grid(
        lambda u, v: terms(
            stats.nbinom.logpmf(y, np.exp(u), 1 / (1 + e * np.exp(v - u))),
            stats.logistic.logpdf(u, np.log(0.53)),
        ),
        [-1, 4, 18],
        [-7.6, -6.3],
    )
    assert post["rate"][84].mean() == grid.mean(
        lambda u, v: (y[84] + np.exp(u)) / (e[84] + np.exp(u - v))
    )


def test_albert_8_4_has_a_weight_changed():
    y = np.array([182, 172, 173, 176, 176, 180, 173, 174, 179, 175])
    post = eb.fit("y ~ Normal(mu, 3)", {"y": y}, eb.Normal(170, 2))
    changed, same = stats.norm.pdf(y.mean(), 170, np.sqrt([4.9, 0.9]))
    assert post.bayes_factor({"mu": 170})["bayes_factor"][0] == approx(changed / same)


def test_albert_8_6_priors_for_a_rate_of_goals():
    y = np.repeat([0, 1, 2, 3, 4, 5], [5, 14, 9, 4, 2, 1])  # made up
    post = eb.fit("y ~ Poisson(rate)", {"y": y}, eb.Gamma(4.57, rate=1.43))
    factor = post.bayes_factor(eb.LogNormal(1, 0.5), data={"y": y})["log_bayes_factor"][0]
    first, second = (
        Grid(lambda r, x=x: terms(stats.poisson.logpmf(y, r), x.logpdf(r)), [0.3, 4]).log_mass
        for x in (stats.gamma(4.57, scale=1 / 1.43), stats.lognorm(0.5, scale=np.e))
    )
    assert factor == approx(first - second)


def test_albert_8_8_independence_in_a_table():
    table = np.array([[11, 68, 3], [9, 23, 5]])
    cells = {
        "row": [0, 0, 0, 1, 1, 1],
        "column": [0, 1, 2] * 2,
        "cell": range(6),
        "n": table.ravel(),
    }
    cell, row, column = (
        eb.fit(f"{x} ~ Categorical(p)", cells, "flat", weights="n").log_evidence()
        for x in ("cell", "row", "column")
    )
    joint, *margins = (
        special.gammaln(x + 1).sum() + special.gammaln(x.size) - special.gammaln(119 + x.size)
        for x in (table, table.sum(axis=0), table.sum(axis=1))
    )
    assert cell - row - column == approx(joint - sum(margins))


@pytest.mark.slow
def test_albert_11_4_a_change_point():
    year = np.arange(1851, 1963)
    y = np.random.default_rng(1).poisson(np.where(year <= 1890, 3.1, 0.9))  # generated
    prior = {"c": eb.Discrete(year[:-1]), "a": "Gamma(1, rate=1)", "b": "Gamma(1, rate=1)"}
    post = eb.fit("y ~ Poisson(a*(year <= c) + b*(year > c))", {"y": y, "year": year}, prior)
    before, years = y.cumsum()[:-1], np.arange(1, 112)
    shapes, rates = 1 + np.array([before, y.sum() - before]), 1 + np.array([years, 112 - years])
    shares = special.softmax((special.gammaln(shapes) - shapes * np.log(rates)).sum(axis=0))
    assert post["c"].weights == approx(shares)
    assert post["b"].mean() == approx(shares @ (shapes / rates)[1])


def test_albert_exercise_5_a_mixture_of_exponentials():
    y = np.array([9.3, 4.9, 3.5, 26, 0.6, 1, 3.5, 26.9, 2.6, 20.4, 1, 10, 1.7, 11.3, 7.7])
    density = "0.8*exp(-x/a)/a + 0.2*exp(-x/b)/b"
    family = eb.derive(density, x="(0, inf)", params={"a": "(0, inf)", "b": "(0, inf)"})
    post = eb.fit(family, {"x": y}, {"a": "LogNormal(2, 1)", "b": "LogNormal(2, 1)"})
    grid = Grid(
        lambda u, v: terms(
            np.log(0.8 * np.exp(-y / np.exp(u) - u) + 0.2 * np.exp(-y / np.exp(v) - v)),
            -((u - 2) ** 2 + (v - 2) ** 2) / 2,
        ),
        [-3, 2, 8],
        [-5, 2, 10],
    )
    assert post["a"].mean() == grid.mean(lambda u, v: np.exp(u))


def test_albert_exercise_5_genetic_linkage():
    """A Multinomial takes no formulas, so its cells are split off one binomial at a time."""
    post = eb.fit(
        "k ~ Binomial(n, (2 + t)/4*first + (1 - first)*t/(2 - t))",
        {"k": [125, 34], "n": [197, 72], "first": [1, 0]},
        "Uniform(0, 1)",
    )
    grid = Grid(lambda t: 125 * np.log(2 + t) + 38 * np.log1p(-t) + 34 * np.log(t), [0, 0.6, 1])
    assert post["t"].mean() == grid.mean(lambda t: t)
