import json
import sys
import threading
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from rlkit.common.errors import ConfigError, MissingExtraError, RlkitWarning
from rlkit.env import EnvSource, makers, recipe
from rlkit.plugin import Registry
from tests.envs import Counter

STACK = {"name": "FrameStackObservation", "stack_size": 4}
cartpole = partial(gym.make, "CartPole-v1")


class OldGym(Counter):
    def reset(self):
        return self.observe()


class Locked(Counter):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


def remade(source):
    return EnvSource.from_json(json.loads(json.dumps(source.to_json())), num_envs=2)


@pytest.mark.parametrize(
    ("make", "num_envs"),
    [
        (lambda: "CartPole-v1", 8),
        (lambda: "gymnasium:CartPole-v1", 8),
        (lambda: cartpole, 8),
        (cartpole, 1),
        (lambda: [cartpole(), cartpole()], 2),
        (lambda: SyncVectorEnv([cartpole] * 2), 2),
        (lambda: AsyncVectorEnv([cartpole] * 2), 2),
        (lambda: gym.make_vec("CartPole-v1", 3), 3),
    ],
)
def test_every_form_gives_one_envs_spaces_and_a_copy(make, num_envs):
    source, reference = EnvSource(make(), default_num_envs=8), cartpole()
    assert (source.num_envs, source.frame_stack, source.replayable) == (num_envs, None, True)
    assert source.name.endswith("CartPole-v1")
    assert source.observation_space == reference.observation_space
    assert source.action_space == reference.action_space
    np.testing.assert_equal(source.fresh().reset(seed=1), reference.reset(seed=1))


def test_the_one_probe_is_untouched_and_becomes_env_0():
    made = []
    source = EnvSource(lambda: made.append(Counter()) or made[-1], num_envs=3)
    assert [env.episode for env in made] == [-1]
    assert source.take() == made
    assert len(made) == 3


def test_a_registered_name_takes_env_kwargs(monkeypatch):
    registry = Registry()
    registry.add("env", "counter", Counter)
    for module in (makers, recipe):
        monkeypatch.setattr(module, "registry", registry)
    assert remade(EnvSource("counter", env_kwargs={"length": 7})).fresh().length == 7


@pytest.mark.parametrize(
    "wrapper",
    [
        STACK,
        {"name": "gymnasium.wrappers:FrameStackObservation", "stack_size": 4},
        partial(wrappers.FrameStackObservation, stack_size=4),
        lambda env: wrappers.FrameStackObservation(env, 4),
    ],
)
def test_wrappers_can_be_given_in_any_form(wrapper):
    source = EnvSource("CartPole-v1", wrappers=[wrapper, "RecordEpisodeStatistics"])
    assert (source.observation_space.shape, source.frame_stack) == ((4, 4), 4)


def test_a_stack_counts_only_while_no_wrapper_changes_it():
    assert EnvSource(cartpole, wrappers=[STACK, "FlattenObservation"]).frame_stack is None
    vector = AsyncVectorEnv([lambda: wrappers.FrameStackObservation(Counter(), 3)])
    assert EnvSource(vector).frame_stack == 3
    assert EnvSource(wrappers.vector.NormalizeObservation(vector)).frame_stack is None
    vector.close()


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("Cartpole-v1", {}, "Did you mean 'CartPole-v1'"),
        ("LunarLander-v2", {}, "Did you mean 'LunarLander-v3'"),
        ("CartPole-v1", {"env_kwargs": {"poles": 2}}, "could not be made.*poles"),
        ("CartPole-v1", {"env_kwargs": "g=2"}, "must be a dict"),
        ("CartPole-v1", {"num_envs": 0}, "num_envs must be"),
        ("CartPole-v1", {"wrappers": ["FlattenObs"]}, "Did you mean 'FlattenObservation'"),
        ("CartPole-v1", {"wrappers": ["FrameStackObservation"]}, "cannot wrap.*stack_size"),
        ("CartPole-v1", {"wrappers": [{"stack_size": 4}]}, "is not a wrapper"),
        ("CartPole-v1", {"wrappers": [lambda env: None]}, "must return an Env"),
        (Counter(), {"num_envs": 4}, "num_envs=4 cannot take effect"),
        (Counter(), {"env_kwargs": {"length": 3}}, "env_kwargs cannot take effect"),
        (SyncVectorEnv([Counter] * 2), {"num_envs": 3}, "num_envs=3 cannot take effect"),
        (SyncVectorEnv([Counter]), {"wrappers": [STACK]}, "wrappers apply to single envs"),
        (SyncVectorEnv([lambda env=Counter(): env] * 2), {}, "given twice"),  # noqa: B008
        (lambda: SyncVectorEnv([Counter]), {}, "Pass the vector env itself"),
        (lambda: None, {}, "not an environment"),
        (3, {}, "not an environment"),
        (OldGym(), {}, "shimmy"),
        (gym.Env(), {}, "has no observation_space"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(env, options, message):
    with pytest.raises(ConfigError, match=message):
        EnvSource(env, **options)


def test_a_missing_suite_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    with pytest.raises(MissingExtraError, match=r"pip install 'rlkit-core\[atari]'"):
        EnvSource("ALE/NoSuchGame-v5")


def test_a_vector_env_must_declare_its_autoreset_mode():
    vector = gym.make_vec("CartPole-v1", 2)
    vector.metadata = {}
    with pytest.raises(ConfigError, match="autoreset_mode"):
        EnvSource(vector)


def test_a_function_must_make_a_new_env_each_time():
    env = Counter()
    source = EnvSource(lambda: env, num_envs=2)
    with pytest.raises(ConfigError, match="same env twice"):
        source.take()
    with pytest.raises(ConfigError, match="eval_env"):
        source.fresh()


def test_envs_must_agree_on_their_spaces():
    with pytest.raises(ConfigError, match="Env 1 observes"):
        EnvSource([Counter(), cartpole()])


def test_an_id_round_trips_with_its_options_and_wrappers():
    reshape = partial(wrappers.ReshapeObservation, shape=(2, 6))
    source = EnvSource("Pendulum-v1", env_kwargs={"g": np.float32(2)}, wrappers=[STACK, reshape])
    again = remade(source)
    assert (again.num_envs, again.observation_space.shape) == (2, (2, 6))
    assert again.fresh().unwrapped.g == 2
    assert again.to_json() == source.to_json()


@pytest.mark.parametrize("limit", [None, 7, -1])
def test_an_instance_from_gym_make_round_trips(limit):
    env = wrappers.FrameStackObservation(gym.make("Pendulum-v1", limit, g=2.0), 3)
    env.reset(seed=0)
    assert remade(EnvSource(env)).fresh().spec == env.spec


def test_an_instance_changed_by_hand_has_no_description():
    env = cartpole()
    env.unwrapped.gravity = 20
    source = EnvSource(env)
    assert source.to_json() is None
    assert source.fresh().unwrapped.gravity == 20


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (cartpole, {}),
        (Counter(), {}),
        (gym.Wrapper(cartpole()), {}),
        (wrappers.TransformReward(cartpole(), abs), {}),
        (gym.make_vec("CartPole-v1", 2), {}),
        ("CartPole-v1", {"wrappers": [lambda env: env]}),
    ],
)
def test_what_takes_code_has_no_description(env, options):
    assert EnvSource(env, **options).to_json() is None


