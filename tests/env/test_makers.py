"""`make_env`, and what the other makers do without their packages. See also tests/extras."""

import sys

import gymnasium as gym
import pytest

from rlkit.common.errors import ConfigError, MissingExtraError
from rlkit.env import EnvSource, make_env, opengl
from tests.rollout.support import assert_same, collector_of, run


def test_make_env_gives_the_ids_envs_and_is_described_by_json():
    envs = make_env("gymnasium.envs:Pendulum-v1", num_envs=2, env_kwargs={"g": 3.0}, device="cpu")
    assert (envs.name, envs.action_space) == ("Pendulum-v1", gym.make("Pendulum-v1").action_space)
    plain = run(collector_of("Pendulum-v1", num_envs=2, env_kwargs={"g": 3.0}), 5)
    assert_same(run(collector_of(envs), 5), plain)
    again = EnvSource.from_json(EnvSource(envs).to_json(), num_envs=2)
    assert again.fresh("rgb_array").unwrapped.g == 3.0


def test_make_envs_seed_chooses_the_episodes():
    starts = [make_env(seed=seed)().reset(seed=0)[0].tobytes() for seed in (0, 1, 2, 2)]
    assert len(set(starts)) == 3


def test_make_env_names_an_argument_that_is_given_twice():
    with pytest.raises(ConfigError, match="env_kwargs has seed"):
        make_env(env_kwargs={"seed": 1})
    with pytest.raises(ConfigError, match="Give it to make_env"):
        EnvSource(make_env(num_envs=2), num_envs=3)


def test_a_saved_make_env_imports_nothing(tmp_path, monkeypatch):
    (tmp_path / "uninvited.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    recipe = {"id": "gymnasium", "kwargs": {"env_id": "uninvited:Env-v0"}, "wrappers": []}
    with pytest.raises(ConfigError, match="may not import code"):
        EnvSource.from_json(recipe, num_envs=1)
    assert "uninvited" not in sys.modules


@pytest.mark.parametrize(
    ("env", "package", "extra"),
    [
        ("NoSuchGameNoFrameskip-v4", "ale_py", "atari"),
        ("bullet/Ant", "pybullet_envs_gymnasium", "bullet"),
        ("NoSuchBulletEnv-v0", "pybullet_envs_gymnasium", "bullet"),
        ("dmc/cheetah_run", "dm_control.suite", "dmc"),
        ("envpool/CartPole-v1", "envpool", "envpool"),
        ("procgen/bigfish", "envpool", "procgen"),
        ("robosuite/Lift", "robosuite", "robosuite"),
    ],
)
def test_a_missing_package_is_reported_with_its_extra(env, package, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.setenv("MUJOCO_GL", "off")
    with pytest.raises(MissingExtraError, match=rf"\[{extra}]"):
        EnvSource(env)


@pytest.mark.parametrize(
    ("given", "libraries", "chosen"),
    [
        ({}, ["egl", "libOSMesa.so.8"], "egl"),
        ({}, ["libOSMesa.so.8"], "osmesa"),
        ({}, [], None),
        ({"DISPLAY": ":0"}, ["egl"], None),
        ({"MUJOCO_GL": "glfw"}, ["egl"], "glfw"),
        ({"PYOPENGL_PLATFORM": "osmesa"}, ["egl"], "osmesa"),
    ],
)
def test_the_opengl_backend_is_the_users_or_one_that_is_there(
    given, libraries, chosen, monkeypatch
):
    environ = dict(given)
    monkeypatch.setattr(opengl.os, "environ", environ)
    monkeypatch.setattr(opengl.sys, "platform", "linux")
    monkeypatch.setattr(opengl, "_has_egl_device", lambda: "egl" in libraries)
    monkeypatch.setattr(opengl, "_library", libraries.__contains__)
    opengl.choose_backend()
    assert environ.get("MUJOCO_GL") == chosen
