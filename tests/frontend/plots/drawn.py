"""Reading back what a figure holds."""

import numpy as np
from matplotlib.text import Text


def parts(holder, name):
    return holder.findobj(lambda artist: artist.get_gid() == name)


def line(holder, name):
    (found,) = parts(holder, name)
    return found.get_xydata().T


def bands(holder):
    """The ends of each shaded area."""
    areas = [x for x in parts(holder, "interval") if hasattr(x, "get_paths")]
    return [np.sort(x.get_paths()[0].vertices[:, 0])[[0, -1]] for x in areas]


def rows(axes):
    """The ends of each row's line in a forest, by its label."""
    labels = [text.get_text() for text in axes.get_yticklabels()]
    return {labels[int(x.get_ydata()[0])]: x.get_xdata() for x in parts(axes, "interval")}


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]
