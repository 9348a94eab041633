"""Published answers on real data."""

from numpy.testing import assert_allclose

import exactbayes as eb


def test_newcomb(public_data):
    post = eb.fit("y ~ Normal(mu, sigma)", public_data / "newcomb.csv", "1/sigma")
    assert_allclose(post["mu"].interval(0.95), (23.570591, 28.853652), atol=1e-6)


def test_eight_schools_pooled(public_data):
    mu = eb.fit("y ~ Normal(mu, se)", public_data / "eight_schools.csv")["mu"]
    assert_allclose([mu.mean(), mu.standard_deviation()], [7.685617, 4.071919], atol=1e-6)


def test_rat_tumours(public_data):
    rats, model = public_data / "rat_tumours.csv", "y ~ Binomial(n, p)"
    post = eb.fit(model, rats, "p ~ Beta(a, b)", hyperprior="(a + b)**(-5/2)")
    assert_allclose(post["p"][70].interval(), [0.0865293035, 0.378408087], 1e-8)
    assert_allclose(post.population["a/(a + b)"].standard_deviation(), 0.013425833, 1e-8)
    assert_allclose(post.population["a/(a + b)"].mean(), 0.144297305, 1e-8)
    assert_allclose(post["p"][70].mean(), 0.21085684, 3e-8)


def moments(dist):
    return dist.mean(), dist.standard_deviation()


def test_cancer_mortality(public_data):
    data, hyperprior = public_data / "cancer_mortality.csv", "(a + b)**(-5/2)"
    shared = eb.fit("y ~ Binomial(n, p)", data, "hierarchical", hyperprior=hyperprior).population
    assert_allclose(moments(shared["a/(a + b)"]), [0.001113969353, 0.0003610588409], 1e-8)
    assert_allclose(moments(shared["log(a + b)"]), [9.397090309, 2.367890211], 1e-8)


def test_crins(public_data):
    hyperprior = {"mu": "Normal(0, 4)", "tau": "HalfNormal(0.5)"}
    data = public_data / "crins.csv"
    post = eb.fit("y ~ Normal(theta, se)", data, "hierarchical", by="study", hyperprior=hyperprior)
    assert_allclose(moments(post.population["mu"]), [-1.576425367, 0.3293681545], 1e-8)
    assert_allclose(moments(post.population["tau"]), [0.3810562034, 0.259367214], 1e-8)
    assert_allclose(post.new_group().interval(), [-2.77302705, -0.41729944], atol=1e-8)
    assert_allclose(post.log_evidence(), -9.632820168, atol=1e-8)


def test_historical_placebo_arms(public_data):
    hyperprior = {"mu": "Normal(0, 2)", "tau": "HalfNormal(1)"}
    data, population = public_data / "as_historical.csv", "logit(p) ~ Normal(mu, tau)"
    new = eb.fit("r ~ Binomial(n, p)", data, population, hyperprior=hyperprior).new_group()
    assert_allclose([new.mean(), *new.interval()], [0.2583, 0.1109, 0.4714], atol=5e-5)
    assert_allclose(new.standard_deviation(), 0.08741, atol=5e-6)


def test_nist_numacc4(public_data):
    statistics = eb.fit("y ~ Normal(mu, sigma)", public_data / "nist_numacc4.csv").statistics
    assert_allclose(statistics["mean"], 10000000.2, rtol=1e-15)
    # The decimal data are themselves rounded by 1e-9 when read as floats.
    assert_allclose((statistics["sum_of_squares"] / 1000) ** 0.5, 0.1, rtol=1e-8)


def test_cookie_cats(public_data):
    post = eb.fit(
        "retention_7 ~ Bernoulli(p)", public_data / "cookie_cats.csv", "flat", by="version"
    )
    assert post.groups == ["gate_30", "gate_40"]
    assert post["p"] == eb.Beta([8503, 8280], [36199, 37211])


def test_gehan(public_data):
    model = "time ~ Exponential(rate)"
    post = eb.fit(model, public_data / "gehan.csv", "1/rate", by="treat", observed="cens")
    assert post.groups == ["6-MP", "control"]
    assert post["rate"] == eb.Gamma([9, 21], rate=[359, 182])
