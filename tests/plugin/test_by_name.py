"""Each kind that a plugin adds works wherever a name is taken."""

import json
import shutil

import numpy as np
import pytest

import rlkit
from rlkit.agent import PPO
from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.env import make_env

HOOK = """
    import rlkit

    @rlkit.hookimpl
    def rlkit_register(registry):
        for kind, name, target in [
            ("agent", "brisk", "parts:Brisk"),
            ("encoder", "wide", "parts:Wide"),
            ("backbone", "parrot", "parts:Parrot"),
            ("logger", "tally", "parts:Tally"),
            ("env", "poles", "parts:poles"),
            ("env", "car", "parts:car"),
            ("exporter", "txt", "parts:Text"),
        ]:
            registry.add(kind, name, f"{__name__}.{target}")
        for name in ("brisk", "ppo", "small"):
            registry.add("recipe", name, f"{__name__}:{name}.toml")
"""
PARTS = """
    import gymnasium as gym
    from rlkit.agent import PPO
    from rlkit.run import Logger
    from rlkit.xploit.backbone import Backbone
    from rlkit.xploit.encoder import MlpEncoder

    class Brisk(PPO):
        pass

    class Wide(MlpEncoder):
        pass

    class Parrot(Backbone):
        def complete(self, chats, **how):
            return ["Action: turn left" for _ in chats]

    class Tally(Logger):
        def __init__(self, start: int = 0):
            self.rows = start

        def on_transitions(self, agent, transitions):
            self.rows += len(transitions)

        def metrics(self):
            return {"rows": self.rows}

        def state_dict(self):
            return {"rows": self.rows}

        def load_state_dict(self, state):
            self.rows = state["rows"]

    def poles(env_id="poles/short"):
        return gym.make("CartPole-v1", max_episode_steps={"short": 3, "long": 5}[env_id[6:]])

    def car():
        return gym.make("MountainCar-v0")

    class Text:
        def write(self, trained, path):
            path.write_text(__name__)
"""
FILES = {
    "parts_py": PARTS,
    "brisk_toml": '["CartPole-*"]\nsteps = 16\nnum_steps = 2\nencoder = "wide"',
    "ppo_toml": '["poles/*"]\nsteps = 24\n["CartPole-v1"]\nsteps = 1',
    "small_toml": '["CartPole-v1"]\nagent = "ppo"\nsteps = 8\nhidden = [4]',
}


@pytest.fixture(autouse=True)
def kit(install):
    install("my-kit", HOOK, **FILES)


def test_a_run_of_nothing_but_plugins_trains_resumes_and_exports(cli, tmp_path):
    (tmp_path / "c.toml").write_text('encoder = "wide"\n[logger]\nname = "Tally"\nstart = 100')
    assert cli("train brisk poles/long --steps 16 --config c.toml --out run").status == 0
    assert cli("resume run --steps 8").status == 0
    assert rlkit.run.read_metrics("run")[-1]["rows"] == 100 + 16 + 8
    assert json.loads(cli("eval run --json").out)["lengths"] == [5] * 10
    assert cli("export run policy.txt").status == 0
    assert (tmp_path / "policy.txt").read_text() == "my_kit.parts"


def test_a_backbone_plays_by_name(cli):
    line = "eval react text/MiniGrid-Empty-5x5-v0 --set backbone=parrot --episodes 1 --json"
    assert json.loads(cli(line, "--set", "env_kwargs.max_steps=2").out)["lengths"] == [2]


def test_a_plugins_recipes_apply_unasked_only_to_its_own_agents_and_envs(cli):
    assert rlkit.hub.recipe("brisk", "CartPole-v1").steps == 16
    assert rlkit.hub.recipe("ppo", "my-kit:poles/short").steps == 24
    assert rlkit.hub.recipe("ppo", "CartPole-v1").plugin == "rlkit"
    status, out, err = cli("train ppo CartPole-v1 --set recipe=small --out run")
    assert (status, out[:15]) == (0, "Trained 8 steps")
    assert "my-kit's recipe" in err
    assert rlkit.load("run").options.hidden == (4,)
    assert "is not for dqn" in cli("train dqn CartPole-v1 --set recipe=small").err


