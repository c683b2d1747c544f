"""Distributions: how the policy's output becomes an action."""

from rlkit.common.noise import Noise
from rlkit.xplore.distribution.action_noise import (
    ActionNoise,
    NormalNoise,
    OrnsteinUhlenbeckNoise,
    TruncatedNormalNoise,
)
from rlkit.xplore.distribution.base import Distribution, Stochastic
from rlkit.xplore.distribution.continuous import DiagonalGaussian, SquashedNormal
from rlkit.xplore.distribution.discrete import Bernoulli, Categorical, MultiCategorical
from rlkit.xplore.distribution.epsilon_greedy import EpsilonGreedy
from rlkit.xplore.distribution.joint import Joint, default_distribution
from rlkit.xplore.distribution.state_dependent import SquashedStateDependent, StateDependent
from rlkit.xplore.distribution.text import TextDistribution

__all__ = [
    "ActionNoise",
    "Bernoulli",
    "Categorical",
    "DiagonalGaussian",
    "Distribution",
    "EpsilonGreedy",
    "Joint",
    "MultiCategorical",
    "Noise",
    "NormalNoise",
    "OrnsteinUhlenbeckNoise",
    "SquashedNormal",
    "SquashedStateDependent",
    "StateDependent",
    "Stochastic",
    "TextDistribution",
    "TruncatedNormalNoise",
    "default_distribution",
]
