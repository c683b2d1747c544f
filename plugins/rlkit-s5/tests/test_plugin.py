import subprocess
import sys

import pytest
import rlkit_s5
from rlkit_s5 import Recall, S5Planner

import rlkit
from rlkit.agent import SAC
from rlkit.testing import check, check_plugin, private_uses


def test_it_uses_only_public_names():
    assert private_uses(rlkit_s5) == []


def test_registering_imports_no_torch():
    code = (
        "import sys, rlkit; print('s5' in rlkit.registry.names('planner'), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True False\n"


def test_all_that_it_registers_keeps_its_contract():
    over_several_episodes = {"steps": 400}
    how = {"s5": {"options": {"layers": 2, "blocks": 2}}, "recall": over_several_episodes}
    reports = check_plugin("rlkit-s5", how)
    assert {"kernel", "unroll", "resumes", "export"} <= set(reports[0].passed)


def test_an_off_policy_agent_resumes_exactly_with_it():
    assert check("planner", "s5", agent="dqn", only="resumes").passed == ["resumes"]


def test_sac_trains_every_weight():
    agent = SAC("Pendulum-v1", planner=S5Planner(span=4), learning_starts=16, batch_size=8)
    before = [weight.clone() for weight in agent.planner.parameters()]
    agent.train(24)
    assert not any(a.equal(b) for a, b in zip(before, agent.planner.parameters(), strict=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"modes": 6, "blocks": 4}, "equal size"), ({"dt_min": 1}, "dt_max"), ({"layers": 0}, "1")],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(rlkit.RlkitError, match=message):
        S5Planner(**options)


@pytest.fixture(scope="module")
def trained():
    recipe = rlkit.hub.recipe("ppo", "recall")
    with recipe.build(seed=1) as agent:
        agent.train(recipe.steps)
        yield agent


def test_the_recipe_solves_recall_and_so_does_its_exported_file(trained, tmp_path):
    assert trained.eval(40).success_rate == 1
    policy, env = rlkit.deploy.load(trained.export(tmp_path / "policy.onnx")), Recall()
    for seed in range(20):
        obs, info = env.reset(seed=seed)
        for step in range(env.delay + 1):
            action = policy.act(obs, first=step == 0, mask=info["action_mask"])
            obs, reward, _, _, info = env.step(action)
        assert reward == 1


def test_tensorrt_builds_an_engine(trained, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    exported = trained.export(tmp_path / "policy.engine", runtime="tensorrt_rtx")
    assert exported.verification.equal_share == 1
    assert exported.path.stat().st_size > 0
