"""Every built-in keeps the contract of its kind.

`make test-slow` runs the costly clauses on a sample. With RLKIT_MATRIX=all, all run on all.
"""

import os

import pytest
from gymnasium import spaces

import rlkit
from rlkit.hub.cookbook import read_recipes
from rlkit.testing import check, clauses
from tests.language.models import tiny_model
from tests.language.remote.double import serving
from tests.matrix.cells import ARGUMENTS, OBSERVATIONS
from tests.run.wandb_support import offline_wandb  # noqa: F401

EVERYTHING = os.environ.get("RLKIT_MATRIX") == "all"
COSTLY = {"determinism", "resumes", "evaluates", "resets"}  # each trains several agents
#: These get the costly clauses in any case.
SAMPLE = {
    "agent": {"ppo", "dqn", "sac", "echorl"},
    "encoder": {"mlp", "minigrid"},
    "planner": {"latent", "recurrent"},
    "policy": {"decoupled_actor_critic", "quantile_q_network", "chooser"},
    "distribution": {"joint", "state_dependent", "ornstein_uhlenbeck_noise"},
    "storage": {"prioritized", "hot_cold", "hindsight"},
    "augmentation": {"compose"},
    "reward": {"ngu"},
}
EXPORTED = {("encoder", "mlp")}
OPTIONS = ARGUMENTS | {"several": {"members": ["tensorboard"]}}
OPTIONS |= {"early_stopping": {"patience": 100}, "wandb": {"mode": "offline"}}
BRIEF = {"depth": 1, "branches": 2, "thought_tokens": 2}
EVALUATED = {"eval_every": 16, "num_eval_episodes": 2}
#: On the first spaces that fit, these would be refused, or do just what a plainer module does.
HOW = {
    "joint": {"action_space": spaces.Dict(move=spaces.Box(0, 1, (2,)), tool=spaces.Discrete(2))},
    "combined": {"observation_space": OBSERVATIONS["mixed"]},
    "decoupled_actor_critic": {"agent": "daac"},
    "unread": {"agent": "react"},
    "best": EVALUATED,
    "early_stopping": EVALUATED,
    "video": {"env": "CartPole-v1", "eval_every": 64, "num_eval_episodes": 1},
}
SPEAKERS = {"react", "tot", "rlhf", "rlaif"}
ENVS = {
    "gymnasium": {},
    "minigrid": {"env_id": "MiniGrid-Empty-Random-5x5-v0"},
    "text": {},
    "envpool": {},
    "bullet": {"env_id": "InvertedPendulumBulletEnv-v0"},
    "dmc": {"from_pixels": False},
    "atari": {"env_id": "Pong-v5"},
    "procgen": {},
    "robosuite": {},
}
LIGHT = {"gymnasium", "minigrid", "text"}
PACKAGES = {"atari": "ale_py", "bullet": "pybullet", "dmc": "dm_control", "procgen": "envpool"}
CHEAP_ENVS = ("CartPole-v1", "Pendulum-v1")


def names(kind):
    return [entry.name for entry in rlkit.registry.entries(kind) if entry.plugin == "rlkit"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return {"name": "local", "model": tiny_model(tmp_path_factory.mktemp("model"))}


@pytest.fixture
def on_text(tiny):
    """A checkpoint does not hold the model's cache, so a text run resumes only to rounding."""
    return {"backbone": tiny, "tolerance": 1e-3, "distribution": {"max_tokens": 3}}


def left_out(kind, name):
    if EVERYTHING:
        return []
    costly = set() if name in SAMPLE.get(kind, [name]) else COSTLY
    costly = costly - {"determinism"} if kind in ("augmentation", "reward") else costly
    costly = costly if (kind, name) in EXPORTED else costly | {"export"}
    return sorted(costly & set(clauses(kind)))


KINDS = [k for k in rlkit.registry.kinds if k not in ("backbone", "env", "exporter", "recipe")]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "name"), [(k, name) for k in KINDS for name in names(k)])
def test_a_module_or_an_agent(kind, name, request):
    how = dict(HOW.get(name, {})) if kind != "agent" else {}
    if name in SPEAKERS or getattr(rlkit.registry.get(kind, name), "for_text", False):
        how |= request.getfixturevalue("on_text")
        how.pop(kind, None)
    if name == "wandb":
        request.getfixturevalue("offline_wandb")
    target = {"name": name, **OPTIONS.get(name, {})}
    if name == "tot":
        target |= {"policy": BRIEF} if kind == "agent" else BRIEF
    assert "config" in check(kind, target, skip=left_out(kind, name), **how).passed


def test_the_local_backbone(tiny):
    assert check("backbone", tiny, distribution={"max_tokens": 3}).passed == clauses("backbone")


def echo_until_stop(call):
    text = call.body["messages"][-1]["content"]
    for stop in call.body.get("stop") or call.body.get("stop_sequences") or ():
        text = text.partition(stop)[0]
    usage = dict.fromkeys(
        ("prompt_tokens", "completion_tokens", "input_tokens", "output_tokens"), 5
    )
    choices, blocks = [{"message": {"content": text}}], [{"type": "text", "text": text}]
    call.answer(200, {"choices": choices, "content": blocks, "usage": usage})


@pytest.mark.filterwarnings("ignore:.*takes no seed")
@pytest.mark.parametrize("name", sorted(set(names("backbone")) - {"local"}))
def test_a_remote_backbone_on_loopback(name, monkeypatch):
    for variable in list(os.environ):
        if variable.startswith(("OPENAI_", "ANTHROPIC_", "RLKIT_MAX_COST", "RLKIT_SEND_KEYS")):
            monkeypatch.delenv(variable)
    with serving() as server:
        server.otherwise = echo_until_stop
        url = server.url + "/v1" * (name == "openai")
        report = check("backbone", {"name": name, "model": "model", "base_url": url})
    assert report.passed == clauses("backbone")


@pytest.mark.parametrize("name", names("env"))
def test_an_env(name, request):
    if name not in LIGHT:
        if not EVERYTHING:
            pytest.skip("a heavy suite: set RLKIT_MATRIX=all")
        pytest.importorskip(PACKAGES.get(name, name))
    how = request.getfixturevalue("on_text") if name == "text" else {}
    skip = ["resumes"] if name == "text" and not EVERYTHING else []
    assert "seeded" in check("env", {"name": name, **ENVS[name]}, skip=skip, **how).passed


@pytest.mark.parametrize("name", names("exporter"))
def test_an_exporter(name):
    if name == "engine":  # which builds without a GPU, but runs only on one
        how = {"export": {"runtime": "tensorrt_rtx"}, "skip": "agrees"}
        assert check("exporter", name, only=None if EVERYTHING else "writes", **how).passed
    else:
        assert check("exporter", name, only=None if EVERYTHING else ["passive", "agrees"]).passed


@pytest.mark.parametrize("name", names("recipe"))
def test_a_file_of_recipes(name):
    """tests/extras and tests/language start those for heavy suites and real models."""
    envs = [r.env for r in read_recipes(rlkit.registry.entry("recipe", name))]
    cheap = [env for env in envs if env in CHEAP_ENVS]
    how = {"env": cheap[0]} if cheap else {"skip": "trains"}
    assert "options" in check("recipe", name, **how).passed
