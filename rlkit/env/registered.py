"""Takes the names that a script has registered to processes that never run that script."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import cloudpickle

from rlkit.env.portable_ids import packed_ids, register_ids
from rlkit.plugin import registry
from rlkit.plugin.catalog import PROGRAM


def registrations() -> Callable[[], None]:
    """A function that gives another process this one's Gymnasium ids and `registry.add` calls."""
    entries = []
    for kind in registry.kinds:
        for entry in registry.entries(kind):
            if entry.plugin == PROGRAM:
                with suppress(Exception):  # it matters only to a run that uses it, and names it
                    entries.append(cloudpickle.dumps(entry))
    return partial(_adopt, packed_ids(), entries)


def _adopt(specs: Any, entries: list[bytes]) -> None:
    register_ids(specs)
    for pickled in entries:
        with suppress(Exception):
            entry = pickle.loads(pickled)
            registry.add(entry.kind, entry.name, entry.target, summary=entry.summary)
