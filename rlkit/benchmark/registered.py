"""Takes the names that a script has registered to processes that never run that script."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import cloudpickle

from rlkit.plugin import registry
from rlkit.plugin.catalog import PROGRAM
from rlkit.rollout.pool import _specs
from rlkit.rollout.worker import _register


def registrations() -> Callable[[], None]:
    """A function that gives another process this one's Gymnasium ids and `registry.add` calls."""
    entries = []
    for kind in registry.kinds:
        for entry in registry.entries(kind):
            if entry.plugin == PROGRAM:
                with suppress(Exception):  # it matters only to a run that uses it, and names it
                    entries.append(cloudpickle.dumps(entry))
    return partial(_adopt, _specs(), entries)


def _adopt(specs: Any, entries: list[bytes]) -> None:
    _register(specs)
    for pickled in entries:
        with suppress(Exception):
            entry = pickle.loads(pickled)
            registry.add(entry.kind, entry.name, entry.target, summary=entry.summary)
