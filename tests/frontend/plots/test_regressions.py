import numpy as np
import pytest
from scipy import special

import exactbayes as eb

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 10, 400)
DATA = {"x": X, "g": ["u", "v"] * 200, "y": 1 * (RNG.random(400) < special.expit(X / 2 - 2))}
MODEL = "y ~ Bernoulli(logistic(a + b*x + c[g]))"


def line(figure, gid):
    return [x for x in figure.axes[0].lines if x.get_gid() == gid]


def test_the_curve_and_its_band_are_the_quantiles_of_the_chance():
    post = eb.fit(MODEL, DATA)
    figure, draws = post.plot_curve(x=(0, 10), g="v", level=0.8), post.sample(20_000, rng=0)
    x, y = line(figure, "curve")[0].get_data()
    chances = special.expit(draws["a"] + draws["c[v]"] + x[:, None] * draws["b"])
    assert y == pytest.approx(np.median(chances, axis=1), abs=2e-3)
    band = figure.axes[0].collections[0].get_paths()[0].vertices
    ends = band[band[:, 0] == 10, 1]
    assert (ends.min(), ends.max()) == pytest.approx(np.quantile(chances[-1], [0.1, 0.9]), abs=2e-3)
    assert figure.axes[0].get_ylabel() == "chance of y"
    assert len(line(post.plot_coefficients(), "interval")) == 3


def test_a_closed_form_has_a_curve_too():
    post = eb.fit("y ~ Normal(a + b*x**2, s)", DATA)
    x, y = line(post.plot_curve(x=[1, 2, 3]), "curve")[0].get_data()
    assert y == pytest.approx(post["a"].median() + post["b"].median() * x**2, abs=2e-3)


@pytest.mark.parametrize(
    ("known", "words"),
    [
        ({"x": (0, 1)}, "needs x and g"),
        ({"x": 1, "g": "u"}, "a range"),
        ({"z": (0, 1)}, "no column 'z'"),
    ],
)
def test_the_curve_says_what_it_needs(known, words):
    with pytest.raises(eb.ModelError, match=words):
        eb.fit(MODEL, DATA).plot_curve(**known)
