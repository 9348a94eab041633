"""An independent answer for three unknowns."""

import numpy as np
import pytest
from scipy import special, stats
from scipy.interpolate import CubicSpline


class Grid:
    """The trapezoid rule in three dimensions. The fit only says where to put the nodes."""

    def __init__(self, post, log_density, size=44):
        self.steps, self.nodes, slopes = np.linspace(-2.9, 2.9, size), {}, []
        for name in post:
            low, high = post[name].support()
            if np.isfinite(high):
                ends = stats.uniform(low, high - low)
                to, back = (
                    (lambda x, e=ends: special.logit(e.cdf(x))),
                    (lambda v, e=ends: e.ppf(special.expit(v))),
                )
            else:
                to, back = (np.log, np.exp) if low == 0 else (np.positive, np.positive)
            left, centre, right = to(post[name].icdf([0.25, 0.5, 0.75]))

            def place(u, back=back, centre=centre, unit=0.8 * (right - left)):
                return back(centre + unit * np.sinh(u))

            self.nodes[name] = place(self.steps)
            slopes.append((place(self.steps + 1e-5) - place(self.steps - 1e-5)) / 2e-5)
        self.at = dict(zip(post, np.meshgrid(*self.nodes.values(), indexing="ij"), strict=True))
        with np.errstate(all="ignore"):
            log = np.fmax(log_density(**{k: x[..., None] for k, x in self.at.items()}), -np.inf)
        mass = np.exp(log - log.max()) * np.einsum("i,j,k", *slopes)
        self.log_mass = log.max() + np.log(mass.sum() * np.diff(self.steps)[0] ** 3)
        self.mass = mass / mass.sum()

    def require_match(self, post, has_moments=True):
        for k, (name, nodes) in enumerate(self.nodes.items()):
            own = self.mass.sum(axis=tuple({0, 1, 2} - {k}))
            area = CubicSpline(self.steps, own).antiderivative()(self.steps)
            assert np.abs(post[name].cdf(nodes) - area / area[-1]).max() < post.error, name
            if has_moments:
                self.require_moments(post[name], self.at[name])

    def require_moments(self, dist, values):
        mean = np.sum(self.mass * values)
        sd = np.sqrt(np.sum(self.mass * (values - mean) ** 2))
        assert dist.mean() == pytest.approx(mean, abs=3e-3 * sd)
        assert dist.standard_deviation() == pytest.approx(sd, rel=6e-3)
