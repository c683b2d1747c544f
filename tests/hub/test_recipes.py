"""Recipes for the heavy suites are built in tests/extras."""

import subprocess
import sys

import pytest

from rlkit import Linear, hub
from rlkit.common.errors import ConfigError
from rlkit.common.slots import SLOTS
from rlkit.hub.cookbook import find_recipe

LIGHT = [r for r in hub.recipes() if "/" not in r.env and not r.env.startswith("Hopper")]


@pytest.mark.filterwarnings("error::rlkit.RlkitWarning")
@pytest.mark.parametrize("recipe", LIGHT, ids=lambda r: f"{r.agent}-{r.env}")
def test_a_recipe_builds_its_agent(recipe):
    with recipe.build(seed=3) as agent:
        assert (
            agent.train(1)["steps"]
            == agent.num_envs
            == recipe.arguments.get("num_envs", agent.default_num_envs)
        )
        assert agent.seed == 3


def test_every_recipe_names_its_modules_so_that_another_can_replace_them():
    tables = [r.arguments[slot] for r in hub.recipes() for slot in SLOTS if slot in r.arguments]
    assert tables
    assert [t for t in tables if isinstance(t, dict) and "name" not in t] == []


def test_a_tasks_own_recipe_beats_its_suites():
    assert hub.recipe("DrQv2", "dmc/walker_walk").arguments["n_step"] == 1
    assert hub.recipe("drqv2", "dmc/humanoid_run").arguments["policy"]["bottleneck"] == 100
    other = hub.recipe("drqv2", "dmc/cheetah_run")
    assert (other.env, set(other.arguments)) == ("dmc/cheetah_run", {"distribution"})
    assert "not trained to the end" in str(other)


def test_another_budget_stretches_only_the_schedules_that_ended_with_the_old():
    options = hub.recipe("dqn", "Acrobot-v1").lasting(7).build().options
    assert (options.lr.steps, options.epsilon) == (7, Linear(1, 0.05, steps=12_000))


def test_changing_a_recipe_does_not_change_the_hub():
    hub.recipe("ppo", "CartPole-v1").arguments.clear()
    assert hub.recipe("ppo", "CartPole-v1").arguments


def test_a_missing_recipe_names_the_nearest():
    assert find_recipe("ppo", "CartPole-v0") is None
    with pytest.raises(ConfigError, match=r"no recipe for ppo on 'CartPole-v0'.*'CartPole-v1'"):
        hub.recipe("ppo", "CartPole-v0")


def test_listing_imports_no_torch():
    code = "import sys, rlkit; assert rlkit.hub.recipes() and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
