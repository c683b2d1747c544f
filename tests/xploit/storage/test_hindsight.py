"""Hindsight replay on its own, on walks whose every position names its env, episode and step."""

import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

from rlkit.common.errors import ConfigError, EnvError, RlkitWarning, SpaceError
from rlkit.xploit.storage import HindsightReplay
from tests.xploit.storage.replays import CHOICE, NUMBER, arrays, everything

pytestmark = pytest.mark.filterwarnings("error::rlkit.RlkitWarning")

SPACE = spaces.Dict(achieved_goal=NUMBER, desired_goal=NUMBER, observation=NUMBER)
NEVER = -1.0  # the goal that the walks aim at


def reached(achieved, desired, info):
    return achieved[..., 0] == desired[..., 0]


def pay(achieved, desired, info):
    return reached(achieved, desired, info) - 1.0


def make(capacity=100, space=SPACE, num_envs=1, **options):
    replay = HindsightReplay(capacity, **{"compute_reward": pay, **options})
    return replay.build(space, CHOICE, num_envs=num_envs)


def step(replay, at, goal=NEVER, terminated=False, truncated=False, **more):
    """Each env goes from its position in `at` to the next."""
    at = np.reshape(at, (-1, 1)).astype(np.float32)
    goal, n = np.full_like(at, goal), len(at)
    obs, next_obs = (
        {"achieved_goal": x, "desired_goal": goal, "observation": -x} for x in (at, at + 1)
    )
    ends = np.full(n, terminated), np.full(n, truncated)
    replay.add(obs, np.zeros(n, int), pay(at + 1, goal, {}), next_obs, *ends, **more)


def walk(replay, length, goal=NEVER, end="truncated"):
    for at in range(length):
        step(replay, at, goal, **{end: at == length - 1})
    return replay


def told(replay, count=2000):
    """Sampled rows as (position, goal, next position, reward, discount)."""
    batch = replay.sample(count)
    assert batch.obs["desired_goal"].equal(batch.next_obs["desired_goal"])
    assert batch.next_obs["observation"].equal(-batch.next_obs["achieved_goal"])
    columns = batch.obs["achieved_goal"], batch.obs["desired_goal"], batch.next_obs["achieved_goal"]
    columns += batch.reward, batch.discount
    return list(zip(*(column.flatten().tolist() for column in columns), strict=True))


