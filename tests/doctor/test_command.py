import json
import sys
from pathlib import Path

import gymnasium as gym
import pytest

OWN = """
import gymnasium as gym

def make(scale=1):
    print("chatter")
    return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: reward * scale)

gym.register("Scaled-v0", make)
"""


def test_a_local_env_takes_its_kwargs_and_keeps_out_of_the_json(cli):
    Path("doctors_env.py").write_text(OWN)
    try:
        assert cli("doctor doctors_env:Scaled-v0").status == 0
        loud = cli("doctor doctors_env:Scaled-v0 --set env_kwargs.scale=1e6 --json")
    finally:
        gym.registry.pop("Scaled-v0", None)
        sys.modules.pop("doctors_env", None)
    report = json.loads(loud.out)
    assert (loud.status, report["ok"], report["format_version"]) == (1, False, 1)
    assert report["findings"][0]["settings"] == ["normalize_reward=true"]


def test_a_folder_without_runs_does_not_hide_the_env_of_its_name(cli):
    Path("Blackjack-v1").mkdir()
    assert "random steps" in cli("doctor Blackjack-v1").out


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("CartPol-v1", "Did you mean 'CartPole-v1'"),
        ("runs/missing", "Nor is there a run folder"),
        ("./missing", "There is no"),
        (".", "holds no run"),
        ("hub:ppo/CartPole-v1", "is a model, which has no metrics"),
        ("CartPole-v1 --set lr=1", "no agent is built here"),
        ("CartPole-v1 --set env_kwargs.colour=1", "colour"),
        ("--set env_kwargs.g=1", "is for an env"),
    ],
)
def test_a_mistake_gets_a_message_and_status_2(cli, line, words):
    outcome = cli(f"doctor {line}")
    assert (outcome.status, outcome.out) == (2, "")
    assert words in outcome.err
