"""Policies: the heads that turn features into a distribution's parameters, and into values."""

from rlkit.xploit.policy.actor_critic import ActorCritic, DecoupledActorCritic
from rlkit.xploit.policy.actor_twin_critic import ActorTwinCritic, DiscreteActorTwinCritic
from rlkit.xploit.policy.base import Policy
from rlkit.xploit.policy.distributional import CategoricalQNetwork, QuantileQNetwork
from rlkit.xploit.policy.q_network import DuelingQNetwork, QNetwork

__all__ = [
    "ActorCritic",
    "ActorTwinCritic",
    "CategoricalQNetwork",
    "DecoupledActorCritic",
    "DiscreteActorTwinCritic",
    "DuelingQNetwork",
    "Policy",
    "QNetwork",
    "QuantileQNetwork",
]
