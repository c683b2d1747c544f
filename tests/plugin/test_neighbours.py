"""What a plugin adds, or gets wrong, leaves rlkit's own and other plugins' working."""

import json

import pytest

import rlkit
from rlkit.agent import PPO
from rlkit.common.errors import ConfigError
from rlkit.env import make_env
from rlkit.env.makers import registered
from rlkit.plugin.builtin import TEXT_TASKS

PARTS = """
    import gymnasium as gym
    from rlkit.xploit.encoder import MlpEncoder
    from rlkit.xploit.storage import Replay

    class Wide(MlpEncoder):
        pass

    class Outer:
        class Inner(MlpEncoder):
            pass

    class Vast(Replay):
        def __init__(self, capacity: str = "vast"):
            pass

    class Text:
        def __init__(self, word: str = "hello"):
            self.word = word

        def write(self, trained, path):
            path.write_text(self.word)

    def car(limit: int = len(__name__.partition(".")[0])):
        return gym.make("MountainCar-v0", max_episode_steps=limit)
"""


@pytest.fixture
def add(install):
    """Installs a package that adds each "kind name target". A target may start at the package."""

    def add(package, *lines, top="", **files):
        rows = [line.replace("~", package).split() for line in lines]
        hook = f"def rlkit_register(registry):\n    for row in {rows}: registry.add(*row)"
        install(package, f"import rlkit\n{top}\n@rlkit.hookimpl\n{hook}", parts_py=PARTS, **files)

    return add


def test_another_name_for_a_builtin_does_not_make_checkpoints_need_the_plugin(
    add, install, tmp_path
):
    add("kit", "encoder dense rlkit.xploit.encoder:MlpEncoder", "agent mine rlkit.agent:PPO")
    PPO("CartPole-v1", encoder="mlp").save(tmp_path / "saved")
    install.only("none")
    assert type(rlkit.load(tmp_path / "saved")) is PPO


def test_a_lazy_attribute_that_cannot_be_imported_does_not_stop_a_save(add, tmp_path):
    lazy = "def __getattr__(name):\n    raise (ImportError if name == 'A' else AttributeError)"
    add("kit", "encoder heavy ~:A", "encoder wide ~.parts:Wide", top=lazy)
    PPO("CartPole-v1", encoder="wide").save(tmp_path / "saved")
    assert type(rlkit.load(tmp_path / "saved").encoder).__name__ == "Wide"


def test_a_nested_class_is_saved_by_its_name(add, tmp_path):
    add("kit", "encoder inner ~.parts:Outer.Inner")
    PPO("CartPole-v1", encoder="inner").save(tmp_path / "saved")
    assert type(rlkit.load(tmp_path / "saved").encoder).__name__ == "Inner"


def test_a_plugins_annotations_do_not_change_how_a_builtins_option_is_read(add, cli):
    add("kit", "storage vast ~.parts:Vast")
    assert cli("train dqn CartPole-v1 --steps 8 --set storage.capacity=5000 --out run").status == 0
    assert rlkit.load("run").storage.config["capacity"] == 5000


def test_qualifying_a_modules_name_keeps_its_options(add, cli, tmp_path):
    add("kit", "encoder wide ~.parts:Wide")
    (tmp_path / "c.toml").write_text('steps = 8\n[encoder]\nname = "wide"\nhidden = [5]')
    cli("train ppo CartPole-v1 --config c.toml --set encoder=kit:wide --out run")
    assert tuple(rlkit.load("run").encoder.config["hidden"]) == (5,)


def test_a_recipe_keeps_to_its_plugin_for_modules_within_modules(add):
    text = """[car]
    steps = 8
    reward = {name = "mixture", members = [{name = "rnd", encoder = "wide"}]}
    """
    add(
        "kit",
        "encoder wide ~.parts:Wide",
        "env car ~.parts:car",
        "recipe ppo ~:r.toml",
        r_toml=text,
    )
    add("rival", "encoder wide ~.parts:Wide", "reward rnd rlkit.xplore.reward:ICM")
    members = rlkit.hub.recipe("ppo", "car").arguments["reward"]["members"]
    assert members == [{"name": "rlkit:rnd", "encoder": "kit:wide"}]


def test_rlkits_makers_and_their_checkpoints_keep_to_its_suites(add, install, tmp_path):
    PPO(make_env("MountainCar-v0", max_episode_steps=2)).save(tmp_path / "before")
    add("kit", "env gymnasium ~.parts:car", "env ale ~.parts:car")
    assert registered("ALE/Pong-v5") is None
    assert make_env("CartPole-v1")().spec.id == "CartPole-v1"
    PPO(make_env("MountainCar-v0", max_episode_steps=2)).save(tmp_path / "during")
    for name in ("before", "during"):
        assert list(rlkit.load(tmp_path / name).eval(1).lengths) == [2]
    install.only("none")
    assert list(rlkit.load(tmp_path / "during").eval(1).lengths) == [2]


def test_another_plugins_env_of_the_same_name_is_played_when_asked_for(add, cli):
    add("kit", "env car ~.parts:car")
    cli("train ppo car --steps 8 --out run")
    add("rival", "env car ~.parts:car")
    for package in ("kit", "rival"):
        played = json.loads(cli(f"eval run --env {package}:car --episodes 1 --json").out)
        assert played["lengths"] == [len(package)]


@pytest.mark.parametrize("line", ["train ppo my-kit:car", "modules car"])
def test_a_name_from_a_plugin_that_is_left_out_says_so(install, cli, line):
    install("my-kit", "")
    install.only("none")
    assert "RLKIT_PLUGINS leaves out my-kit" in cli(line).err


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("agent odd ~.parts:Wide", "must be a subclass of rlkit.agent.Agent"),
        ("exporter odd ~.parts:Wide", "must be a class with the method write"),
        ("storage odd ~.parts:Wide", "base class for the storage slot"),
        ("env odd math:pi", "must be a class or a function"),
        ("recipe odd ~:r.toml", "The recipe 'odd' for car: There is no agent 'odd'"),
    ],
)
def test_the_check_fails_what_is_not_of_its_kind(add, cli, line, advice):
    add("kit", line, r_toml="[car]\nsteps = 8")
    status, out, _ = cli("plugins --check")
    assert status == 1
    assert advice in out


def test_an_exporters_options_are_checked_against_its_annotations(add, tmp_path):
    add("kit", "exporter txt ~.parts:Text")
    with pytest.raises(ConfigError, match="word must be"):
        PPO("CartPole-v1").export(tmp_path / "p.txt", word=1)


def test_the_options_of_envs_and_exporters_are_listed_as_set_takes_them(add, cli, tmp_path):
    add("kit", "env car ~.parts:car", "exporter txt ~.parts:Text")
    limit, word = (cli(f"modules {name}").out.split()[-2] for name in ("car", "txt"))
    assert cli(f"train ppo car --steps 8 --set {limit}=2 --out run").status == 0
    assert cli(f"export run p.txt --set {word}=bye").status == 0
    assert (tmp_path / "p.txt").read_text() == "bye"


def test_the_listing_has_every_text_task(cli):
    listed = cli("modules").out
    assert [task for task in TEXT_TASKS if f"text/{task}" not in listed] == []
    assert "depend on the task" in cli("modules text").out
