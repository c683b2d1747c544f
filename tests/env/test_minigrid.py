import copy
import json
import subprocess
import sys

import gymnasium as gym
import minigrid  # noqa: F401  (registers the ids)
import numpy as np
import pytest
import torch

import rlkit
from rlkit.agent import DQN, PPO
from rlkit.common.errors import ConfigError
from rlkit.env import EnvSource, make_minigrid_env
from rlkit.xploit.encoder import MiniGridEncoder
from rlkit.xploit.storage import UniformReplay

pytestmark = pytest.mark.filterwarnings("error::rlkit.common.errors.RlkitWarning")
DOOR_KEY, FETCH = "MiniGrid-DoorKey-5x5-v0", "MiniGrid-Fetch-5x5-N2-v0"
SMALL = {"num_steps": 16, "num_epochs": 2}
#: One id of each class. The WFC ones need further packages.
IDS = {
    spec.entry_point: name
    for name, spec in gym.registry.items()
    if name.startswith(("MiniGrid-", "BabyAI-")) and "WFC" not in name
}


def stacked():
    return make_minigrid_env(env_id=FETCH, num_envs=2, device="cpu", seed=3, frame_stack=4)


def python(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in IDS.values()),
        *((DOOR_KEY, {"agent_view_size": size}) for size in (3, 9)),
    ],
)
def test_an_adapted_env_plays_exactly_as_minigrids_own(name, options):
    ours, theirs = EnvSource(name, env_kwargs=options).fresh(), gym.make(name, **options)
    actions = np.random.default_rng(0).choice([0, 1, 2, 2, 2, 3, 4, 5, 5], 150)
    np.testing.assert_equal(ours.reset(seed=0), theirs.reset(seed=0))
    for action in actions:
        expected = theirs.step(action)[:4]
        np.testing.assert_equal(ours.step(action)[:4], expected)
        if expected[2] or expected[3]:
            np.testing.assert_equal(ours.reset(), theirs.reset())


def test_a_deep_copy_observes_its_own_grid():
    env = make_minigrid_env()()
    direction = env.reset(seed=0)[0]["direction"]
    assert copy.deepcopy(env).step(1)[0]["direction"] == (direction + 1) % 4
    assert env.unwrapped.agent_dir == direction


@pytest.mark.parametrize(("actions", "success"), [([2, 2, 1, 2, 2], True), ([0] * 6, False)])
def test_an_episode_that_ends_with_a_reward_is_a_success(actions, success):
    env = EnvSource("MiniGrid-Empty-5x5-v0", env_kwargs={"max_steps": 6}).fresh()
    env.reset(seed=0)
    infos = [env.step(action)[4] for action in actions]
    assert infos == [{}] * (len(actions) - 1) + [{"is_success": success}]


def test_babyais_rejected_levels_are_not_printed(capsys):
    for env, prints in (
        (gym.make("BabyAI-GoToLocal-v0"), True),
        (make_minigrid_env("BabyAI-GoToLocal-v0")(), False),
    ):
        for seed in range(30):
            env.reset(seed=seed)
        assert bool(capsys.readouterr().out) == prints


def test_the_makers_options_take_effect():
    envs = make_minigrid_env(DOOR_KEY, 3, fully_observable=True, frame_stack=2, max_steps=1)
    source = EnvSource(envs, default_num_envs=8)
    assert (source.name, source.num_envs, source.frame_stack) == (DOOR_KEY, 3, 2)
    assert envs.observation_space["image"].shape == (2, 5, 5, 3)
    env = source.fresh("rgb_array")
    env.reset(seed=0)
    assert env.step(0)[3]
    assert env.render().ndim == 3
    numerical = make_minigrid_env(fully_numerical=True).observation_space
    assert isinstance(numerical["mission"], gym.spaces.MultiDiscrete)


def test_the_makers_seed_chooses_the_episodes():
    def missions(env):
        return [env.reset(seed=seed)[0]["mission"] for seed in range(5)]

    zero, one, again = (missions(make_minigrid_env(FETCH, seed=seed)()) for seed in (0, 1, 1))
    assert missions(gym.make(FETCH)) == zero != one == again


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env_id": "MiniGrid-DoorKey-5x5"}, DOOR_KEY),
        ({"env_id": "CartPole-v1"}, "not a MiniGrid env"),
        ({"env_id": None}, "env_id must be text"),
        ({"num_envs": 0}, "num_envs must be"),
        ({"frame_stack": 0}, "frame_stack must be"),
        ({"seed": -1}, "seed must be"),
        ({"fully_numerical": True, "frame_stack": 2}, "fully_numerical=True works neither"),
        ({"asynchronous": True}, "num_workers"),
        ({"device": "cuda:99"}, "not available"),
        ({"frame_stak": 2}, "frame_stak"),
    ],
)
def test_an_option_that_cannot_take_effect_is_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        make_minigrid_env(**options)


