from collections import deque
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from rlkit.common.errors import CheckpointError, RlkitWarning
from rlkit.rollout import Collector, env_state
from rlkit.rollout.plain import from_plain, to_plain
from tests.envs import Counter, Spaces
from tests.rollout.support import (
    FORMS,
    Saving,
    assert_same,
    collector_of,
    pairs,
    run,
    source_of,
    through_json,
)

pytestmark = pytest.mark.filterwarnings("error::rlkit.common.errors.RlkitWarning")

TAXI = next(name for name in gym.registry if name.startswith("Taxi"))
STATEFUL = [
    {"name": "StickyAction", "repeat_action_probability": 0.5},
    {"name": "DelayObservation", "delay": 2},
    "NormalizeObservation",
    "NormalizeReward",
    "TimeAwareObservation",
    {"name": "FrameStackObservation", "stack_size": 3},
    "RecordEpisodeStatistics",
]


def resumed(make, steps):
    """A collector that has taken `steps` steps, and a new one with its state."""
    original, twin = make(), make()
    run(original, steps)
    twin.load_state_dict(through_json(original.state_dict()))
    return original, twin


def assert_resumes(make, before, after):
    original, twin = resumed(make, before)
    with closing(original), closing(twin):
        assert_same(run(twin, after), run(original, after))
        assert twin.episodes == original.episodes != []
        np.testing.assert_equal(twin.state_dict(), original.state_dict())


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "LunarLander-v3", TAXI])
@pytest.mark.parametrize(("before", "workers"), [(7, 0), (30, 0), (75, 0), (75, 1)])
def test_simulators_resume_bit_for_bit(name, before, workers):
    if name.startswith("Lunar"):
        pytest.importorskip("Box2D")
    kwargs = {"max_episode_steps": 30}
    assert_resumes(partial(collector_of, name, workers, num_envs=2, env_kwargs=kwargs), before, 40)


def test_a_box2d_world_that_outlives_resets_resumes_bit_for_bit():
    pytest.importorskip("Box2D")
    kwargs = {"max_episode_steps": 200}  # long enough to fall, which leaves a mark on the world
    make = partial(collector_of, "BipedalWalker-v3", num_envs=2, env_kwargs=kwargs)
    assert_resumes(make, 550, 200)


@pytest.mark.parametrize("form", FORMS[1:])
@pytest.mark.parametrize("before", [9, 11, 26])
def test_vector_envs_resume_with_their_waiting_rows(form, before):
    makers = [partial(gym.make, "CartPole-v1", max_episode_steps=n) for n in (3, 5)]
    assert_resumes(lambda: Collector(source_of(form, makers), seed=0), before, 10)


def test_numpy_cartpole_resumes_however_long_it_has_run(monkeypatch):
    monkeypatch.setattr(env_state, "REPLAY_LIMIT", 5)
    assert_resumes(lambda: collector_of(gym.make_vec("CartPole-v1", 4)), 60, 40)


def test_stateful_wrappers_resume_by_replay():
    assert_resumes(partial(collector_of, "CartPole-v1", wrappers=STATEFUL), 100, 60)


def test_an_env_with_a_state_dict_resumes_with_its_wrappers_and_generator():
    around = [{"name": "TimeLimit", "max_episode_steps": 7}, *STATEFUL]
    assert_resumes(partial(collector_of, partial(Saving, 99), wrappers=around), 18, 20)


def test_an_env_declared_replayable_resumes_with_nested_actions():
    class Declared(Spaces):
        metadata = {"replayable": True}  # noqa: RUF012

    actions = spaces.Dict(move=spaces.Box(-1, 1, (2,)), tool=spaces.Discrete(3))
    assert_resumes(partial(collector_of, partial(Declared, action_space=actions)), 13, 10)


def test_loading_touches_no_env_and_keeps_the_state():
    original, env = collector_of(Saving(9)), Saving(9)
    run(original, 4)
    twin = collector_of(env)
    twin.load_state_dict(original.state_dict())
    np.testing.assert_equal(twin.state_dict(), original.state_dict())
    assert env.episode == -1


