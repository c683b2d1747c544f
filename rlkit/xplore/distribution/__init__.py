"""Distributions: how the policy's output becomes an action."""

from rlkit.xplore.distribution.base import Distribution, Stochastic
from rlkit.xplore.distribution.continuous import DiagonalGaussian, SquashedNormal
from rlkit.xplore.distribution.discrete import Bernoulli, Categorical, MultiCategorical
from rlkit.xplore.distribution.epsilon_greedy import EpsilonGreedy
from rlkit.xplore.distribution.joint import Joint, default_distribution

__all__ = [
    "Bernoulli",
    "Categorical",
    "DiagonalGaussian",
    "Distribution",
    "EpsilonGreedy",
    "Joint",
    "MultiCategorical",
    "SquashedNormal",
    "Stochastic",
    "default_distribution",
]
