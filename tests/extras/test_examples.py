"""The manual's programs in RLLTE's style, with options that make a few steps enough to learn."""

import runpy
import sys
from functools import partial, partialmethod
from pathlib import Path

import pytest

import rlkit.env
from rlkit.agent import PPO, DrQv2

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name, steps, kind, **options):
        with monkeypatch.context() as patch:
            patch.setattr(kind, "__init__", partialmethod(kind.__init__, **options))
            patch.setattr(sys, "argv", [name, str(steps)])
            return runpy.run_path(str(EXAMPLES / name), run_name="__main__")["agent"]

    return run


def test_drqv2_learns_from_pixels_with_one_encoder_and_then_another(example, capsys, monkeypatch):
    brief = partial(rlkit.env.make_dmc_env, task_kwargs={"time_limit": 0.1})
    monkeypatch.setattr(rlkit.env, "make_dmc_env", brief)
    agent = example("dmc_pixels.py", 10, DrQv2, learning_starts=6, batch_size=4)
    encoders = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert encoders == ["TassaCnnEncoder", "MnihCnnEncoder"]
    assert agent.steps == 20
    assert agent.updates > 10 // agent.options.train_every  # more than the second half can give


def test_ppo_pretrains_on_atari_with_re3_and_prints_how_to_fine_tune(example, capfd, cli):
    agent = example("atari_pretraining.py", 128, PPO, num_steps=8, batch_size=64, num_epochs=1)
    assert (type(agent.reward).__name__, agent.updates) == ("RE3", 2)
    command = capfd.readouterr().out.partition("with: rlkit ")[2]
    outcome = cli(command, "--steps", 8)
    assert outcome.status == 0, outcome.err
