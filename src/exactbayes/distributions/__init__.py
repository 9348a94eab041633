"""Immutable distributions, batched by broadcasting. One file each."""

from exactbayes.distributions.base import Continuous as Continuous
from exactbayes.distributions.base import Distribution as Distribution
from exactbayes.distributions.batch import NAMED as NAMED
from exactbayes.distributions.continuous.scaled_beta import ScaledBeta as ScaledBeta
from exactbayes.distributions.counts.discrete import SearchedCounts as SearchedCounts
from exactbayes.distributions.exported import *  # noqa: F403
