"""A name finds its column by one rule, whatever the source."""

import pytest

import exactbayes as eb


def test_another_case_binds_in_fit_and_update(any_source, tmp_path):
    post = eb.fit(
        "k ~ Binomial(n, p)", any_source("G,K,N,W\na,1,4,2\nb,2,5,1"), by="g", weights="w"
    )
    assert (post.by, post["p"]) == (("g",), eb.Beta([2.5, 2.5], [6.5, 3.5]))
    post.save(tmp_path / "state.json")
    later = eb.load(tmp_path / "state.json").update(any_source("g,k,N,W,P\na,3,7,1,0.5"))
    assert later["p"] == eb.Beta([5.5, 2.5], [10.5, 3.5])


def test_two_readings_are_both_named(any_source):
    message = "either 'se' is the column 'SE', or 'se' is an unknown"
    with pytest.raises(eb.ModelError, match=message):
        eb.fit("y ~ Normal(mu, se)", any_source("y,SE\n1,0.1\n2,0.1\n4,0.1"))
    assert tuple(eb.fit("Y ~ Normal(mu, SE)", any_source("y,SE\n1,0.1"))) == ("mu",)


def test_a_column_has_one_role(any_source):
    assert tuple(eb.fit("t ~ Uniform(0, T)", any_source("t\n1\n2"))) == ("T",)
    post = eb.fit("t ~ Binomial(T, p)", {"t": [1], "T": [3]})
    with pytest.raises(eb.ModelError, match="'t' and 'T' would both read the column 't'"):
        post.update(any_source("t\n1"))


def test_other_columns_may_have_any_name(any_source):
    assert eb.fit("y ~ Bernoulli(p)", any_source('Y,a.b,"c""d",#1\n1,2,3,4'))["p"].mean() == 0.75


def test_labels_in_another_case(any_source):
    assert eb.fit("c ~ Categorical(p)", any_source("C\nx\ny\nx"))["p"].labels == ("x", "y")


MANY = [f"x{k}" for k in range(30)]


@pytest.mark.parametrize(
    ("model", "header", "unknown"),
    [
        ("y ~ Poisson(rate * hours)", "y Rate hours", ["rate"]),
        ("y ~ Poisson(rate * hours)", "Y HOURS", ["rate"]),
        ("y ~ Bernoulli(p)", "Y P", ["p"]),
        ("y ~ Binomial(n, p)", "Y N P", ["p"]),
        ("y ~ Normal(mu, se)", "y Y se SE", ["mu"]),
        ("y ~ Normal(a + b * x, s)", "Y X", ["a", "b", "s"]),
        (
            f"y ~ Normal({' + '.join(f'b{x} * {x}' for x in MANY)}, 1)",
            " ".join(["y", *MANY]).upper(),
            [f"b{x}" for x in MANY],
        ),
    ],
)
def test_which_names_stay_unknown(model, header, unknown):
    assert list(eb.fit(model, {name: [1, 1] for name in header.split()})) == unknown


@pytest.mark.parametrize(
    ("model", "header", "message"),
    [
        ("y ~ Binomial(nn, p)", "y NN Nn", "could be 'NN' or 'Nn'"),
        ("y ~ Normal(mu, sigma)", "y Sigma", "two readings"),
        ("y ~ Normal(mu, s)", "y MU S", "two readings"),
        ("y ~ Poisson(r * t)", "y R T", "'r' is an unknown and 't' is the column 'T', or 'r' is"),
        ("y ~ Normal(a + b * x, s)", "y A X", "'a' is the column 'A', or 'a' is an unknown"),
    ],
)
def test_what_is_ambiguous_is_refused(model, header, message):
    with pytest.raises(eb.ExactBayesError, match=message):
        eb.fit(model, {name: [1] for name in header.split()})
