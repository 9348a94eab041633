"""The forest plot of a hierarchical posterior."""

import pytest
from numpy.testing import assert_allclose

import exactbayes as eb

ROWS = {"y": [1, 4, 9], "n": [10, 20, 25]}


@pytest.mark.parametrize(
    ("model", "raw", "centre"),
    [("y ~ Normal(t, 2)", [9, 4, 1], "mu"), ("y ~ Binomial(n, t)", [0.36, 0.2, 0.1], "a/(a + b)")],
)
def test_it_shows_raw_and_shrunken_estimates_and_the_population(model, raw, centre, tmp_path):
    post = eb.fit(model, ROWS, "hierarchical")
    (axes,) = post.plot().axes
    lines = {
        gid: [x.get_xdata() for x in axes.lines if x.get_gid() == gid]
        for gid in ("raw", "interval")
    }
    assert_allclose(lines["raw"][0], raw)
    dists = post["t"][2], post["t"][1], post["t"][0], post.population[centre], post.new_group()
    assert_allclose(lines["interval"], [x.interval() for x in dists], 1e-6)
    assert [x.get_text() for x in axes.get_yticklabels()][-2:] == ["population mean", "a new group"]
    post.report(tmp_path / "report.html")
    assert "In a new group" in (tmp_path / "report.html").read_text(encoding="utf-8")
