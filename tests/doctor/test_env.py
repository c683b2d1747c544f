"""Envs with one fault each, and sound ones."""

import time
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import VectorWrapper

from rlkit.common.errors import ConfigError
from rlkit.doctor import check_env
from tests.doctor.support import build, codes, the
from tests.envs import Spaces

check = partial(check_env, steps=200, seconds=600)


class Drift(gym.Env):
    """Observes noise, and is cut off after 20 steps. `change(t, result)` edits a step's result."""

    def __init__(self, change=None, space=None, scale=1, actions=None):
        self.observation_space = space or spaces.Box(-scale, scale, (3,), np.float32)
        self.action_space = actions or spaces.Discrete(2)
        self.change, self.scale = change, scale

    def observe(self):
        noise = self.np_random.uniform(-1, 1, self.observation_space.shape)
        return (self.scale * noise).astype(np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        result = {"obs": self.observe(), "reward": 1.0, "terminated": False}
        result |= {"truncated": self.t >= 20, "info": {}}
        return tuple((result | (self.change(self.t, result) if self.change else {})).values())


def at(step, **values):
    return partial(Drift, lambda t, result: values if t == step else {})


def always(**values):
    return partial(Drift, lambda t, result: values)


def as_terminated(t, result):
    return {"terminated": result["truncated"], "truncated": False}


class Reusing(Drift):
    def observe(self):
        self.buffer = getattr(self, "buffer", np.zeros(3, np.float32))
        self.buffer[:] = super().observe()
        return self.buffer


@pytest.fixture
def register(monkeypatch):
    def register(make):
        spec = gym.envs.registration.EnvSpec("Patient-v0", lambda: make())
        monkeypatch.setitem(gym.registry, spec.id, spec)
        return spec.id

    return register


@pytest.mark.parametrize(
    "env",
    [
        "CartPole-v1",
        "Pendulum-v1",
        "Blackjack-v1",
        "Taxi-v4",
        "MiniGrid-Empty-5x5-v0",
        Drift,
        partial(Spaces, masked=True),
        partial(Spaces, action_space=spaces.Dict(a=spaces.MultiBinary(2), b=spaces.Box(0, 9))),
    ],
)
def test_a_sound_env_has_no_problem(env):
    assert check(env).problems == ()


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make("CartPole-v1"),
        lambda: [gym.make("CartPole-v1"), gym.make("CartPole-v1")],
        lambda: gym.wrappers.NormalizeObservation(gym.make("CartPole-v1")),
        lambda: gym.make_vec("CartPole-v1", 2, "sync"),
        lambda: gym.make_vec("CartPole-v1", 2, "vector_entry_point"),
    ],
)
def test_it_plays_whatever_an_agent_takes(make):
    diagnosis = check(make())
    assert diagnosis.ok
    assert the(diagnosis, "played").seen.startswith("200 random steps")


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (at(7, obs=np.float32([0, np.nan, 0])), "not-finite"),
        (at(7, reward=np.inf), "not-finite"),
        (at(7, obs=np.zeros(4, np.float32)), "obs-invalid"),
        (at(7, obs=None), "obs-invalid"),
        (at(7, obs=np.float32([0, 50, 0])), "obs-out-of-bounds"),
        (at(7, reward=[1, 2]), "reward-invalid"),
        (at(7, info={"action_mask": [1, 1]}), "mask-invalid"),
        (partial(Drift, lambda t, result: {"reward": 1 / (t - 7)}), "env-raises"),
    ],
)
def test_a_bad_value_is_named_with_its_step(make, code):
    diagnosis = check(make)
    assert codes(diagnosis) == {code}
    assert the(diagnosis, code).step == 7
    assert "step 7" in the(diagnosis, code).seen


def test_a_vector_env_that_steps_as_a_whole_is_examined_too():
    def whole(make):
        return VectorWrapper(gym.vector.SyncVectorEnv([make, make]))

    assert codes(check(whole(at(7, obs=np.float32([0, np.nan, 0]))))) == {"not-finite"}
    assert codes(check(whole(partial(Drift, as_terminated)))) == {"time-limit-terminates"}


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (partial(Drift, scale=1e4), "obs-scale"),
        (partial(Drift, scale=1e-5), "obs-scale"),
        (always(reward=1e4), "reward-scale"),
        (always(reward=1e-7), "reward-scale"),
        (partial(Drift, space=spaces.Box(-255, 255, (40, 40, 3)), scale=255), "image-not-bytes"),
    ],
)
def test_each_suggested_setting_builds(make, code, register):
    diagnosis = check(env := register(make))
    assert codes(diagnosis) == {code}
    assert diagnosis.settings
    for agent in ("ppo", "dqn"):
        build(agent, env, *diagnosis.settings).close()


