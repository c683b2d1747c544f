import gc
import subprocess
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from rlkit.common.errors import EnvError
from rlkit.env import EnvSource
from rlkit.rollout import Collector
from tests.envs import Counter, Spaces
from tests.rollout.support import (
    FORMS,
    IN_PROCESS,
    Closing,
    Faulty,
    Masked,
    assert_same,
    collector_of,
    pairs,
    policy,
    run,
    source_of,
    through_json,
)

NESTED = spaces.Dict(
    a=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(-1, 1, (2,), np.float64)]),
    b=spaces.Dict(img=spaces.Box(0, 255, (3, 3, 3), np.uint8)),
)


def collector_in(form, *makers):
    return Collector(source_of(form, list(makers)), seed=0)


def replaced(position, value):
    return lambda result: [*result[:position], value, *result[position + 1 :]]


def raising(error):
    def fault(_):
        raise error

    return fault


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("end", ["terminated", "truncated"])
def test_every_autoreset_mode_stores_only_real_transitions(form, end):
    rows = run(collector_in(form, partial(Counter, 2, end)), 4)
    assert pairs(rows) == [(0, 1), (1, 2), (100, 101), (101, 102)]
    assert getattr(rows, end).tolist() == [False, True, False, True]
    assert not (rows.terminated & rows.truncated).any()
    assert rows.first.tolist() == [True, False, True, False]
    assert rows.reward.tolist() == [1] * 4
    assert (rows.reward.dtype, rows.env.dtype, rows.mask) == (np.float32, np.int64, None)


