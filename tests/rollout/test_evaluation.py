from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from rlkit.common.errors import ConfigError, EnvError, RlkitWarning
from rlkit.env import EnvSource
from rlkit.rollout import Collector, evaluate
from tests.envs import Counter, Spaces
from tests.rollout.support import FORMS, Closing, assert_same, collector_of, policy, run, source_of


def play(source, episodes, seed=0, **options):
    explore = policy(source.action_space)
    return evaluate(lambda *a: explore(*a)[0], source, episodes=episodes, seed=seed, **options)


class Drawn(Counter):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        return np.full((2, 2, 3), self.observe()[0], np.uint8)


@pytest.mark.parametrize("form", FORMS)
def test_short_episodes_are_not_favoured(form):
    result = play(source_of(form, [partial(Counter, 1), partial(Counter, 9)]), 5, own=True)
    assert result.lengths.tolist() == result.returns.tolist() == [1, 9, 1, 9, 1]
    assert result.mean_return == 21 / 5
    assert result.success_rate is None


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("make", [lambda: "CartPole-v1", lambda: gym.make_vec("CartPole-v1", 3)])
def test_a_seed_repeats_its_episodes(make, own):
    source = EnvSource(make())
    first, again, other = (play(source, 7, seed, own=own).returns.tolist() for seed in (0, 0, 1))
    assert first == again != other
    assert len(first) == 7


def test_results_do_not_depend_on_how_many_envs_play():
    batched = play(EnvSource("CartPole-v1"), 20)
    alone = play(EnvSource(gym.make("CartPole-v1")), 20, own=True)
    assert batched.returns.tolist() == alone.returns.tolist()


def test_an_async_env_without_shared_memory_can_be_used_again():
    vector = AsyncVectorEnv([partial(Counter, 3)], shared_memory=False)
    assert [play(EnvSource(vector), 1, own=True).lengths[0] for _ in range(2)] == [3, 3]
    vector.close()


@pytest.mark.parametrize("make", [lambda: "CartPole-v1", lambda: gym.make("CartPole-v1"), Spaces])
def test_training_is_undisturbed(make):
    source = EnvSource(make())
    evaluated, plain = Collector(source, seed=0), collector_of(make())
    assert_same(run(evaluated, 3), run(plain, 3))
    play(source, 3)
    assert_same(run(evaluated, 30), run(plain, 30))


def test_an_unknown_env_gets_one_copy_which_is_closed():
    made = []
    source = EnvSource(lambda: made.append(Closing()) or made[-1])
    play(source, 5)
    assert [(env.episode, env.closed) for env in made] == [(-1, 0), (5, 1)]


def test_a_dedicated_env_is_kept_between_evaluations():
    made = []
    source = EnvSource(lambda: made.append(Closing()) or made[-1])
    for _ in range(2):
        play(source, 1, own=True)
    assert [env.closed for env in made] == [0]


def test_masks_and_episode_starts_reach_the_policy():
    firsts = []

    def act(obs, mask, first):
        firsts.append(bool(first[0]))
        return [mask.argmax(axis=1)]

    evaluate(act, EnvSource(Spaces(length=2, masked=True)), episodes=2, seed=0)
    assert firsts == [True, False, True, False]


def test_an_episode_that_reports_nothing_counts_as_a_failure():
    class Judged(Counter):
        def step(self, action):
            return *super().step(action)[:4], {"is_success": True} if self.episode == 0 else {}

    assert play(EnvSource(Judged), 4).success_rate == 1 / 4


@pytest.mark.parametrize("form", ["copy", "sync", "wrapped-next_step"])
def test_frames_show_the_episodes_in_order(form):
    own = form != "copy"
    source = source_of(form, [partial(Drawn, "rgb_array")] * 2) if own else EnvSource(Drawn)
    frames = []
    play(source, 2, own=own, on_frame=frames.append)
    assert [frame[0, 0, 0] for frame in frames] == [0, 1, 2, 100, 101, 102]


@pytest.mark.parametrize("own", [False, True])
def test_frames_need_an_env_that_renders(own):
    with pytest.raises(ConfigError, match="rgb_array"):
        play(EnvSource(Counter), 1, own=own, on_frame=print)


def test_an_endless_episode_is_cut_with_a_warning():
    with pytest.warns(RlkitWarning, match="2 of 2 evaluation episodes had not ended after 10"):
        result = play(EnvSource(Counter(np.inf)), 2, max_steps=10)
    assert result.lengths.tolist() == [10, 10]


def test_a_time_limit_outranks_the_cap():
    source = EnvSource(gym.wrappers.TimeLimit(Counter(np.inf), 15))
    assert play(source, 1, max_steps=10).lengths.tolist() == [15]


def test_an_endless_vector_env_is_an_error():
    source = EnvSource(gym.vector.VectorWrapper(SyncVectorEnv([partial(Counter, np.inf)])))
    with pytest.raises(EnvError, match="TimeLimit"):
        play(source, 1, own=True, max_steps=10)


def test_no_episodes_is_refused():
    with pytest.raises(ConfigError, match="number of episodes"):
        play(EnvSource(Counter), 0)


class Shared(gym.wrappers.RecordEpisodeStatistics):
    def step(self, action):
        *result, info = super().step(action)
        return *result, info | {"agent_returns": {"half": self.episode_returns / 2}}


def test_each_agents_returns_are_in_the_order_of_the_episodes():
    result = play(EnvSource("CartPole-v1", wrappers=Shared), 20)
    assert len(set(result.returns)) > 1
    assert (2 * result.agent_returns["half"]).tolist() == result.returns.tolist()
    assert play(EnvSource("CartPole-v1"), 1).agent_returns == {}
