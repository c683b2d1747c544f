import json
import shlex
from pathlib import Path

import gymnasium as gym
import pytest

import rlkit
from rlkit import hub
from rlkit.agent import PPO
from rlkit.cli.opening import address_of
from rlkit.common.bundled import bundled
from tests.hub.support import contents


def test_the_list_has_every_recipe_set_and_model(cli):
    found, text = json.loads(cli("hub list --json").out), cli("hub list").out
    assert len(found["recipes"]) == len(hub.recipes())
    assert [row["name"] for row in found["results"]] == hub.result_sets()
    assert [row["score"] for row in found["models"]] == [m.run.score for m in hub.models()]
    starts = {line.partition(" ")[0] for line in text.splitlines()}
    assert starts >= {"ppo/ALE/*", *hub.result_sets(), *(m.address for m in hub.models())}
    assert json.loads(cli("hub list models --json").out) == {"models": found["models"]}


def test_the_command_that_is_shown_measures_the_score_that_is_shown(cli, packed):
    model = json.loads(cli("hub show --json", packed.folder).out)["model"]
    assert model["evaluation"] in cli("hub show", packed.folder).out
    played = json.loads(cli("", *shlex.split(model["evaluation"])[1:], "--json").out)
    assert played["mean_return"] == model["score"]


def test_a_pair_is_shown_with_its_recipe_model_and_runs_however_it_is_spelled(cli):
    found = json.loads(cli("hub show ppo/CartPole-v1 --json").out)
    assert found["recipe"]["settings"] == hub.recipe("ppo", "CartPole-v1").arguments
    assert [run["seed"] for run in found["results"]["recipes"]] == [1, 2, 3, 4, 5]
    text = cli("hub show ppo/CartPole-v1").out
    assert text == cli("hub show PPO CartPole-v1").out == cli("hub show hub:ppo/CartPole-v1").out
    assert all(found["model"][key] in text for key in ("command", "commit", "evaluation"))
    only_recipe = json.loads(cli("hub show ppo/ALE/Pong-v5 --json").out)
    assert (only_recipe["model"], only_recipe["results"]) == (None, {})


def test_a_hub_model_is_evaluated_and_exported_without_being_written_to(cli):
    before = contents(bundled("published"))
    assert cli("export hub:ppo/CartPole-v1 pole.onnx").status == 0
    for source in ("hub:ppo/CartPole-v1", "pole.onnx"):
        assert json.loads(cli(f"eval {source} --episodes 2 --json").out)["mean_return"] > 475
    assert contents(bundled("published")) == before


def test_training_goes_on_from_a_hub_model_in_a_new_folder(cli):
    outcome = cli("train ppo CartPole-v1 --from hub:ppo/CartPole-v1 --steps 8 --out next")
    assert outcome.status == 0, outcome.err
    assert rlkit.load("next").eval(2).mean_return > 475


@pytest.mark.parametrize("name", ["hub:ppo/CartPole-v1", "hf://me/m@v1/sub", None])
def test_resume_refuses_a_model_and_offers_from(cli, packed, name):
    outcome = cli("resume --steps 8", name or packed.folder)
    assert outcome.status == 2
    assert f"--from {name or packed.folder}" in outcome.err


def test_a_folder_beats_an_address_of_the_same_name(cli):
    assert address_of(Path("hf://me/policy.onnx")) == "hf://me/policy.onnx"
    Path("hub:mine").mkdir()
    assert address_of(Path("hub:mine")) is None


def test_pack_takes_the_episodes_and_the_origin(cli, run):
    line = "--episodes 3 --seed 2 --stochastic --commit abc --address hf://me/m --json"
    found = json.loads(cli("hub pack", run, "out", *line.split()).out)
    assert found["score"] == rlkit.load(run).eval(3, seed=2, deterministic=False).mean_return
    assert found["evaluation"] == "rlkit eval hf://me/m --episodes 3 --seed 2 --stochastic"
    assert "at commit `abc`" in Path("out/README.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("hub list model", "Did you mean 'models'"),
        ("hub show recipe", "Did you mean 'recipes'"),
        ("hub show ppo", "not AGENT/ENV"),
        ("hub show poo CartPole-v1", "Did you mean 'ppo/CartPole-v1'"),
        ("hub show ppo/CartPole-v0", "Did you mean 'CartPole-v1'"),
        ("hub pack nowhere out", "does not exist"),
        ("hub pack nowhere out --episodes 0", "--episodes"),
        ("hub pack nowhere out --set logger=none", "packed as it was saved"),
        ("eval hub:ppo/Nothing-v0", "has no model"),
        ("eval hub:ppo CartPole-v1", "takes no ENV"),
        ("eval hf://alone", "'hf://alone' does not name a repository"),
        ("export hub:ppo out.onnx", "lacks its env"),
    ],
)
def test_a_mistake_is_a_short_message(cli, line, words):
    outcome = cli(line)
    assert (outcome.status, outcome.out) == (2, "")
    assert words in outcome.err
    assert not contents(Path.cwd())


class Team(gym.Wrapper):
    """Three steps, each of which pays 1, of which a quarter is the scout's."""

    def __init__(self, render_mode=None):
        super().__init__(gym.make("CartPole-v1", max_episode_steps=3))

    def step(self, action):
        return *self.env.step(action)[:4], {"agent_returns": {"scout": 0.75, "carrier": 2.25}}


def test_eval_reports_each_agents_returns_where_there_are_several(cli, monkeypatch, run):
    monkeypatch.setitem(gym.registry, "Team-v0", gym.envs.registration.EnvSpec("Team-v0", Team))
    PPO("Team-v0").save("team")
    found = json.loads(cli("eval team --episodes 2 --json").out)
    assert found["agent_returns"] == {"scout": [0.75] * 2, "carrier": [2.25] * 2}
    assert "\n  scout:      0.75 ± 0.00 (from 0.75 to 0.75)\n" in cli("eval team").out
    assert "agent_returns" not in json.loads(cli("eval --episodes 1 --json", run).out)