@pytest.mark.parametrize("form", FORMS)
def test_envs_that_end_at_different_times_keep_their_order_and_statistics(form):
    lengths = [1, 3, 4]
    collector = collector_in(form, *(partial(Counter, length) for length in lengths))
    rows = run(collector, 20)
    for env, length in enumerate(lengths):
        starts = [100 * (t // length) + t % length for t in range((rows.env == env).sum())]
        assert pairs(rows, env) == [(start, start + 1) for start in starts]
        assert rows.first[rows.env == env].tolist() == [start % 100 == 0 for start in starts]
    assert set(collector.episodes) == {(env, n, n, None) for env, n in enumerate(lengths)}
    action, extras = policy(spaces.Discrete(2))(rows.obs, None, rows.first)
    np.testing.assert_equal((rows.action, rows.extras), (action, extras))


@pytest.mark.parametrize("form", FORMS[1:])
def test_nested_spaces_give_the_same_rows_in_every_mode(form):
    make = partial(Spaces, NESTED, NESTED, length=3)
    expected = run(collector_in("function", make, make), 7)
    assert_same(run(collector_in(form, make, make), 7), expected)
    assert [leaf.dtype for leaf in expected.obs] == [np.int64, np.float64, np.uint8]


def test_vector_envs_of_one_class_keep_their_own_modes():
    vectors = [SyncVectorEnv([Counter], autoreset_mode=mode) for mode in AutoresetMode]
    for vector in vectors:
        vector.metadata = vectors[-1].metadata  # as in Gymnasium versions that share it
        rows = run(collector_of(gym.vector.VectorWrapper(vector)), 3)
        assert pairs(rows) == [(0, 1), (1, 2), (100, 101)]


def test_numpy_cartpole_rows_obey_its_physics():
    collector = collector_of(gym.make_vec("CartPole-v1", 4))
    rows = run(collector, 100)
    obs, next_obs = rows.obs[0], rows.next_obs[0]
    np.testing.assert_allclose(next_obs[:, 0], obs[:, 0] + 0.02 * obs[:, 1], atol=1e-6)
    assert (rows.reward == 1).all()
    assert (np.abs(obs[rows.first]) <= 0.05).all()
    assert len(collector.episodes) > 4
    assert all(episode.total_reward == episode.length for episode in collector.episodes)


class Frugal(Counter):
    """Reuses one buffer for all observations, and scribbles on its action."""

    def __init__(self):
        super().__init__()
        self.action_space = spaces.Box(1, 2, (2,))
        self.buffer = np.zeros(1, np.float32)

    def observe(self):
        self.buffer[:] = super().observe()
        return self.buffer

    def step(self, action):
        action[:] = 0
        return super().step(action)


@pytest.mark.parametrize("form", ["function", "sync", "wrapped-next_step", "wrapped-disabled"])
def test_rows_share_no_memory_with_the_env(form):
    rows = run(collector_in(form, Frugal), 4)
    assert pairs(rows) == [(0, 1), (1, 2), (100, 101), (101, 102)]
    assert (rows.action[0] >= 1).all()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("key", ["is_success", "success"])
def test_success_comes_from_the_last_info(form, key):
    class Judged(Counter):
        def step(self, action):
            return *super().step(action)[:4], {key: (self.episode, self.t) == (1, 2)}

    collector = collector_in(form, Judged)
    run(collector, 6)
    assert [episode.success for episode in collector.episodes] == [False, True, False]


@pytest.mark.parametrize("owned", [True, False])
def test_gymnasiums_checks_are_skipped_only_when_done_and_only_in_envs_that_rlkit_made(owned):
    env = gym.make("CartPole-v1", max_episode_steps=1)
    collector = collector_of(lambda: env, num_envs=1) if owned else collector_of(env)
    order, checker = env.env, env.env.env
    rows = run(collector, 4)
    assert getattr(checker, "checked_data_reuse", checker.checked_step)  # which takes two steps
    assert (order.step == env.unwrapped.step) is owned
    assert rows.truncated.all()
    assert env.spec == gym.make("CartPole-v1", max_episode_steps=1).spec


def test_an_env_that_replaces_its_own_step_is_followed():
    class Changing(Counter):
        resets = 0

        def reset(self, **arguments):
            self.resets += 1
            change = replaced(1, float(self.resets))
            self.step = lambda action: change(Counter.step(self, action))
            return super().reset(**arguments)

    collector = collector_of(lambda: gym.wrappers.OrderEnforcing(Changing(1)), num_envs=1)
    assert np.diff(run(collector, 4).reward).tolist() == [1] * 3


@pytest.mark.parametrize("flagged", [True, False])
def test_a_column_of_masks_is_copied_and_counts_only_where_it_is_flagged(flagged):
    column = np.zeros((2, 2), bool)

    class Reusing(gym.vector.VectorWrapper):
        def step(self, actions):
            *result, infos = self.env.step(actions)
            column[:] = infos["action_mask"]
            return *result, {"action_mask": column, "_action_mask": np.array([True, flagged])}

    masks = [[1, 0], [0, 1], [1, 0], [1, 1]]
    collector = collector_of(Reusing(SyncVectorEnv([partial(Masked, masks)] * 2)))
    if flagged:
        assert run(collector, 3).mask[::2].tolist() == masks[:3]
    else:
        with pytest.raises(EnvError, match=r"Env 1 failed at step 1.*is missing"):
            run(collector, 1)


def test_infos_may_come_as_a_list():
    vector = SyncVectorEnv([partial(Masked, [[1, 0], [0, 1], [1, 0]])])
    rows = run(collector_of(gym.wrappers.vector.DictInfoToList(vector)), 3)
    assert rows.mask.tolist() == [[1, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("last", "stored"), [([0, 1], [0, 1]), ([0, 0], [1, 1]), (None, [1, 1])])
def test_masks_follow_their_observations(form, last, stored):
    other = partial(Masked, [[0, 1]] * 4)
    collector = collector_in(form, partial(Masked, [[1, 0], [0, 1], last]), other)
    assert collector.masked is None
    rows = run(collector, 6)
    own = rows[rows.env == 0][:4]
    assert own.mask.tolist() == [[1, 0], [0, 1]] * 2
    assert own.next_mask.tolist() == [[0, 1], stored] * 2
    assert (rows.mask[rows.env == 1] == [0, 1]).all()
    assert collector.masked is True


@pytest.mark.parametrize("form", IN_PROCESS)
@pytest.mark.parametrize(
    ("masks", "message"),
    [
        ([[0, 0], [1, 1], [1, 1]], "Env 0 failed on reset.*allows no action"),
        ([[1, 1], [0, 0], [1, 1]], "Env 0 failed at step 1.*allows no action"),
        ([[1, 1], None, [1, 1]], "Env 0 failed at step 1.*action_mask.* is missing"),
        ([None, [1, 1], None], "Env 0 failed at step 1.*action_mask.* is present"),
        ([[1, 1], [1, 1, 1], [1, 1]], "Env 0 failed at step 1.*must hold 2 values"),
        ([[1, 1], [1, 2], [1, 1]], "Env 0 failed at step 1.*values of 0 or 1"),
    ],
)
def test_an_unusable_mask_is_named(form, masks, message):
    with pytest.raises(EnvError, match=message):
        run(collector_in(form, partial(Masked, masks)), 1)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (replaced(0, np.array([np.nan], np.float32)), "obs holds nan"),
        (replaced(1, float("nan")), "reward is nan"),
        (replaced(1, 1e300), "reward is 1e.300"),
    ],
)
def test_a_value_that_is_not_finite_names_env_key_and_step(form, fault, message):
    collector = collector_in(form, partial(Counter, 5), partial(Faulty, fault))
    run(collector, 2)
    with pytest.raises(EnvError, match=f"Env 1 failed at step 3.*{message}"):
        run(collector, 1)
    assert pairs(run(collector, 1), env=1) == [(100, 101)]


@pytest.mark.parametrize("form", IN_PROCESS)
@pytest.mark.parametrize(("bad", "when"), [(2, "at step 2"), (100, "on reset")])
def test_final_and_first_observations_are_checked_too(form, bad, when):
    class Spoilt(Counter):
        def observe(self):
            obs = super().observe()
            return np.where(obs == bad, np.float32("inf"), obs)

    with pytest.raises(EnvError, match=f"Env 0 failed {when}.*obs holds inf"):
        run(collector_in(form, Spoilt), 3)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (replaced(0, np.zeros(2, np.float32)), r"obs has shape \(2,\)"),
        (replaced(0, 1.0), r"obs has shape \(\)"),
        (replaced(0, None), "obs must be an array"),
        (replaced(1, None), "reward must be one number"),
        (replaced(1, np.ones(2)), "reward must be one number"),
        (lambda result: result[:4], "step must return .* 4 values"),
        (raising(KeyError("gear")), "it raised KeyError: 'gear'"),
    ],
)
def test_a_malformed_step_is_named(fault, message):
    with pytest.raises(EnvError, match=f"Env 0 failed at step 3 of its episode: {message}"):
        run(collector_of(Faulty(fault)), 3)


