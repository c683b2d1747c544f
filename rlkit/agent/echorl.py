"""EchoRL (Liu, Yu and Wu 2025). docs/echorl.md has the method."""

from dataclasses import replace

from rlkit.agent.ppo import PPO
from rlkit.xploit.planner import LatentPlanner
from rlkit.xploit.scheduler import BandwidthAwareScheduler
from rlkit.xploit.storage import HotColdReplay


class EchoRL(PPO):
    """PPO with a latent planner, hot/cold replay and a bandwidth-aware scheduler."""

    slots = PPO.slots | {
        "planner": replace(PPO.slots["planner"], default=lambda _: LatentPlanner()),
        "storage": replace(PPO.slots["storage"], default=lambda _: HotColdReplay()),
        "scheduler": replace(PPO.slots["scheduler"], default=lambda _: BandwidthAwareScheduler()),
    }
