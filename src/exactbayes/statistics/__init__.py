"""Sufficient statistics, free of any prior. Each says once how it reduces rows and merges."""

from exactbayes.statistics.base import Operations, Rows, Statistics, Term
from exactbayes.statistics.moments import Moments
from exactbayes.statistics.tallies import Events, Trials

__all__ = ["Events", "Moments", "Operations", "Rows", "Statistics", "Term", "Trials"]
