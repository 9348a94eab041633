import numpy as np
import pytest
from scipy import stats

import exactbayes as eb


def drawn(figure, gid):
    return [x for x in figure.axes[0].get_children() if x.get_gid() == gid]


def test_the_band_is_the_interval_of_the_share_at_each_time():
    post = eb.fit("t ~ Exponential(rate)", {"t": [3.0, 1.0, 7.0, 4.0, 2.5]})
    figure = post.predictive().plot("survival")
    assert figure.axes[0].get_title("left").startswith("Survival curve of t")
    t, share = drawn(figure, "band")[0].get_paths()[0].vertices.T
    at = t[np.abs(t - 4).argmin()]
    rates = stats.gamma(5, scale=1 / 17.5).ppf([0.975, 0.025])
    assert np.unique(share[t == at]) == pytest.approx(np.exp(-rates * at), abs=0.01)


def test_a_pole_with_no_mass_is_not_drawn():
    rows = {"t": np.random.default_rng(1).lognormal(3, 0.4, 5)}
    new = eb.fit("t ~ LogNormal(mu, s)", rows).predictive()
    assert new.pdf(0) == np.inf
    x, y = drawn(new.plot(), "density")[0].get_data()
    assert 10 < x[y.argmax()] < 30


def test_single_values_are_stems():
    post = eb.fit("y ~ Bernoulli(p)", {"y": [1, 1]}, eb.Discrete([0.25, 0.5]))
    (stems,) = drawn(post.plot(), "mass")
    assert [top for _, (_, top) in stems.get_segments()] == pytest.approx([0.2, 0.8])
