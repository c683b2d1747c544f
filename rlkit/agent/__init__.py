"""Agents: one training loop, and one short file for each algorithm."""

from rlkit.agent.base import Agent
from rlkit.agent.dqn import DQN
from rlkit.agent.echorl import EchoRL
from rlkit.agent.loading import load
from rlkit.agent.off_policy import OffPolicyAgent, OffPolicyOptions
from rlkit.agent.on_policy import OFF_POLICY, Minibatch, OnPolicyAgent, OnPolicyOptions
from rlkit.agent.ppo import PPO
from rlkit.agent.sac import SAC
from rlkit.agent.target import Target

__all__ = [
    "DQN",
    "OFF_POLICY",
    "PPO",
    "SAC",
    "Agent",
    "EchoRL",
    "Minibatch",
    "OffPolicyAgent",
    "OffPolicyOptions",
    "OnPolicyAgent",
    "OnPolicyOptions",
    "Target",
    "load",
]
