import json
import subprocess
import sys

import numpy as np
import pytest
from games import SPREAD, Masked, Mixed, same, small, vector
from rlkit_multiagent import IPPO, MAPPO

import rlkit.cli
from rlkit import deploy
from rlkit.common.errors import ConfigError


def test_a_file_has_one_agents_spaces_and_its_normaliser(tmp_path):
    agent = small(MAPPO, Mixed, normalize_obs=True, lr=0.02)
    agent.train(64)
    written = agent.export(tmp_path / "driver.onnx", agent="driver")
    assert written.verification.real
    policy = deploy.load(written)
    assert policy.observation_space == Mixed().observation_space("driver")
    obs = {"cue": np.stack([vector(50, 7), vector(51, 7)]), "gear": np.ones(2, int)}
    expected = agent.act({"driver": obs})["driver"]
    assert abs(expected[0] - expected[1]) > 0.01
    np.testing.assert_allclose(policy.act(obs), expected, atol=1e-5)
    with pytest.raises(ConfigError, match="acts only for driver"):
        policy.eval(1)


def test_a_masked_file_that_samples_plays_in_its_agents_place(tmp_path):
    agent = small(IPPO, Masked, policies="separate")
    agent.train(24)  # four episodes in each env, and the first env is recorded
    written = agent.export(tmp_path / "1.onnx", agent="agent_1", deterministic=False, episodes=8)
    assert written.verification.observations == 4 * Masked().leaves("agent_1")
    assert written.verification.return_change == 0
    masks = np.eye(3, dtype=np.int8)
    assert deploy.load(written).act(np.zeros((3, 1)), mask=masks).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("options", "words"), [({}, "agents are speaker, driver"), ({"agent": "x"}, "no agent 'x'")]
)
def test_export_asks_whose_policy_to_write(options, words, tmp_path):
    with pytest.raises(ConfigError, match=words):
        small(IPPO, Mixed).export(tmp_path / "team.onnx", **options)
    assert not list(tmp_path.iterdir())


def python(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_simple_spread_trains_resumes_and_exports_from_the_command_line(tmp_path, capsys):
    def command(*arguments):
        with pytest.raises(SystemExit) as ended:
            rlkit.cli.main(list(map(str, arguments)))
        assert not ended.value.code

    quick = ["--set", "num_envs=2", "--set", "num_steps=10", "--set", "batch_size=10"]
    train = ["train", "mappo", SPREAD, *quick, "--set", "lr=0.002"]
    command(*train, "--steps", 62, "--out", run := tmp_path / "run")
    assert "rlkit-multiagent's recipe" in capsys.readouterr().err
    command(*train, "--steps", 124, "--out", tmp_path / "whole")
    python("-m", "rlkit", "resume", run, "--steps", 62)
    agent = rlkit.load(run)
    assert same(agent, rlkit.load(tmp_path / "whole"))

    command("export", run, file := tmp_path / "agent_2.onnx", "--set", "agent=agent_2")
    obs = np.random.default_rng(0).normal(scale=3, size=(50, 18)).astype(np.float32)
    script = (
        "import sys; sys.modules.update(torch=None, rlkit_multiagent=None, pettingzoo=None);"
        f"import rlkit.deploy; print(rlkit.deploy.load(sys.argv[1]).act({obs.tolist()}).tolist())"
    )
    actions = json.loads(python("-c", script, file).stdout)
    assert actions == agent.act({"agent_2": obs})["agent_2"].tolist()
    assert len(set(actions)) > 1
