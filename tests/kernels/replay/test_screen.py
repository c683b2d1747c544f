"""The screen, in C++ and on its reference."""

import numpy as np
import pytest

from rlkit.kernels.replay import ReplayKernels, Rule

FLOATS, BYTES = Rule(np.dtype(np.float32), (2,)), Rule(np.dtype(np.uint8), (2,))
CHOICES = Rule(np.dtype(np.int64), (2,), (-1, 1))


@pytest.mark.parametrize(
    ("rule", "value", "passes"),
    [
        (FLOATS, np.array([1, -3e38], np.float32), True),
        (FLOATS, np.array([1, 2.0]), True),
        (FLOATS, np.array([1, 1e39]), False),
        (FLOATS, np.array([1, np.nan], np.float32), False),
        (FLOATS, np.array([-np.inf, 1], np.float32), False),
        (FLOATS, np.ones(4, np.float32)[::2], False),
        (FLOATS, np.ones(2, ">f4"), False),
        (FLOATS, np.ones(3, np.float32), False),
        (FLOATS, np.ones((2, 1), np.float32), False),
        (FLOATS, [1.0, 2.0], False),
        (Rule(np.dtype(np.float16), (2,)), np.ones(2, np.float16), False),
        (BYTES, np.array([0, 255], np.uint8), True),
        (BYTES, np.array([0, 256]), False),
        (CHOICES, np.array([-1, 1]), True),
        (CHOICES, np.array([0, 2]), False),
        (CHOICES, np.array([-2, 0]), False),
        (CHOICES, np.array([0.5, 1]), False),
    ],
)
def test_only_what_is_plainly_fit_passes(backend, rule, value, passes):
    screen = ReplayKernels().screen([BYTES, rule])
    assert screen.doubts([np.zeros(2, np.uint8), value]) == ([] if passes else [1])