@pytest.mark.parametrize(
    "change",
    [
        {"id": "planted:Planted-v0"},
        {"id": "GymV26Environment-v0", "kwargs": {"env_id": "planted:Planted-v0"}},
        {"wrappers": [{"name": "planted:Wrapper"}]},
        {"wrappers": [{"name": "vector"}]},
        {"wrappers": ["planted:Wrapper"]},
        {"id": None},
    ],
)
def test_a_description_cannot_import_code(change, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ConfigError, match=r"[Pp]ass the env"):
        EnvSource.from_json(
            {"id": "CartPole-v1", "kwargs": {}, "wrappers": []} | change, num_envs=1
        )
    assert "planted" not in sys.modules


def test_a_copy_leaves_the_original_alone():
    env = Counter()
    twin = EnvSource(env).fresh()
    twin.reset()
    assert (env.episode, twin.episode) == (-1, 0)


def test_a_copied_wrappers_lambda_reads_the_copy():
    inner = Counter()
    env = wrappers.TransformObservation(inner, lambda _: inner.observe(), inner.observation_space)
    assert EnvSource(env).fresh().reset()[0] == [0]


def test_an_env_that_cannot_be_copied_is_made_from_its_spec_or_refused():
    env = gym.make(gym.envs.registration.EnvSpec("Locked-v0", Locked))
    assert EnvSource(env).fresh().unwrapped.lock is not env.unwrapped.lock
    with pytest.raises(ConfigError, match="eval_env"):
        EnvSource(Locked()).fresh()


@pytest.mark.parametrize("make", [lambda: "CartPole-v1", lambda: cartpole, cartpole])
def test_only_the_copy_gets_the_render_mode(make):
    source = EnvSource(make())
    assert source.fresh("rgb_array").render_mode == "rgb_array"
    assert source.borrow()[0].render_mode is None


def test_a_copy_honours_vector_wrappers():
    vector = SyncVectorEnv([partial(gym.make, "Pendulum-v1")])
    vector = wrappers.vector.RescaleAction(vector, np.float32(0), np.float32(1))
    vector = wrappers.vector.ReshapeObservation(vector, (3, 1))
    vector = wrappers.vector.ClipReward(wrappers.vector.RecordEpisodeStatistics(vector), -0.1, 0)
    vector = wrappers.vector.NormalizeObservation(vector)
    vector.reset(seed=5)
    vector.step(np.ones((1, 1), np.float32))
    single = EnvSource(vector).fresh()
    vector.update_running_mean = False
    vector.reset(seed=0)
    single.reset(seed=0)
    action = np.array([0.25], np.float32)
    (obs, reward), (expected_obs, expected) = single.step(action)[:2], vector.step(action[None])[:2]
    np.testing.assert_allclose(obs, expected_obs[0], rtol=1e-6)
    assert reward == expected[0] == -0.1


def test_a_vector_wrapper_with_no_single_form_is_refused():
    vector = wrappers.vector.TransformReward(SyncVectorEnv([Counter]), np.negative)
    with pytest.raises(ConfigError, match=r"TransformReward.*eval_env"):
        EnvSource(vector).fresh()


def test_a_copy_normalises_as_training_does_or_says_that_it_cannot():
    source = EnvSource("CartPole-v1", wrappers="NormalizeObservation")
    with pytest.warns(RlkitWarning, match="normalize_obs"):
        source.fresh()
    (trained,) = source.take()
    trained.reset(seed=0)
    twin = source.fresh()
    twin.reset(seed=1)
    np.testing.assert_equal(vars(twin.obs_rms), vars(trained.obs_rms))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: None, "The result of the function <lambda> is None, which is not an environment"),
        (lambda: 1 / 0, "The function <lambda> could not make an env. ZeroDivisionError"),
    ],
)
def test_a_function_that_makes_no_env_is_named_in_a_plain_sentence(make, message):
    with pytest.raises(ConfigError, match=f"^{message}"):
        EnvSource(make)
