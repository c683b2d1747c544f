import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from rlkit import Cosine, Exponential, Linear
from rlkit.common.errors import ConfigError
from rlkit.common.module import Module
from rlkit.common.moments import RunningMoments
from rlkit.common.options import Count, Fraction, Scheduled, Widths

BOX, CHOICE = spaces.Box(-1, 1, (3,)), spaces.Discrete(2)


class Sample(Module):
    kind = "storage"

    def __init__(
        self, size: Count = 4, *, rate: Scheduled = 0.1, hidden: Widths = (), p: Fraction = 1
    ):
        self.size = size


class Child(Sample):
    def __init__(self, doubled: Count = 2):
        super().__init__(size=2 * doubled)


def test_options_are_converted_and_recorded():
    module = Sample(1e6, rate="linear(1e-3, 0, steps=1e5)", hidden=[np.int64(8)], p=np.float32(0.5))
    assert module.config == {
        "size": 10**6,
        "rate": Linear(1e-3, 0, 10**5),
        "hidden": (8,),
        "p": 0.5,
    }
    assert type(module.size) is int


def test_a_subclass_records_its_own_options():
    assert Child(3).config == {"doubled": 3}
    assert Child(3).fresh().size == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sise": 3}, "no option 'sise'. Did you mean 'size'"),
        ({"size": 0}, r"size must be a whole number \(at least 1\), but got 0"),
        ({"size": 1.5}, "whole number"),
        ({"size": True}, "whole number"),
        ({"p": float("nan")}, "finite number"),
        ({"rate": Linear(1, -1, 10)}, "at least 0"),
        ({"rate": "linaer(1, 0, 10)"}, "Did you mean 'linear'"),
        ({"rate": lambda progress: 0.1}, "a schedule such as Linear"),
        ({"hidden": 64}, "a sequence"),
    ],
)
def test_a_bad_option_is_refused_with_the_reason(options, message):
    with pytest.raises(ConfigError, match=message):
        Sample(**options)


def test_spaces_given_to_the_constructor_are_checked_at_build():
    assert Sample(observation_space=BOX, device="cpu").build(BOX, CHOICE).built
    assert Sample(action_space=batch_space(CHOICE, 4)).build(BOX, CHOICE).built
    with pytest.raises(ConfigError, match="was given action_space"):
        Sample(action_space=spaces.Discrete(3)).build(BOX, CHOICE)
    with pytest.raises(ConfigError, match="was given device='cuda'"):
        Sample(device="cuda").build(BOX, CHOICE)


@pytest.mark.parametrize(("kind", "halfway"), [(Linear, 2.5), (Cosine, 2.5), (Exponential, 2)])
def test_a_schedule_reaches_its_end_and_stays(kind, halfway):
    assert [kind(4, 1, steps=10)(step) for step in (0, 5, 10, 99)] == pytest.approx(
        [4, halfway, 1, 1]
    )


def test_moments_do_not_depend_on_how_rows_are_batched():
    rows, moments = np.random.default_rng(0).normal(1000, 10, (50, 2)), RunningMoments((2,))
    for piece in np.split(rows, [1, 2, 30]):
        moments.update(piece)
    np.testing.assert_allclose([moments.mean, moments.var], [rows.mean(0), rows.var(0)], rtol=1e-10)


def test_an_empty_batch_leaves_moments_as_they_were():
    moments = RunningMoments((2,))
    for rows in (np.zeros((0, 2)), np.array([[0, 1], [2, 5]]), np.zeros((0, 2))):
        moments.update(rows)
    assert (moments.count, moments.mean.tolist(), moments.var.tolist()) == (2, [1, 3], [1, 4])


@pytest.mark.parametrize("value", [10**400, float("nan"), float("-inf")])
def test_a_schedule_refuses_a_number_that_no_float_holds(value):
    with pytest.raises(ConfigError, match="needs finite numbers"):
        Linear(1, 0, steps=value)


def test_moments_stay_finite_at_a_huge_count():
    moments = RunningMoments()
    moments.load_state_dict({"count": 10**12, "mean": 5.0, "var": 4.0})
    moments.update(np.array([7.0, 3.0]))
    assert (moments.count, moments.mean, moments.var) == (10**12 + 2, 5, pytest.approx(4))
