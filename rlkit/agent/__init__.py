"""Agents: one training loop, and one short file for each algorithm."""

from rlkit.agent.a2c import A2C
from rlkit.agent.advantages import Targets
from rlkit.agent.base import Agent
from rlkit.agent.daac import DAAC
from rlkit.agent.ddpg import DDPG
from rlkit.agent.dqn import DQN
from rlkit.agent.drac import DrAC
from rlkit.agent.drdaac import DrDAAC
from rlkit.agent.drqv2 import DrQv2
from rlkit.agent.echorl import EchoRL
from rlkit.agent.grpo import GRPO
from rlkit.agent.impala import IMPALA
from rlkit.agent.loading import load
from rlkit.agent.minibatch import Minibatch
from rlkit.agent.off_policy import OffPolicyAgent, OffPolicyOptions
from rlkit.agent.on_policy import OnPolicyAgent, OnPolicyOptions
from rlkit.agent.on_policy_slots import OFF_POLICY
from rlkit.agent.options import AgentOptions
from rlkit.agent.ppg import PPG
from rlkit.agent.ppo import PPO, PPOOptions
from rlkit.agent.reward_scale import RewardScale
from rlkit.agent.sac import SAC
from rlkit.agent.sac_discrete import SACDiscrete
from rlkit.agent.slot import Slot
from rlkit.agent.speaking import SPEAKING
from rlkit.agent.target import Target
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