def test_a_fault_in_a_nested_observation_names_its_key():
    class Spoilt(Spaces):
        def observe(self):
            obs, info = super().observe()
            return obs | {"a": (0, np.array([0, np.nan]))}, info

    with pytest.raises(EnvError, match=r"obs\.a\.1 holds nan"):
        run(collector_of(Spoilt(NESTED)), 1)


def test_lists_and_other_dtypes_are_converted():
    rows = run(collector_of(Faulty(lambda _: [[3.0], np.array([2]), 0, np.False_, {}])), 3)
    assert (pairs(rows)[-1], rows.reward[-1]) == ((2, 3), 2)


@pytest.mark.parametrize("form", IN_PROCESS)
@pytest.mark.parametrize(
    ("error", "seen"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(), EnvError)]
)
def test_after_a_broken_step_the_state_saves_and_new_episodes_start(form, error, seen):
    collector = collector_in(form, partial(Counter, 5), partial(Faulty, raising(error)))
    with pytest.raises(seen):
        run(collector, 3)
    collector.load_state_dict(through_json(collector.state_dict()))
    rows = run(collector, 5)
    assert rows.first[:2].all()
    assert pairs(rows)[0] == (100, 101)
    assert [episode.length for episode in collector.episodes] == [5, 5]


def test_seeds_differ_between_envs_and_runs_but_repeat():
    def starts(seed):
        return run(Collector(EnvSource("CartPole-v1", num_envs=3), seed=seed), 1).obs[0][:, 0]

    assert starts(0).tolist() == starts(0).tolist()
    assert len({*starts(0), *starts(1)}) == 6


@pytest.mark.parametrize("explicitly", [True, False])
def test_envs_that_rlkit_made_are_closed_once(explicitly):
    made = []
    collector = collector_of(lambda: made.append(Closing()) or made[-1], num_envs=2)
    run(collector, 1)
    if explicitly:
        collector.close()
        collector.close()
    else:
        del collector
        gc.collect()
    assert [env.closed for env in made] == [1, 1]


def test_the_users_env_stays_open_and_collecting_can_go_on():
    env = Closing()
    collector = collector_of(env)
    run(collector, 1)
    collector.close()
    assert env.closed == 0
    assert pairs(run(collector, 1)) == [(100, 101)]


def test_importing_loads_no_torch():
    code = "import sys, rlkit.rollout; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
