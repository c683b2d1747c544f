"""Makes, describes and copies environments. Importing this loads no torch."""

from rlkit.env.any_id import make_env
from rlkit.env.atari import make_atari_env
from rlkit.env.bullet import make_bullet_env
from rlkit.env.dmc import make_dmc_env
from rlkit.env.envpool import make_envpool_env
from rlkit.env.masks import MaskFromMethod
from rlkit.env.minigrid import MiniGridAdapter, make_minigrid_env
from rlkit.env.procgen import make_procgen_env
from rlkit.env.robosuite import make_robosuite_env
from rlkit.env.source import EnvSource
from rlkit.env.suite import SuiteEnvs

__all__ = [
    "EnvSource",
    "MaskFromMethod",
    "MiniGridAdapter",
    "SuiteEnvs",
    "make_atari_env",
    "make_bullet_env",
    "make_dmc_env",
    "make_env",
    "make_envpool_env",
    "make_minigrid_env",
    "make_procgen_env",
    "make_robosuite_env",
]
