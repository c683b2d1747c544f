"""Makes, describes and copies environments. Importing this loads no torch."""

from rlkit.env.masks import MaskFromMethod
from rlkit.env.minigrid import make_minigrid_env
from rlkit.env.source import EnvSource
from rlkit.env.suite import SuiteEnvs

__all__ = ["EnvSource", "MaskFromMethod", "SuiteEnvs", "make_minigrid_env"]