@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
@pytest.mark.parametrize("horizon", [None, 2])
def test_goals_come_from_just_the_held_steps_of_the_rows_episode(backend, strategy, horizon):
    lengths, capacity = np.array([3, 5, 7]), 32
    replay, added = make(capacity, num_envs=3, strategy=strategy, horizon=horizon), []
    for time in range(19):  # the ring wraps, and every env ends up amid an episode
        episode, place = np.divmod(time, lengths)
        at = 1000 * np.arange(3) + 100 * episode + place
        step(replay, at, truncated=place == lengths - 1)
        added += at.tolist()

    held, wanted = added[-capacity:], set()
    for at in held:
        near = [x for x in held if x // 100 == at // 100 and abs(x - at) <= (horizon or 99)]
        sources = {"future": [x for x in near if x >= at], "final": near[-1:], "episode": near}
        wanted |= {(at, NEVER), *((at, source + 1) for source in sources[strategy])}
    assert {row[:2] for row in told(replay, 10_000)} == wanted


@pytest.mark.parametrize(("options", "k"), [({}, 4), ({"k": 0.5}, 0.5)])
def test_k_rows_are_relabelled_for_each_that_is_not_and_goals_are_drawn_evenly(options, k):
    goals = [goal for at, goal, *_ in told(walk(make(**options), 4), 20_000) if at == 0]
    counts = [goals.count(goal) for goal in (NEVER, 1, 2, 3, 4)]
    shares = np.array([1, *[k / 4] * 4]) / (k + 1)
    assert stats.chisquare(counts, shares * len(goals)).pvalue > 0.001


def test_a_start_that_only_first_marks_divides_episodes():
    replay = make()
    step(replay, 0)
    step(replay, 1, first=[True])
    assert {row[:2] for row in told(replay)} == {(0, NEVER), (0, 1), (1, NEVER), (1, 2)}


@pytest.mark.parametrize("n_step", [1, 3])
@pytest.mark.parametrize("how", [{}, {"compute_terminated": reached}, {"ends_on_success": True}])
def test_an_n_step_transition_is_what_the_walk_would_have_given_for_its_goal(backend, n_step, how):
    def expected(start, goal):
        at, reward, discount = start, 0, 1
        while at < min(start + n_step, 5) and discount:
            at += 1
            reward -= discount * (at != goal)
            discount *= 0 if how and at == goal else 0.5
        return start, goal, at, reward, discount

    replay = walk(make(strategy="episode", n_step=n_step, gamma=0.5, **how), 5)
    wanted = {expected(start, goal) for start in range(5) for goal in (NEVER, 1, 2, 3, 4, 5)}
    assert set(told(replay)) == wanted


@pytest.mark.parametrize("how", [{"compute_terminated": reached}, {"ends_on_success": True}])
def test_an_end_by_success_goes_with_its_goal_and_a_fall_stays(how):
    def discounts(goal):
        replay = walk(make(strategy="episode", gamma=0.5, **how), 2, goal, "terminated")
        return {row[1]: row[4] for row in told(replay) if row[0] == 1}

    assert discounts(goal=2) == {1: 0.5, 2: 0}
    assert discounts(goal=NEVER) == {1: 0, 2: 0, NEVER: 0}


def test_an_env_that_seems_to_end_on_success_without_saying_so_gets_one_warning():
    replay = walk(make(), 2, goal=2, end="terminated")
    with pytest.warns(RlkitWarning, match="ends_on_success=True"):
        rows = told(replay)
    assert all((discount == 0) == (at == 1) for at, *_, discount in rows + told(replay))
    told(walk(make(ends_on_success=False), 2, goal=2, end="terminated"))
    told(walk(make(), 2, end="terminated"))


def test_a_reward_that_disagrees_with_what_was_paid_is_warned_of():
    replay = walk(make(compute_reward=lambda *goals: 10 * pay(*goals)), 3)
    with pytest.warns(RlkitWarning, match="gives -10 for a step that paid -1"):
        replay.sample(4)


def test_the_next_mask_is_that_of_the_step_where_the_new_goal_ends_the_transition():
    replay, masks = make(n_step=3, ends_on_success=True), np.eye(2, dtype=bool)[:, None]
    for at in range(5):
        step(replay, at, mask=masks[at % 2], next_mask=masks[(at + 1) % 2])
    batch = replay.sample(200)
    assert batch.next_mask[:, 1].equal(batch.next_obs["achieved_goal"][:, 0] % 2 == 1)


@pytest.mark.parametrize(
    "ends",
    [
        lambda achieved, desired, info: bool(np.linalg.norm(achieved - desired) < 0.5),
        lambda achieved, desired, info: achieved.item() == desired.item(),
        lambda achieved, desired, info: achieved[0] == desired[0],
        lambda achieved, desired, info: achieved == desired,
    ],
)
@pytest.mark.parametrize("size", [1, 40])
def test_functions_of_one_pair_give_what_batched_ones_do(ends, size):
    one, batched = (walk(make(compute_terminated=f, n_step=2), 5) for f in (ends, reached))
    assert [told(one, n) for n in (size, 40)] == [told(batched, n) for n in (size, 40)]


def test_nested_goals_of_different_dtypes_are_relabelled_whole():
    def goal(dtype):
        return spaces.Dict(place=spaces.Box(0, 9, (2,), dtype), room=spaces.Discrete(9))

    def seen(at):
        now, aim = ({"place": np.full((1, 2), x), "room": [x]} for x in (at, 8))
        return {"achieved_goal": now, "desired_goal": aim}

    space = spaces.Dict(achieved_goal=goal(np.float64), desired_goal=goal(np.float32))
    replay = make(space=space, compute_reward=lambda a, d, info: a["room"] - d["room"])
    for at in range(3):
        replay.add(seen(at), [0], [at + 1 - 8], seen(at + 1), [False], [False])
    batch = replay.sample(200)
    aim = batch.obs["desired_goal"]
    assert set(aim["room"].tolist()) == {1, 2, 3, 8}
    assert (aim["place"] == aim["room"][:, None]).all()
    assert (batch.reward == batch.next_obs["achieved_goal"]["room"] - aim["room"]).all()


def test_the_rows_held_keep_their_goals():
    replay = walk(make(), 5)
    replay.sample(100)
    rows = everything(replay)
    assert (rows.obs[1] == NEVER).all()
    assert (rows.next_obs[1] == NEVER).all()
    assert (rows.reward == -1).all()


def test_a_loaded_state_gives_the_same_samples(backend):
    replay = walk(make(8, n_step=2, ends_on_success=True), 11)
    step(replay, 20)
    replay.sample(5)
    resumed = replay.fresh().build(SPACE, CHOICE, seed=9)
    resumed.load_state_dict(replay.state_dict())
    for each in (replay, resumed):
        step(each, 21)
    np.testing.assert_equal(*(arrays(each.sample(64), each) for each in (replay, resumed)))


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"space": NUMBER}, SpaceError, "needs a Dict"),
        ({"space": spaces.Dict(achieved_goal=NUMBER)}, SpaceError, "'desired_goal'"),
        ({"space": spaces.Dict(achieved_goal=NUMBER, desired_goal=CHOICE)}, SpaceError, "not fit"),
        ({"compute_reward": None}, ConfigError, "needs compute_reward"),
        ({"compute_reward": "pay"}, ConfigError, "must be a function"),
        ({"compute_terminated": reached, "ends_on_success": True}, ConfigError, "Give one"),
        ({"strategy": "random"}, ConfigError, "'future' or 'final' or 'episode'"),
        ({"k": 0}, ConfigError, "above 0"),
    ],
)
def test_what_cannot_work_is_refused(options, error, words):
    with pytest.raises(error, match=words):
        make(**options)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda achieved, desired, info: info["crashed"], "KeyError.*empty info"),
        (lambda achieved, desired, info: np.nan, "one finite number"),
        (lambda achieved, desired, info: [0.0] * 7, "one finite number"),
    ],
)
def test_a_reward_function_that_fails_is_named(function, words):
    with pytest.raises(EnvError, match=f"compute_reward .*{words}"):
        walk(make(compute_reward=function), 3).sample(8)


def test_priorities_are_refused():
    with pytest.raises(ConfigError, match="samples every row evenly"):
        walk(make(), 2).update([0], [1.0])


def test_a_normaliser_counts_the_goals_that_relabelling_gives():
    replay = make()
    step(replay, 5)
    achieved, desired, _ = replay.as_sampled(next(replay.contents()))
    assert (achieved[:, 0].tolist(), desired[:, 0].tolist()) == ([5, 5], [NEVER, 6])
