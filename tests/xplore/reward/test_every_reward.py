"""What all intrinsic rewards promise."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import rlkit
from rlkit.common.errors import ConfigError, SpaceError
from rlkit.common.module import Clock
from rlkit.common.schedules import Linear
from rlkit.common.text import Sentence
from rlkit.common.transitions import Transitions
from rlkit.plugin.specs import make_module, module_from_json, module_to_json
from rlkit.xploit.encoder import MlpEncoder
from rlkit.xplore.reward import E3B, ICM, RE3, RND, IntrinsicReward, Mixture
from tests.xplore.reward.support import PLANE, TWO, as_saved, random_rows, walk

NAMES = [entry.name for entry in rlkit.registry.entries("reward") if entry.plugin == "rlkit"]
EPISODIC = ["e3b", "pseudo_counts", "ride", "revd"]
RAW = {"weight": 1, "normalize": "none", "standardize": "none"}
NESTED = spaces.Dict(
    a=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(-1, 1, ())]),
    b=spaces.Dict(img=spaces.Box(0, 255, (5, 5, 3), np.uint8)),
)
MIXED_ACTION = spaces.Dict(move=spaces.Box(2, 5, (2, 3)), flags=spaces.MultiBinary([2, 2]))
PICTURE = spaces.Box(0, 255, (2, 36, 36), np.uint8)


def built(name, obs=PLANE, action=TWO, seed=0, **options):
    reward = make_module("reward", {"name": name, **options})
    return reward.build(obs, action, num_envs=3, seed=seed)


def experience(reward, rows):
    bonus, _ = reward.watch(rows)
    reward.learn(rows)
    return bonus


class Coordinate(IntrinsicReward):
    weight = 2

    def measure(self, rows, notes):
        return rows.next_obs[0][:, 0]


@pytest.mark.parametrize("name", NAMES)
def test_a_new_state_earns_more_than_familiar_ones(name):
    reward, loop = built(name), [(0, 0), (1, 0), (1, 1), (0, 1)]
    for _ in range(40):
        experience(reward, walk(*loop * 4, actions=([0, 1] * 8)[:-1], end="truncated"))
    bonus, _ = reward.watch(walk(*loop * 2, (4, -3), (-3, 4), actions=([0, 1] * 5)[:-1]))
    assert bonus[-1] > 1.5 * bonus[3:7].max()


@pytest.mark.parametrize("name", NAMES)
def test_the_default_bonus_is_about_as_large_as_its_weight_whatever_the_units(name):
    rows = random_rows(100)
    rows.obs, rows.next_obs = [1000 + 50 * rows.obs[0]], [1000 + 50 * rows.next_obs[0]]
    size = np.sqrt(np.square(built(name).watch(rows)[0]).mean())
    assert 0.0099 < size < (0.02 if name == "mixture" else 0.0101)


@pytest.mark.parametrize("name", NAMES)
def test_old_rows_get_the_same_bonus_in_any_order_and_change_nothing(name):
    reward, rows = built(name), random_rows(40)
    bonus, notes = reward.watch(rows)
    assert (bonus.dtype, notes.dtype) == (np.float32, np.float32)
    assert (bonus.shape, notes.shape) == ((40,), (40, reward.note_width))
    before, order = as_saved(reward.state_dict()), np.random.default_rng(0).permutation(40)
    again = reward.bonus(replace(rows[order], env=np.full(40, 99)), notes[order])
    assert_allclose(again, bonus[order], rtol=1e-4)
    assert reward.metrics()["bonus"] == pytest.approx(bonus.mean(), rel=1e-4)
    assert_equal(as_saved(reward.state_dict()), before)


@pytest.mark.parametrize("name", NAMES)
def test_rows_from_before_the_reward_was_set_get_a_finite_bonus(name):
    reward = built(name)
    assert np.isfinite(reward.bonus(random_rows(4), np.zeros((4, reward.note_width)))).all()


@pytest.mark.parametrize("name", NAMES)
def test_no_rows_and_unchanging_rows_are_harmless(name):
    reward, rows = built(name), walk(*[(7, 7)] * 20)
    assert experience(reward, rows[:0]).shape == (0,)
    assert np.isfinite([experience(reward, rows), experience(reward, rows)]).all()


@pytest.mark.parametrize("name", NAMES)
def test_a_restored_reward_goes_on_bit_for_bit(name):
    reward, restored, rows = built(name), built(name, seed=5), random_rows(90)
    experience(reward, rows[:30])
    restored.load_state_dict(as_saved(reward.state_dict()))
    assert restored.metrics() == reward.metrics()
    for part in (rows[30:60], rows[60:]):
        assert_array_equal(experience(restored, part), experience(reward, part))
    assert_equal(as_saved(restored.state_dict()), as_saved(reward.state_dict()))


@pytest.mark.parametrize("name", NAMES)
def test_the_seed_alone_decides_and_no_global_generator_moves(name):
    rows, before = random_rows(20), (torch.get_rng_state().numpy(), np.random.get_state())
    reward = built(name)
    first = experience(reward, rows)
    assert_array_equal(experience(reward.bind(reward.context), rows), first)
    assert (experience(built(name, seed=1), rows) != first).any()
    assert_equal((torch.get_rng_state().numpy(), np.random.get_state()), before)


@pytest.mark.parametrize("name", NAMES)
def test_nested_observations_and_actions_are_all_seen(name):
    rows = random_rows(12, NESTED, MIXED_ACTION)
    plain = experience(built(name, NESTED, MIXED_ACTION), rows)
    for index in range(len(rows.obs)):
        changed = rows[np.arange(12)]
        for side in (changed.obs, changed.next_obs):
            side[index] = side[index][::-1]
        assert (experience(built(name, NESTED, MIXED_ACTION), changed) != plain).any()


@pytest.mark.parametrize("name", ["rnd", "ride", "re3"])
@pytest.mark.parametrize("space", [PICTURE, spaces.Discrete(9)], ids=["picture", "discrete"])
def test_pictures_and_choices_are_observations_too(name, space):
    assert experience(built(name, space), random_rows(8, space)).std() > 0


def test_a_grid_of_codes_is_not_standardised():
    space = spaces.Dict(image=spaces.Box(0, 255, (7, 7, 3), np.uint8), mission=Sentence(3))
    rows = random_rows(8, space)
    plain = built("rnd", space, standardize="none")
    assert_array_equal(experience(built("rnd", space), rows), experience(plain, rows))


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"re3", "rise", "revd", "mixture"}))
def test_learning_lowers_the_loss_in_minibatches(name, backend):
    reward, rows = built(name, batch_size=8, lr=0.003), random_rows(20)
    experience(reward, rows)
    start = reward.metrics()["bonus_loss"]
    for _ in range(9):
        reward.learn(rows)
    assert reward.metrics()["bonus_loss"] < 0.8 * start
    assert reward.optimizer.steps == 10 * 3
    assert (reward.native_pieces() == {"mlp": None}) == (backend == "native")


@pytest.mark.parametrize("name", ["rnd", "disagreement", "girm"])
def test_a_random_embedding_stays_as_it_is(name):
    reward = built(name)
    before = as_saved(dict(reward.embedding.state_dict()))
    experience(reward, random_rows(20))
    assert_equal(as_saved(dict(reward.embedding.state_dict())), before)


@pytest.mark.parametrize("name", EPISODIC)
@pytest.mark.parametrize("ending", [0, 0.1])
def test_splitting_a_rollout_over_calls_changes_no_raw_bonus(name, ending):
    rows = random_rows(450, ending=ending)
    options = RAW | ({} if name == "e3b" else {"capacity": 20})
    split = built(name, **options)
    parts = [split.watch(rows[part])[0] for part in np.split(np.arange(450), [1, 2, 3, 40, 200])]
    assert_allclose(np.concatenate(parts), built(name, **options).watch(rows)[0], rtol=1e-3)


@pytest.mark.parametrize("name", ["e3b", "pseudo_counts", "ride"])
@pytest.mark.parametrize("mark", ["terminated", "truncated", "first", "other env", "nothing"])
def test_a_state_is_new_again_only_in_another_episode(name, mark):
    path = (1, 2), (-3, 1)
    again = walk(*path, first=mark == "first", env=int(mark == "other env"))
    bonus, _ = built(name, **RAW).watch(Transitions.concatenate([walk(*path, end=mark), again]))
    if mark == "nothing":
        assert bonus[1] < 0.75 * bonus[0]
    else:
        assert bonus[1] == pytest.approx(bonus[0], rel=1e-4)


@pytest.mark.parametrize("name", [*EPISODIC, "re3"])
def test_an_endless_episode_takes_no_more_memory(name):
    reward = built(name, **({} if name == "e3b" else {"capacity": 10}))

    def size(state):
        if isinstance(state, dict | list):
            return sum(map(size, state.values() if isinstance(state, dict) else state))
        return np.size(state)

    sizes = []
    for seed in range(2):
        reward.watch(random_rows(100, seed=seed, ending=0))
        sizes.append(size(as_saved(reward.state_dict())))
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize(
    ("normalize", "expected"), [("none", [1, 7]), ("rms", [1 / 5, 7 / 5]), ("standard", [-1, 1])]
)
def test_the_bonus_is_normalised_and_then_weighted(normalize, expected):
    reward = Coordinate(normalize=normalize).build(PLANE, TWO)
    assert_allclose(reward.watch(walk((0, 0), (1, 0), (7, 0)))[0], 2 * np.array(expected))


def test_normalisation_forgets_large_bonuses_of_long_ago():
    reward, small = Coordinate().build(PLANE, TWO), walk(*[(1, 0)] * 10_001)
    reward.watch(walk(*[(100, 0)] * 10_001))
    for _ in range(25):
        bonus, _ = reward.watch(small)
    assert bonus[0] == pytest.approx(2, rel=0.01)


def test_the_weight_decays_by_the_agents_clock_or_else_by_the_rows_watched():
    reward, rows = Coordinate(weight=Linear(1, 0, steps=10)).build(PLANE, TWO), walk(*[(1, 0)] * 3)
    assert_allclose(reward.watch(rows)[0], 0.8)
    clock = Clock(steps=5)
    reward.bind(replace(reward.context, clock=clock))
    assert_allclose(reward.watch(rows)[0], 0.5)
    clock.steps = 10
    assert_array_equal(reward.bonus(rows, np.zeros((2, 0))), 0)


def test_a_mixture_adds_its_members_with_their_own_weights():
    members = [Coordinate(weight=3, normalize="none"), {"name": "ride", "weight": 0.5}, "e3b"]
    mixture, rows = Mixture(members, weight=2).build(PLANE, TWO, num_envs=3), random_rows(20)
    alone = [member.fresh().bind(member.context).watch(rows) for member in mixture.rewards]
    bonus, notes = mixture.watch(rows)
    assert [member.weight for member in mixture.rewards] == [3, 0.5, 0.01]
    assert_allclose(bonus, 2 * sum(own for own, _ in alone))
    assert_array_equal(notes, np.concatenate([own for _, own in alone], 1))
    assert_allclose(mixture.bonus(rows, notes), bonus, rtol=1e-5)
    assert not members[0].built


def test_a_mixture_starts_from_what_a_built_member_has_learned():
    member, rows = built("rnd", normalize="none"), random_rows(64)
    experience(member, rows)
    mixture, notes = Mixture([member]).build(PLANE, TWO, seed=5), np.zeros((64, 0))
    assert_array_equal(mixture.bonus(rows, notes), member.bonus(rows, notes))


@pytest.mark.parametrize(
    ("raw", "fault"),
    [(np.zeros((3, 1)), r"shape \(3, 1\)"), (0.5, "a float"), (np.full(3, np.nan), "not finite")],
)
def test_a_wrong_bonus_is_blamed_on_its_module(raw, fault):
    class Wrong(IntrinsicReward):
        def measure(self, rows, notes):
            return raw

    with pytest.raises(rlkit.RlkitError, match=f"Wrong .*{fault}"):
        Wrong().build(PLANE, TWO).watch(random_rows(3))


def test_a_mixture_goes_through_json():
    decay = Linear(1, 0, steps=9)
    mixture = Mixture([RND(encoder=MlpEncoder((8,))), "re3", {"name": "e3b", "weight": decay}])
    copy = module_from_json(json.loads(json.dumps(module_to_json(mixture))))
    assert repr(copy.rewards) == repr(mixture.rewards)


def test_a_given_encoder_is_copied_with_its_weights_and_never_trained():
    layers = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.Dropout())
    for encoder in (MlpEncoder((4,)).build(PLANE, TWO, seed=7), layers):
        before, generator = next(encoder.parameters()).clone(), torch.get_rng_state()
        reward = built("icm", encoder=encoder)
        assert next(reward.networks.parameters()).equal(before)
        experience(reward, random_rows(8))
        assert not next(reward.networks.parameters()).equal(before)
        assert next(encoder.parameters()).equal(before)
        assert torch.get_rng_state().equal(generator)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ICM(wieght=1), "Did you mean 'weight'"),
        (lambda: RE3(lr=1e-3), "no option 'lr'"),
        (lambda: E3B(weight=-1), "at least 0"),
        (lambda: RE3(k=5, capacity=5), "Raise capacity"),
        (lambda: Mixture([]), "must be a list of rewards"),
        (lambda: Mixture(["rdn"]), "no reward 'rdn'"),
        (lambda: Mixture([3]), "takes rewards or their names"),
        (lambda: built("icm", encoder=3), "must be an encoder"),
        (lambda: built("e3b").watch(walk((0, 0), (1, 1), env=3)), "num_envs=3"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(ConfigError, match=message):
        make()


def test_a_refused_build_leaves_the_reward_as_it_was():
    reward = built("rnd", encoder=MlpEncoder().build(PLANE, TWO))
    experience(reward, random_rows(8))
    before = as_saved(reward.state_dict())
    with pytest.raises(SpaceError, match="was built for"):
        reward.build(spaces.Discrete(3), TWO)
    assert_equal(as_saved(reward.state_dict()), before)
