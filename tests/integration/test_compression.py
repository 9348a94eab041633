import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import exactbayes as eb
from exactbayes.integration.compression import _ROOT, one_rule_each

LAWS = {
    "Weibull(a, scale=b)": lambda a, b: stats.weibull_min(a, scale=b),
    "LogNormal(a, b)": lambda a, b: stats.lognorm(b, scale=np.exp(a)),
    "Normal(a, b)": stats.norm,
    "Gamma(a, rate=b)": lambda a, b: stats.gamma(a, scale=1 / b),
}


@pytest.mark.parametrize("in_logs", [False, True])
def test_a_long_rule_keeps_each_stratum_s_moments_and_extremes(in_logs):
    rng, sizes = np.random.default_rng(0), [500, 0, 7, 40]
    stratum = np.arange(4).repeat(sizes)
    x = np.concatenate([np.sort(rng.gamma(2, size=n)) for n in sizes])
    weight = rng.uniform(0.5, 2, x.size)
    few = one_rule_each(stratum, x, weight, 10, in_logs)
    assert np.bincount(few[0]).tolist() == [14, 0, 7, 14]
    # In logs, the rule is for the powers of a root of x, which each group's range sets.
    degree = _ROOT * np.log([x[497] / x[2], 2, 2, x[-3] / x[-38]]) if in_logs else np.ones(4)
    for power in range(20):
        found, wanted = (
            np.bincount(s, w * v ** (power / degree[s])) for s, v, w in (few, (stratum, x, weight))
        )
        assert_allclose(found, wanted, rtol=1e-11)
    assert {x[0], x[499], x[-40], x[-1]} <= set(few[1])


@pytest.mark.parametrize("family", LAWS)
def test_censored_groups_against_a_grid_over_every_row(family):
    rng, group = np.random.default_rng(3), np.arange(2).repeat([130, 170])
    life, stop = 3 * rng.weibull(1.7, 300), np.where(group, rng.uniform(0, 8, 300), 3.5)
    t, seen = np.minimum(life, stop), life < stop
    prior = {"a": eb.Gamma(2), "b": eb.Gamma(2)}
    post = eb.fit(f"t ~ {family}", {"t": t, "e": seen, "g": group}, prior, observed="e", by="g")
    nodes, weights = special.roots_legendre(70)
    for g in range(2):
        ends = [(post[name].icdf(1e-13)[g], post[name].iccdf(1e-13)[g]) for name in "ab"]
        a, b = np.meshgrid(*(low + (high - low) * (nodes + 1) / 2 for low, high in ends))
        dist, own = LAWS[family](a[..., None], b[..., None]), group == g
        log = dist.logpdf(t[own & seen]).sum(axis=2) + dist.logsf(t[own & ~seen]).sum(axis=2)
        mass = np.exp(log - log.max() - a - b) * a * b * np.outer(weights, weights)
        for name, x in zip("ab", (a, b), strict=True):
            assert_allclose(post[name].mean()[g], np.average(x, weights=mass), rtol=1e-9)
