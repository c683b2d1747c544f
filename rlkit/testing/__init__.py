"""Checks that a module, an agent or a plugin does what rlkit expects of it."""

from rlkit.testing.public import private_uses
from rlkit.testing.random_env import RandomEnv
from rlkit.testing.report import ContractError, Report
from rlkit.testing.suite import check, check_plugin, clauses

__all__ = [
    "ContractError",
    "RandomEnv",
    "Report",
    "check",
    "check_plugin",
    "clauses",
    "private_uses",
]
