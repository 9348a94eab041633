"""Input that would otherwise silently mean something else."""

import numpy as np
import pytest

import exactbayes as eb

DATA = {"y": [1.0, 2, 4, 3], "x": [1.0, 2, 3, 5], "var": [1.0, 2, 1, 2], "g": ["a", "b"] * 2}


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        ("Weibull(scale, shape)", r"Write Weibull\(shape, scale=...\)"),
        ("Weibull(k, s)", r"Write Weibull\(shape, scale=...\)"),
        ("Exponential(mean)", "write scale=mean"),
        ("Exponential(meanLife * x)", "write scale=meanLife"),
        ("Exponential(MTBF)", "write scale=MTBF"),
        ("Normal(mu, sigma2)", "write variance=sigma2"),
        ("Normal(mu, sigma_sq)", "write variance=sigma_sq"),
        ("Normal(mu, s2)", "write variance=s2"),
        ("Normal(mu, log_sigma)", "reads as the logarithm"),
        ("Exponential(half_life)", "reads as the median"),
        ("Laplace(0, sd)", "takes its scale"),
        ("Normal(mu, var)", "write variance=var"),
        ("Normal(a + b*x, precision)", "write precision=precision"),
        ("Normal(sigma, mu)", "takes its mean"),
        ("LogNormal(median, s)", "takes its mean"),
        ("Gamma(rate, scale=k)", "takes its shape"),
        ("InverseGamma(scale, shape)", "write scale=scale"),
        ("Pareto(xm, alpha)", "write minimum=xm"),
        ("Laplace(scale, loc)", "takes its location"),
        ("NegativeBinomial(p, r)", "write p=p"),
        ("Poisson(log_rate)", "takes its rate"),
        ("Geometric(mean)", "takes its probability"),
        ("Rayleigh(rate)", "takes its scale"),
    ],
)
def test_a_name_in_the_wrong_place_is_refused(model, advice):
    with pytest.raises(eb.ModelError, match=advice):
        eb.fit(f"y ~ {model}", DATA)


@pytest.mark.parametrize(
    "model",
    [
        "Poisson(mean)",
        "Exponential(mean_rate)",
        "Exponential(rate=mean)",
        "Normal(mean_var, sd)",
        "Normal(mu, sigma=sigma2)",
        "Normal(mu, sqrt(var))",
        "LogNormal(log_median, sd_log)",
        "HalfNormal(sigma)",
        "Binomial(9, mean)",
    ],
)
def test_other_names_are_taken_and_the_model_reads_back(model):
    family = eb.fit(f"y ~ {model}", DATA).family
    assert eb.fit(repr(family), DATA).family == family


def test_each_unknowns_role_is_printed():
    assert "k (shape), s (scale)" in eb.fit("y ~ Weibull(k, scale=s)", DATA).describe()
    described = eb.fit("y ~ Normal(a + b*x, variance=v)", DATA).describe()
    assert "a (intercept), b (coefficient of x), v (variance)" in described


@pytest.mark.parametrize("prior", ["0.5", " 1/2 ", "pi", {"mu": "flat", "s": "10"}])
def test_a_bare_number_is_not_a_prior(prior):
    with pytest.raises(eb.ModelError, match="bare number"):
        eb.fit("y ~ Normal(mu, s)", DATA, prior)
    with pytest.raises(eb.ModelError, match="bare number"):
        eb.fit("y ~ Binomial(9, p)", DATA, "1").bayes_factor("0.5")


@pytest.mark.parametrize("spread", ["precision=4", "variance=0.25", "sd=0.5", "sigma=0.5"])
def test_priors_take_a_models_keywords(spread):
    assert eb.fit("y ~ Normal(m, 1)", DATA, f"Normal(mean=2, {spread})").prior == eb.Normal(2, 0.5)
    assert eb.LogNormal(1, precision=4) == eb.LogNormal(1, 0.5)
    vector = eb.MultivariateNormal(mean=[0, 1], precision=[[2, 1], [1, 3]])
    assert np.allclose(vector.cov, np.linalg.inv([[2, 1], [1, 3]]))


@pytest.mark.parametrize(
    ("prior", "advice"),
    [
        ("Normal(0, inf)", "'flat'"),
        ("Normal(0, precision=0)", "'flat'"),
        ("Normal(0, 1, sd=2)", "exactly one"),
    ],
)
def test_a_normal_prior_needs_one_finite_spread(prior, advice):
    with pytest.raises(eb.ModelError, match=advice):
        eb.fit("y ~ Normal(m, 1)", DATA, prior)


@pytest.mark.parametrize("prior", [None, "LogNormal(0, 1)"])
def test_a_group_is_the_fit_of_its_own_rows(prior, tmp_path):
    post = eb.fit("y ~ Weibull(k, scale=2)" if prior else "y ~ Poisson(k)", DATA, prior, by="g")
    alone = eb.fit(post.family, {"y": [2.0, 3]}, prior)
    post.group("b").save(tmp_path / "b.json")
    for group in (post.group("b"), eb.load(tmp_path / "b.json")):
        assert group["k"].interval() == pytest.approx(alone["k"].interval(), rel=1e-8)
    with pytest.raises(eb.ModelError, match="The groups are 'a', 'b'"):
        post.group("c")


def test_habits_from_other_libraries_get_a_hint():
    post = eb.fit("y ~ Poisson(r)", DATA, by="g")
    for mistake, hint in [
        (lambda: post["r"]["a"], r"post.group\('a'\)"),
        (lambda: post["a"], r"post.group\('a'\)"),
        (lambda: post["r"].ppf(0.5), "icdf"),
        (lambda: post["r"].rvs(5), "sample"),
        (lambda: post.mean(), "summary"),
        (lambda: post.comparison()["prob_best"], "table"),
    ]:
        with pytest.raises((eb.ModelError, AttributeError), match=hint):
            mistake()
