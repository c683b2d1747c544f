import json

import pytest

from rlkit import hub
from tests.cli.conftest import cli  # noqa: F401

GRID = "text/BabyAI-GoToLocalS5N2-v0"


@pytest.mark.parametrize("agent", [r.agent for r in hub.recipes() if r.env == "text/*"])
def test_a_recipe_for_any_text_task_builds_and_steps(agent, tiny):
    recipe = hub.recipe(agent, "text/MiniGrid-Empty-5x5-v0")
    with recipe.build(backbone=tiny(), num_envs=2) as built:
        assert built.train(2)["tokens_served"] > 0


def test_the_commands_train_resume_and_evaluate_with_a_real_model(cli):  # noqa: F811
    small = "--set num_envs=2 --set num_steps=2 --set batch_size=4 --set num_eval_episodes=1"
    trained = cli(f"train echorl {GRID} --steps 8 --out run {small} --set lr=1e-3")
    assert trained.status == 0, trained.err
    assert "SmolLM2" in trained.err
    assert "to step 12" in cli("resume run --steps 4").out
    report = json.loads(cli("eval run --episodes 2 --json").out)
    assert (report["steps"], report["invalid_actions"]) == (12, 0)
    assert 0 < report["kv_reuse"] < 1
    assert "trained on another model" in cli("resume run --set backbone.layers=2").err
    refused = cli("export run policy.onnx")
    assert (refused.status, "needs its backbone" in refused.err) == (2, True)
