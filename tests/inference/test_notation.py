import pytest

import exactbayes as eb

DATA = {"hits": [1, 2], "at_bats": [3, 4], "order value": [1.5, 2.5], "class": [1, 2], "µ": [1, 2]}


@pytest.mark.parametrize(
    ("model", "columns", "parameters", "shown"),
    [
        (
            "hits~Binomial(p=q,n=at_bats)",
            ("hits", "at_bats"),
            ("q",),
            "hits ~ Binomial(at_bats, q)",
        ),
        (
            "hits ~ Poisson(class*lambda)",
            ("hits", "class"),
            ("lambda",),
            "hits ~ Poisson(lambda * class)",
        ),
        (
            "`order value` ~ Normal(m, s)",
            ("order value",),
            ("m", "s"),
            "`order value` ~ Normal(m, s)",
        ),
        ("µ ~ Normal(0, variance=σ2)", ("µ",), ("σ2",), "µ ~ Normal(0, variance=σ2)"),
        ("hits ~ Gamma(3, rate=pi)", ("hits",), ("pi",), "hits ~ Gamma(3, rate=pi)"),
        (
            "hits ~ Binomial(hits+class, p)",
            ("hits", "class"),
            ("p",),
            "hits ~ Binomial(hits + class, p)",
        ),
    ],
)
def test_names_get_their_roles(model, columns, parameters, shown):
    family = eb.fit(model, DATA).family
    assert (family.columns, family.parameters, str(family)) == (columns, parameters, shown)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("hit ~ Poisson(rate)", "no column 'hit'. Did you mean 'hits'"),
        ("hits ~ Poison(rate)", "Did you mean 'Poisson'"),
        ("hits ~ poisson(rate)", "Did you mean 'Poisson'"),
        ("hits ~ Zipf(s)", "The families are 'Bernoulli'"),
        ("hits ~ Binomial(at_bat, p)", "Did you mean the column 'at_bats'"),
        ("hits ~ Poisson(rate * atbats)", "Did you mean the column 'at_bats' for 'atbats'"),
        ("hits ~ Binomial(at_bats, class)", "no unknown parameter left.*column 'class'"),
        ("hits ~ Poisson(3)", "no unknown parameter left"),
        ("hits ~ Normal(mu, varience=2)", "Did you mean 'variance'"),
        ("hits ~ Normal(mu, 1, variance=2)", "exactly once"),
        ("hits ~ Normal(mu)", "exactly once"),
        ("hits ~ Gamma(3, r)", r"rate=\.\.\. or scale=\.\.\."),
        ("hits ~ Normal(mu, -1)", "sigma = -1; it must be finite and above 0"),
        ("hits ~ Binomial(2.5, p)", "whole number"),
        ("hits ~ Normal(hits, s)", "on both sides"),
        ("hits ~ Poisson(rate * hits * 2)", "on both sides"),
        ("hits ~ Normal(mu, sqrt(hits))", "on both sides"),
        ("Poisson(rate)", "column ~ Family"),
        ("order value ~ Normal(m, s)", "backticks"),
        ("", "column ~ Family"),
    ],
)
def test_a_bad_model_is_refused_with_advice(model, message):
    with pytest.raises(eb.ModelError, match=message):
        eb.fit(model, DATA)


@pytest.mark.parametrize(
    ("model", "usual"),
    [
        ("hits ~ Binomial(trials=at_bats, p=q)", "hits ~ Binomial(at_bats, q)"),
        ("hits ~ Normal(mean=m, sd=s)", "hits ~ Normal(m, s)"),
    ],
)
def test_synonyms_spell_one_model(model, usual):
    merged = eb.fit(model, DATA).merge(eb.fit(usual, DATA))
    assert (str(merged.family), merged.statistics["n"]) == (usual, 4)
    assert tuple(merged) == merged.family.parameters


@pytest.mark.parametrize(
    ("model", "call", "known"),
    [
        ("hits ~ Binomial(hits + at_bats, p)", "n=10", {"n": 10}),
        ("hits ~ Poisson(r * `order value`)", "**{'order value': 10}", {"order value": 10}),
    ],
)
def test_the_advice_for_a_prediction_can_be_followed(model, call, known):
    post = eb.fit(model, DATA)
    with pytest.raises(eb.ModelError) as refusal:
        post.predictive()
    assert f"predictive({call})" in str(refusal.value)
    assert post.predictive(**known).mean() == pytest.approx(10 * post[next(iter(post))].mean())