def test_the_suggested_time_limit_cures_an_endless_env(register, cli):
    diagnosis = check(env := register(always(truncated=False)), steps=1_000)
    assert codes(diagnosis) == {"episode-endless"}
    assert cli(f"doctor {env} --set", *diagnosis.settings).status == 0


def test_a_slow_or_sparse_env_gets_advice_that_builds_but_is_no_problem(register):
    slow = partial(Drift, lambda t, result: time.sleep(0.002) or {"reward": 0.0})
    diagnosis = check(env := register(slow), steps=100)
    assert diagnosis.ok
    settings = the(diagnosis, "env-slow").settings + the(diagnosis, "reward-sparse").settings
    with build("dqn", env, *settings) as agent:
        assert agent.options.num_workers > 1


def test_a_time_limit_may_terminate_only_if_the_observation_shows_the_time():
    hidden = partial(Drift, as_terminated)
    finding = the(check(hidden), "time-limit-terminates")
    assert (finding.level, finding.step) == ("problem", 20)

    def clock(t, result):
        return as_terminated(t, result) | {"obs": np.float32([*result["obs"][:2], t / 20])}

    assert check(partial(Drift, clock)).ok


def test_randomness_that_ignores_the_seed_is_found_where_it_first_shows():
    outside = np.random.default_rng(0)
    unseeded = partial(Drift, lambda t, result: {"reward": outside.random()} if t == 7 else {})
    finding = the(check(unseeded), "not-deterministic")
    assert (finding.level, finding.step) == ("problem", 7)


def test_a_reused_array_is_a_problem_only_where_it_does_harm():
    assert the(check(Reusing), "obs-reused").level == "info"
    stack = {"name": "FrameStackObservation", "stack_size": 3}
    assert codes(check(Reusing, wrappers=[stack])) == {"obs-reused"}
    assert check(Drift, wrappers=[stack]).ok


def test_what_rlkit_copes_with_is_information():
    doubles = check(always(obs=np.float64([0.1, 0.2, 1.01])))
    assert doubles.ok
    assert "float64, not float32" in the(doubles, "obs-dtype").seen
    assert "value 2 of obs is 1.01, outside [-1, 1]" in the(doubles, "obs-out-of-bounds").seen


def test_gymnasiums_checker_has_the_last_word():
    class NoOptions(Drift):
        def reset(self, *, seed=None):
            return super().reset(seed=seed)

    diagnosis = check(NoOptions)
    assert diagnosis.ok
    assert "options" in the(diagnosis, "gymnasium-checker").seen


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (partial(Drift, scale=0, space=spaces.Box(-1, 1, (3,))), "obs-constant"),
        (partial(Drift, actions=spaces.Box(-np.inf, np.inf, (2,))), "action-unbounded"),
        (partial(Drift, space=spaces.Sequence(spaces.Discrete(2))), "space-unsupported"),
        (always(info={"legal_actions": [0]}), "mask-unread"),
    ],
)
def test_a_fault_of_design_is_found(make, code):
    assert codes(check(make)) == {code}


def test_a_mask_method_is_obeyed():
    class Picky(Drift):
        def action_masks(self):
            return [False, True]

        def step(self, action):
            assert action == 1
            return super().step(action)

    assert check(Picky).ok


class NoSeed(Drift):
    def reset(self):
        return self.observe()


class NoInfo(Drift):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0]


class FourValues(Drift):
    def step(self, action):
        return self.observe(), 0.0, False, {}


class NoBase:
    def step(self, action): ...


@pytest.mark.parametrize("make", [NoSeed, NoInfo, FourValues, NoBase])
def test_the_old_gym_api_is_recognised(make, register):
    assert codes(check(make())) == codes(check(register(make))) == {"old-gym-api"}


@pytest.mark.parametrize(
    ("env", "how", "words"),
    [
        ("CartPol-v1", {}, "Did you mean 'CartPole-v1'"),
        (3, {}, "not an environment"),
        ("CartPole-v1", {"env_kwargs": {"seed": 1}}, "could not be made"),
        ("CartPole-v1", {"steps": 0}, "steps must be"),
    ],
)
def test_the_callers_mistake_is_an_error_and_no_finding(env, how, words):
    with pytest.raises(ConfigError, match=words):
        check(env, **how)
