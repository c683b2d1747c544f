"""Envs of other packages, which a suite with the package's name adapts."""

import gymnasium as gym
import pytest

from rlkit.common.errors import ConfigError
from rlkit.env import EnvSource
from rlkit.plugin import registry


class Foreign:
    __module__ = "elsewhere.envs"

    def step(self):
        raise AssertionError


class Mine(Foreign):
    task = "Pendulum-v1"


@pytest.fixture
def register(monkeypatch):
    registry.names("env")
    monkeypatch.setattr(registry, "_entries", list(registry._entries))
    return lambda create: registry.add("env", "elsewhere", create)


@pytest.mark.parametrize("given", [Mine, Mine()], ids=["function", "object"])
def test_a_suite_adapts_envs_that_derive_from_its_package(register, given):
    register(lambda foreign_env: gym.make(foreign_env.task))
    assert EnvSource(given).action_space == gym.make(Mine.task).action_space


def test_a_suite_that_takes_no_foreign_env_is_not_asked(register):
    register(lambda: gym.make(Mine.task))
    with pytest.raises(ConfigError, match="does not have Gymnasium's API"):
        EnvSource(Mine)