@pytest.mark.parametrize("given", [{"num_envs": 5}, {"env_kwargs": {"frame_stack": 2}}])
def test_an_agent_cannot_contradict_the_maker(given):
    with pytest.raises(ConfigError, match="Give it to make_minigrid_env"):
        PPO(stacked(), **given)


def test_a_checkpoint_cannot_name_a_module_through_the_suite():
    recipe = {"id": "minigrid", "kwargs": {"env_id": f"this:{DOOR_KEY}"}, "wrappers": []}
    with pytest.raises(ConfigError, match="no env called"):
        EnvSource.from_json(recipe, num_envs=1)
    assert "this" not in sys.modules


@pytest.mark.parametrize("call", [f"EnvSource('{DOOR_KEY}')", "make_minigrid_env()"])
def test_a_missing_package_names_the_extra(call):
    done = python(f"import sys; sys.modules['minigrid'] = None; from rlkit.env import *; {call}")
    assert "pip install 'rlkit-core[minigrid]'" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "make",
    [
        lambda: PPO(DOOR_KEY, num_envs=2, **SMALL),
        lambda: PPO("BabyAI-GoToLocal-v0", num_envs=2, **SMALL),
        lambda: PPO(gym.make(FETCH), **SMALL),
        lambda: PPO(stacked(), num_workers=1, **SMALL),
        lambda: DQN(stacked(), learning_starts=20, batch_size=8, train_every=8, gradient_steps=1),
    ],
    ids=["id", "babyai", "object", "maker in a worker", "replay"],
)
def test_a_run_resumes_exactly_without_being_given_its_env(make, tmp_path):
    with make() as whole:
        whole.train(70)
        whole.save(tmp_path)
        whole.train(70)
    with rlkit.load(tmp_path) as resumed:
        resumed.train(70)
    assert whole.updates
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_a_new_process_evaluates_a_checkpoint_with_no_import(tmp_path):
    envs = make_minigrid_env("BabyAI-GoToObj-v0", 2, seed=1)
    encoder = MiniGridEncoder(observation_space=envs.observation_space, feature_dim=16)
    agent = PPO(env=envs, encoder=encoder)
    agent.save(tmp_path)
    result = agent.eval(6, deterministic=False)
    assert result.success_rate == np.mean(result.returns > 0)
    call = f"rlkit.load({str(tmp_path)!r}).eval(6, deterministic=False)"
    done = python(f"import rlkit; print({call}.lengths.tolist())")
    assert json.loads(done.stdout) == result.lengths.tolist()


def test_a_makers_result_serves_as_eval_env():
    agent = PPO(DOOR_KEY, eval_env=make_minigrid_env(DOOR_KEY, 2, max_steps=3))
    assert agent.eval(3).lengths.tolist() == [3, 3, 3]


def test_replay_takes_missions_and_keeps_small_integers():
    envs = gym.make_vec(FETCH, 2, "sync")
    replay = UniformReplay(capacity=10)
    replay.build(envs.single_observation_space, envs.single_action_space, num_envs=2)
    obs, no = envs.reset(seed=0)[0], [False, False]
    replay.add(obs=obs, action=[0, 0], reward=[0, 0], next_obs=obs, terminated=no, truncated=no)
    missions = replay.sample(8).obs["mission"]
    assert missions.dtype == torch.int16
    assert set((missions > 0).sum(1).tolist()) <= {len(text.split()) for text in obs["mission"]}


@pytest.mark.parametrize("frames", [1, 3])
def test_an_exported_policy_takes_minigrids_own_observation(frames, tmp_path):
    envs = make_minigrid_env(FETCH, frame_stack=frames)
    agent, vector = PPO(envs), gym.vector.SyncVectorEnv([envs] * 12)
    policy = rlkit.deploy.load(agent.export(tmp_path / "policy.onnx"))
    batch = vector.reset(seed=0)[0]
    singles = [envs().reset(seed=seed)[0] for seed in range(12)]
    expected = [agent.act(obs) for obs in singles]
    assert len(set(expected)) > 1
    assert [policy.act(obs) for obs in singles] == expected
    if frames == 1:
        assert policy.act(batch).tolist() == agent.act(batch).tolist() == expected


def test_the_encoder_builds_as_an_engine(tmp_path):
    pytest.importorskip("tensorrt_rtx")
    PPO(DOOR_KEY).export(tmp_path / "policy.engine")
    (sidecar,) = tmp_path.glob("*.json")
    ports = {port["name"]: port["dtype"] for port in json.loads(sidecar.read_text())["inputs"]}
    assert ports == {"obs.direction": "int64", "obs.image": "uint8", "obs.mission": "int32"}
