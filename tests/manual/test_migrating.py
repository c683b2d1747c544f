"""Each row of docs/migrating.md holds, in rlkit and in the real Stable-Baselines3."""

import inspect
import re

import gymnasium
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.torch_layers import FlattenExtractor

import rlkit
from rlkit.evaluation import Comparison, Performance
from tests.manual.blocks import ROOT

PAGE = (ROOT / "docs" / "migrating.md").read_text("utf-8")
ENVS = {"PPO": "Pendulum-v1", "DQN": "CartPole-v1", "SAC": "Pendulum-v1", "TD3": "Pendulum-v1"}
NAMES = {"np": np, "torch": torch, "rlkit": rlkit}
NAMES |= {"FlattenExtractor": FlattenExtractor, "NormalActionNoise": NormalActionNoise}


def rows(heading):
    section = PAGE.partition(f"### {heading}\n")[2].partition("\n#")[0]
    table = re.findall(r"^\|(.*)\|$", section, re.MULTILINE)[2:]
    assert table, heading
    return [[cell.strip(" `") for cell in row.split("|")] for row in table]


def train_rlkit(name, text):
    """With the options in `text`, until it has made an update."""
    kind = getattr(rlkit.agent, name)
    brief = {"num_steps": 8} if name == "PPO" else {"learning_starts": 8, "batch_size": 8}
    with kind(ENVS[name], **brief | eval(f"dict({text})", NAMES)) as agent:
        agent.train(64 * agent.num_envs, callbacks=[lambda agent: not agent.updates])
        agent.train(0 if agent.updates else 8)
        assert agent.updates


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_call_gives_what_its_counterpart_does():
    env = Monitor(gymnasium.make("CartPole-v1"))
    obs, _ = env.reset(seed=0)
    names = NAMES | {"env": env, "obs": obs, "PPO": sb3.PPO, "evaluate_policy": evaluate_policy}
    names["model"] = model = sb3.PPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=1, seed=0)
    names["agent"] = rlkit.agent.PPO("CartPole-v1")
    gave = {ours: (eval(theirs, names), eval(ours, names)) for theirs, ours, _ in rows("Calls")}
    assert gave["agent.steps"] == (model.num_timesteps,) * 2
    assert all(env.action_space.contains(action) for action in gave["agent.act(obs)"])
    assert gave['rlkit.load("saved")'][1].steps == model.num_timesteps


@pytest.mark.parametrize(("name", "theirs", "ours"), rows("Options"))
def test_both_libraries_take_their_side_of_an_option(name, theirs, ours):
    getattr(sb3, name)("MlpPolicy", ENVS[name], **eval(f"dict({theirs})", NAMES))
    train_rlkit(name, ours)


@pytest.mark.parametrize(
    ("name", "_", "ours"), rows("Wrappers, callbacks and sb3-contrib") + rows("RLLTE's options")
)
def test_an_agent_trains_with_each_replacement(name, _, ours):
    train_rlkit(name, ours)


def test_the_names_that_are_said_to_be_kept_are_in_both():
    kept = set(re.findall(r"`(\w+)`", PAGE.partition("keep their names:")[2].partition(". ")[0]))
    theirs = {name for kind in (sb3.PPO, sb3.SAC) for name in inspect.signature(kind).parameters}
    ours = set(inspect.signature(rlkit.agent.Agent).parameters)
    for kind in (rlkit.agent.PPO, rlkit.agent.SAC):
        ours |= {name for name in theirs if hasattr(kind.Options(), name)}
    assert "gamma" in kept
    assert kept <= theirs & ours


@pytest.mark.parametrize(("name", "theirs", "old", "ours", "new"), rows("Defaults that differ"))
def test_the_listed_defaults_are_the_real_ones(name, theirs, old, ours, new):
    assert inspect.signature(getattr(sb3, name)).parameters[theirs].default == float(old)
    assert getattr(getattr(rlkit.agent, name).Options(), ours) == float(new)


@pytest.mark.parametrize(("_", "ours"), rows("RLLTE's statistics"))
def test_each_statistic_comes_with_its_interval(_, ours):
    scores, others = np.random.default_rng(0).random((2, 5, 3))
    names = {"Performance": Performance, "Comparison": Comparison}
    for estimate in eval(f"[{ours}]", names | {"scores": scores, "others": others}):
        assert np.all(estimate.low < estimate.high)
