import numpy as np
import pytest
from matplotlib.figure import Figure

import exactbayes as eb


def groups(count):
    return eb.fit(
        "k ~ Binomial(200, p)", {"k": np.arange(count) + 9, "g": np.arange(count)}, by="g"
    )


@pytest.mark.parametrize(
    "subject",
    [
        lambda: eb.Beta(2, 3),
        lambda: groups(3).group(1),
        lambda: groups(3),
        lambda: groups(90),
        lambda: groups(3).comparison(),
        lambda: groups(3).comparison(baseline=0),
    ],
)
def test_a_plot_goes_on_the_axes_that_are_given(subject):
    figure = Figure()
    other, axes = figure.subplots(1, 2)
    assert subject().plot(ax=axes) is figure
    assert figure.axes == [other, axes]
    assert (bool(axes.lines), bool(other.lines)) == (True, False)


def test_several_panels_do_not_fit_on_one_axes():
    post = eb.fit("y ~ Normal(mu, s)", {"y": [1, 2, 4]})
    with pytest.raises(eb.ModelError, match="Name one parameter"):
        post.plot(ax=Figure().subplots())
