"""Policies: the heads that turn features into a distribution's parameters, and into values."""

from rlkit.xploit.policy.actor_critic import ActorCritic
from rlkit.xploit.policy.actor_twin_critic import ActorTwinCritic
from rlkit.xploit.policy.base import Policy
from rlkit.xploit.policy.q_network import QNetwork

__all__ = ["ActorCritic", "ActorTwinCritic", "Policy", "QNetwork"]