@pytest.mark.parametrize("text", ["[", "steps = 1", '["a"]\nlr = 1', '["a"]\nsteps = "x"'])
def test_a_broken_recipe_is_named_and_the_others_work(install, text):
    (install.site / "my_kit" / "small.toml").write_text(text)
    with pytest.warns(RlkitWarning, match="The recipe 'small' of my-kit cannot be read"):
        assert {"rlkit", "my-kit"} == {recipe.plugin for recipe in rlkit.hub.recipes()}


def test_an_env_without_tasks_refuses_one():
    with pytest.raises(ConfigError, match="car has no tasks"):
        PPO("car/fast")


@pytest.mark.parametrize("env", [lambda: "poles/long", lambda: make_env("poles/long")])
def test_a_checkpoint_keeps_to_its_plugin_once_another_has_the_same_names(install, tmp_path, env):
    agent = rlkit.registry.get("agent", "brisk")(env(), encoder="wide")
    agent.save(tmp_path / "saved")
    install("a-rival", HOOK, **FILES | {"parts_py": PARTS.replace('"long": 5', '"long": 1')})
    loaded = rlkit.load(tmp_path / "saved")
    assert type(loaded.encoder).__module__ == type(loaded).__module__ == "my_kit.parts"
    np.testing.assert_array_equal(loaded.eval(2).lengths, [5, 5])
    with pytest.raises(ConfigError, match="'a-rival:txt' or 'my-kit:txt'"):
        loaded.export(tmp_path / "p.txt")
    loaded.export(tmp_path / "p.txt", exporter="a-rival:txt")
    assert (tmp_path / "p.txt").read_text() == "a_rival.parts"
    assert type(rlkit.hub.recipe("my-kit:brisk", "CartPole-v1").build().encoder) is type(
        loaded.encoder
    )


def test_a_qualified_env_is_no_module_to_import(install, cli):
    install("a-rival", HOOK, **FILES)
    assert "'a-rival:poles' or 'my-kit:poles'" in cli("train ppo poles/long").err
    status, out, _ = cli("train ppo my-kit:poles/long --out run")
    assert (status, "--env" in out) == (0, False)
    assert cli("resume run --steps 8").status == 0


@pytest.mark.parametrize(
    "arguments",
    [{"agent": "brisk"}, {"encoder": "wide"}, {"env": "poles/long"}, {"logger": "tally"}],
    ids=str,
)
def test_a_checkpoint_names_the_package_that_it_lacks(install, tmp_path, arguments):
    arguments = {"env": "CartPole-v1", **arguments}
    rlkit.registry.get("agent", arguments.pop("agent", "ppo"))(**arguments).save(tmp_path / "saved")
    install("a-rival", HOOK, **FILES)  # which has the same names, and must not stand in
    install.only("a-rival")
    with pytest.raises(ConfigError, match="package my-kit, which RLKIT_PLUGINS leaves out"):
        rlkit.load(tmp_path / "saved").train(8)
    shutil.rmtree(install.site / "my_kit-1.0.dist-info")
    install.only("a-rival")
    with pytest.raises(ConfigError, match="package my-kit, which is not installed"):
        rlkit.load(tmp_path / "saved").train(8)


def test_a_run_is_evaluated_without_its_loggers_plugin(install, cli):
    assert (
        cli("train ppo CartPole-v1 --steps 8 --no-recipe --set logger=tally --out run").status == 0
    )
    install.only("none")
    assert cli("eval run --episodes 1").status == 0
    assert "logger=None" in cli("resume run --steps 8").err
    assert cli("resume run --steps 8 --set logger=none").status == 0
    assert rlkit.load("run").logger is None
    assert cli("resume run --steps 8 --set logger=tensorboard").status == 0
    assert rlkit.load("run").logger.summary() == "TensorBoardLogger()"
    assert "only of training" in cli("eval run --set logger=tensorboard").err
