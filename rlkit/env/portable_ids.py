"""Takes the ids that this process has registered with Gymnasium to another process."""

import pickle
import sys
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import cloudpickle
import gymnasium as gym

from rlkit.env.makers import portable

# In a process that multiprocessing has spawned, the user's script has this name in place of
# `__main__`. Workers cannot import it, so what it defines must travel whole.
if getattr(_script := sys.modules.get("__mp_main__"), "__name__", None) == "__mp_main__":
    cloudpickle.register_pickle_by_value(_script)


def packed_ids() -> list[tuple[bytes, bytes | None]]:
    """The ids registered in this process, for a function that calls `gym.make` in a worker."""
    specs = []
    for spec in gym.registry.values():
        with suppress(Exception):  # an id that cannot be sent matters only if it is used
            entry_point = portable(spec).entry_point
            deferred = cloudpickle.dumps(entry_point) if callable(entry_point) else None
            named = None if deferred else entry_point
            bare = replace(spec, entry_point=named, vector_entry_point=None)
            specs.append((cloudpickle.dumps(bare), deferred))
    return specs


def register_ids(specs: list[tuple[bytes, bytes | None]]) -> None:
    """Adds the parent's ids. Their entry points are unpickled only if used: one may need torch."""
    warnings.filterwarnings("ignore", message=".*Overriding environment")
    for pickled, entry_point in specs:
        with suppress(Exception):  # if the id is needed after all, making it names it
            spec = pickle.loads(pickled)
            if entry_point is not None:
                spec = replace(spec, entry_point=partial(_create, entry_point))
            gym.registry[spec.id] = spec


def _create(entry_point: bytes, /, **kwargs: Any) -> Any:
    return pickle.loads(entry_point)(**kwargs)
