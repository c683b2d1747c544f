"""Agents: one training loop, and one short file for each algorithm."""

from rlkit.agent.a2c import A2C
from rlkit.agent.core.base import Agent
from rlkit.agent.core.loading import load
from rlkit.agent.core.options import AgentOptions
from rlkit.agent.core.slot import Slot
from rlkit.agent.core.speaking import SPEAKING
from rlkit.agent.daac import DAAC
from rlkit.agent.ddpg import DDPG
from rlkit.agent.dqn import DQN
from rlkit.agent.drac import DrAC
from rlkit.agent.drdaac import DrDAAC
from rlkit.agent.drqv2 import DrQv2
from rlkit.agent.echorl import EchoRL
from rlkit.agent.grpo import GRPO
from rlkit.agent.impala import IMPALA
from rlkit.agent.off_policy import OffPolicyAgent, OffPolicyOptions
from rlkit.agent.on_policy import OnPolicyAgent, OnPolicyOptions
from rlkit.agent.parts.advantages import Targets
from rlkit.agent.parts.minibatch import Minibatch
from rlkit.agent.parts.on_policy_slots import OFF_POLICY
from rlkit.agent.parts.reward_scale import RewardScale
from rlkit.agent.parts.target import Target
from rlkit.agent.ppg import PPG
from rlkit.agent.ppo import PPO, PPOOptions
from rlkit.agent.sac import SAC
from rlkit.agent.sac_discrete import SACDiscrete
from rlkit.agent.td3 import TD3, TD3Options

__all__ = [
    "A2C",
    "DAAC",
    "DDPG",
    "DQN",
    "GRPO",
    "IMPALA",
    "OFF_POLICY",
    "PPG",
    "PPO",
    "SAC",
    "SPEAKING",
    "TD3",
    "Agent",
    "AgentOptions",
    "DrAC",
    "DrDAAC",
    "DrQv2",
    "EchoRL",
    "Minibatch",
    "OffPolicyAgent",
    "OffPolicyOptions",
    "OnPolicyAgent",
    "OnPolicyOptions",
    "PPOOptions",
    "RewardScale",
    "SACDiscrete",
    "Slot",
    "TD3Options",
    "Target",
    "Targets",
    "load",
]
