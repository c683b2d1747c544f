"""The recipes with the papers' settings build and step on their real suites."""

import pytest

from rlkit import hub
from tests.extras.support import strictly

TASKS = {"ALE/*": "ALE/Pong-v5", "procgen/*": "procgen/bigfish", "dmc/*": "dmc/cheetah_run"}
TASKS["dmc/humanoid_*"] = "dmc/humanoid_stand"
SUITES = ("ALE/", "procgen/", "dmc/")
HEAVY = [r for r in hub.recipes() if r.env.startswith((*SUITES, "Hopper"))]


@pytest.mark.parametrize("listed", HEAVY, ids=lambda r: f"{r.agent}-{r.env}")
def test_a_recipe_builds_and_steps(listed):
    recipe = hub.recipe(listed.agent, TASKS.get(listed.env, listed.env))
    assert recipe.arguments == listed.arguments
    with strictly(), recipe.build() as agent:
        assert agent.train(1)["steps"] == agent.num_envs


def test_one_command_starts_a_papers_run_and_says_that_it_is_untried(cli):
    outcome = cli("train ppg procgen/coinrun --steps 64 --out run")
    assert outcome.status == 0, outcome.err
    assert "not trained to the end" in outcome.err
    assert "EspeholtResidualEncoder" in outcome.err