def test_a_state_from_before_the_start_resumes_as_the_start():
    original, twin = collector_of(Spaces), collector_of(Spaces)
    twin.load_state_dict(through_json(original.state_dict()))
    assert_same(run(twin, 3), run(original, 3))


@pytest.mark.parametrize("form", ["function", "wrapped-next_step"])
def test_an_unknown_env_is_never_replayed_and_gets_fresh_seeds(form):
    made = []

    def make():
        return Collector(source_of(form, [lambda: made.append(Spaces()) or made[-1]]), seed=0)

    _, twin = resumed(make, 3)
    with pytest.warns(RlkitWarning, match="start new episodes.*not known to be a simulator"):
        rows = run(twin, 1)
    assert len(made[1].actions) == 1
    assert rows.first.all()
    assert (rows.obs[0] != run(make(), 1).obs[0]).all()


def test_a_replay_that_ends_elsewhere_starts_a_new_episode():
    class Mistaken(Counter):
        metadata = {"replayable": True}  # noqa: RUF012

    _, twin = resumed(partial(collector_of, Mistaken), 3)
    with pytest.warns(RlkitWarning, match="another observation"):
        assert run(twin, 1).first.all()


def test_the_action_log_of_an_endless_episode_is_bounded(monkeypatch):
    monkeypatch.setattr(env_state, "REPLAY_LIMIT", 5)
    original, twin = resumed(partial(collector_of, "Pendulum-v1"), 6)
    assert "actions" not in original.state_dict()["envs"][0]
    with pytest.warns(RlkitWarning, match="replay would take more than"):
        assert run(twin, 1).first.all()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"num_envs": 3}, "saved with 1 envs"), ({"wrappers": "NormalizeReward"}, "other wrappers")],
)
def test_other_envs_than_were_saved_start_new_episodes(options, message):
    original, other = collector_of("CartPole-v1"), collector_of("CartPole-v1", **options)
    run(original, 3)
    other.load_state_dict(original.state_dict())
    with pytest.warns(RlkitWarning, match=message):
        assert run(other, 1).first.all()


class Fading(gym.RewardWrapper):
    """Pays less with every step that it has ever seen."""

    seen = 0

    def reward(self, reward):
        self.seen += 1
        return reward / self.seen


def test_a_wrapper_whose_state_is_lost_is_named():
    _, twin = resumed(partial(collector_of, "CartPole-v1", wrappers=Fading), 100)
    with pytest.warns(RlkitWarning, match="wrapper Fading holds other data"):
        run(twin, 1)


def test_a_wrapper_with_a_state_dict_resumes():
    class Kept(Fading):
        def state_dict(self):
            return {"seen": self.seen}

        def load_state_dict(self, state):
            self.seen = state["seen"]

    assert_resumes(partial(collector_of, "CartPole-v1", wrappers=Kept), 100, 10)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_state_that_needs_pickle_fails_at_save_and_training_goes_on(workers):
    class Opaque(Saving):
        def state_dict(self):
            return {"socket": object()}

    with closing(collector_of(Opaque, workers)) as collector:
        run(collector, 1)
        with pytest.raises(CheckpointError, match=r"Opaque.state_dict\(\) holds .* object"):
            collector.state_dict()
        assert pairs(run(collector, 1)) == [(1, 2)]


def test_something_else_is_refused_as_a_state():
    with pytest.raises(CheckpointError, match="not a collector's state"):
        collector_of(Counter).load_state_dict({"steps": 3})


def test_plain_data_keeps_its_types():
    value = {(1, 2): [np.float32(0.1), np.float64(2), -np.inf, b"ab", {3}, deque([2**100], 4)]}
    assert repr(from_plain(through_json(to_plain(value)))) == repr(value)


def test_statistics_survive_where_the_episode_cannot():
    envs = [wrappers.NormalizeObservation(Counter()) for _ in range(2)]
    original, twin = resumed(partial(lambda todo: collector_of(next(todo)), iter(envs)), 9)
    with pytest.warns(RlkitWarning, match="start new episodes"):
        run(twin, 1)
    assert envs[1].obs_rms.count == pytest.approx(envs[0].obs_rms.count + 2)  # a reset and a step
    original.close()
