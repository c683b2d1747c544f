"""The process's global random generators, which no module may use or change."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from rlkit.testing.compare import difference, expect_same
from rlkit.testing.report import BreachError


@contextmanager
def globals_seeded(seed: int) -> Iterator[None]:
    """Seeds all three for the enclosed code, and then puts them back."""
    python, numpy, tensors = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(tensors)


def expect_globals_untouched(run: Callable[[], Any], source: str, seed: int = 1) -> Any:
    """Returns what `run` gives. `source` is what it should draw from instead."""
    with globals_seeded(seed):
        before, result = _states(), run()
        for name, state in _states().items():
            if difference(before[name], state):
                raise BreachError(
                    f"The global generator of {name} was changed.",
                    f"Something draws from it or seeds it. Draw from {source}.",
                )
    return result


def expect_repeatable(run: Callable[[], Any], source: str = "self.rng") -> None:
    """`run` gives the same whatever state the global generators are in, and leaves them so."""
    first, second = (expect_globals_untouched(run, source, seed) for seed in (1, 2))
    expect_same(
        first,
        second,
        when="In a second run with the same seed",
        cause="A generator without a seed, the time, or state that instances share, such as a "
        f"class attribute. Draw from {source}.",
    )


def _states() -> dict[str, Any]:
    return {
        "random": np.array(random.getstate()[1]),
        "numpy.random": np.random.get_state(),
        "torch": torch.get_rng_state(),
    }
