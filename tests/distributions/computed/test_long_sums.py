import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import exactbayes as eb

CENTRES = np.linspace(1, 4, 12).round(3)
BUMPS = " + ".join(f"exp(-(x - {centre})**2/2)" for centre in CENTRES)
ROOT = np.sqrt(2 * np.pi)


@pytest.mark.parametrize(
    ("term", "mass", "dist"),
    [
        ("1e7*exp(-((x - 2.6)/1e-7)**2/2)", ROOT, stats.norm(2.6, 1e-7)),
        ("exp(-(x - 3000)**2/2)", ROOT, stats.norm(3000)),
        ("exp(-abs(x - 2.6))", 2, stats.laplace(2.6)),
        ("1/(1 + (x + 7)**2)", np.pi, stats.cauchy(-7)),
    ],
)
def test_one_odd_term_among_broad_ones_is_found(term, mass, dist):
    found, x = eb.from_density(f"({BUMPS} + {term})/3"), dist.ppf([0.01, 0.3, 0.5, 0.9])
    total = ROOT * CENTRES.size + mass
    assert_allclose(found.normalising_constant, total / 3, rtol=1e-9)
    cdf = ROOT * stats.norm.cdf(x[:, None] - CENTRES).sum(axis=1) + mass * dist.cdf(x)
    assert_allclose(found.cdf(x), cdf / total, atol=1e-9)
