"""The contract of a storage. It is fed by hand with the steps of a real run."""

import copy
from typing import Any

import numpy as np
import torch

from rlkit.common.transitions import Transitions, successors
from rlkit.testing.compare import CLOSE, expect_array, expect_same, snapshot
from rlkit.testing.contracts import networks, shared
from rlkit.testing.report import BreachError, InapplicableError
from rlkit.testing.runs import experience
from rlkit.testing.subject import Subject
from rlkit.xploit.storage import Replay

_DRAWS = 64


def contents(subject: Subject) -> None:
    """`contents` gives back the newest rows as they were stored, as many as `len` says."""
    storage, held = _filled(subject)
    expect_same(
        _kept(held),
        _kept(Transitions.concatenate(list(storage.contents()))),
        f"Among the {len(held)} rows that it holds",
        "`store` drops or rounds a field, or `contents` is not in order, the oldest first.",
    )


def inputs(subject: Subject) -> None:
    """`store` leaves the rows as they were."""
    storage = subject.module()
    for step in _steps(subject, storage):
        networks.expect_untouched("store", storage.store, transitions=step)


def shapes(subject: Subject) -> None:
    """`sample` and `draw` give as many rows as were asked for, with weights in (0, 1]."""
    replay, _ = _replay(subject)
    cause = "See `rlkit.common.batch.Batch` for each field's shape and dtype."
    for size in networks.BATCHES:
        batch, (index, weight) = replay.sample(size), replay.draw(size)
        for name in ("reward", "discount", "weight", "index"):
            dtype = torch.int64 if name == "index" else torch.float32
            expect_array(getattr(batch, name), f"sample({size}).{name}", (size,), cause, dtype)
        expect_array(index, f"The index of draw({size})", (size,), cause, np.int64)
        expect_array(weight, f"The weight of draw({size})", (size,), cause, np.float32)
        weights = np.append(weight, batch.weight.numpy())
        if not ((weights > 0) & (weights <= 1)).all():
            raise BreachError(f"It gave the weights {weights}.", "Divide them by the largest.")


def samples(subject: Subject) -> None:
    """A sampled row is the stored one that its index names, with its n-step return and discount."""
    replay, held = _replay(subject)
    batch, context = replay.sample(_DRAWS), replay.context
    start = _places(replay, batch.index.numpy())
    most = replay.inherited.get("n_step", 1) if batch.steps is None else batch.steps
    gamma = replay.inherited.get("gamma", context.options["gamma"])
    last, reward, discount = _walk(held, start, most, gamma)
    expected = {"action": held[start].action, "obs": held[start].obs, "reward": reward}
    expected |= {"next_obs": held[last].next_obs, "discount": discount, "mask": held[start].mask}
    found = {name: getattr(batch, name) for name in expected}
    found |= {name: context.obs.flatten(found[name]) for name in ("obs", "next_obs")}
    found["action"] = context.action.flatten(batch.action)
    compared = ["action"] if replay.relabels else list(expected)
    expect_same(
        {name: expected[name] for name in compared},
        {name: found[name] for name in compared},
        "In a sampled batch",
        "The columns come from different rows, a return runs past an episode's end, or a "
        "truncation is taken for a termination. Only a termination makes the discount 0.",
        CLOSE,
    )


def runs(subject: Subject) -> None:
    """`runs` gives each row amid the steps of its own episode, and `observations` its own."""
    replay, held = _replay(subject)
    index, following, reach = replay.newest(len(held)), successors(held), 3
    preceding = {later: row for row, later in enumerate(following.tolist()) if later >= 0}
    places = []
    for row in range(len(held)):
        before, after = [row], [row]
        while len(before) <= reach and before[0] in preceding:
            before.insert(0, preceding[before[0]])
        while len(after) <= reach and following[after[-1]] >= 0:
            after.append(following[after[-1]])
        places.append((before[:-1], after))
    rows, found = (
        np.array([row for a, b in places for row in a + b]),
        replay.runs(index, reach, reach),
    )
    counts = np.array([(len(before), len(after) - 1) for before, after in places]).T
    expect_same(
        {"before": counts[0], "after": counts[1], "index": index[rows], "rows": _kept(held[rows])},
        {
            "before": found.before,
            "after": found.after,
            "index": found.index,
            "rows": _kept(found.rows),
        },
        f"In runs of up to {reach} steps either way",
        "A run crosses a reset, or mixes the rows of several envs.",
    )
    cause = "`newest` or `observations` names other rows than `runs` does."
    expect_same({"obs": held.obs}, {"obs": replay.observations(index)}, "In observations", cause)


def state(subject: Subject) -> None:
    """From a checkpoint, a new one holds the same rows and draws the same next batch."""
    storage, _ = _filled(subject)
    twin = shared.restored(subject, storage)

    def seen(storage: Any) -> dict[str, Any]:
        pieces = list(storage.contents())
        rows = _kept(Transitions.concatenate(pieces)) if pieces else None
        batch = storage.sample(_DRAWS) if isinstance(storage, Replay) and pieces else None
        return snapshot({"len": len(storage), "rows": rows, "batch": batch})

    expect_same(seen(storage), seen(twin), "After loading", shared.LOST_STATE)


def _steps(subject: Subject, storage: Any) -> list[Transitions]:
    steps = experience(subject.control(), subject.steps)
    for step in steps:
        for name, (dtype, shape) in storage.context.extras.items():
            step.extras.setdefault(name, np.zeros((len(step), *shape), dtype))
    return steps


def _filled(subject: Subject) -> tuple[Any, Transitions]:
    """The storage, and the rows that it should hold."""
    storage = subject.module()
    steps = _steps(subject, storage)
    for step in steps:
        storage.store(copy.deepcopy(step))
    stored = Transitions.concatenate(steps)
    if not 0 < len(storage) <= len(stored):
        raise BreachError(
            f"Its len is {len(storage)} after {len(stored)} rows were stored.",
            "`__len__` counts the rows that it holds, over all envs.",
        )
    return storage, stored[-len(storage) :]


def _replay(subject: Subject) -> tuple[Any, Transitions]:
    if not isinstance(subject.make(), Replay):
        raise InapplicableError("it is no replay")
    return _filled(subject)


def _kept(rows: Transitions) -> dict[str, Any]:
    """Without the extras, of which a replay keeps only some."""
    return {name: value for name, value in rows.state_dict().items() if name != "extras"}


def _places(replay: Replay, index: np.ndarray) -> np.ndarray:
    place = {serial: row for row, serial in enumerate(replay.newest(len(replay)).tolist())}
    if unknown := set(index.tolist()) - place.keys():
        raise BreachError(
            f"It sampled the index {min(unknown)}, which `newest` does not list.",
            "`sample` gives places in the buffer, where it should give serial numbers.",
        )
    return np.array([place[serial] for serial in index.tolist()])


def _walk(
    rows: Transitions, start: np.ndarray, most: Any, gamma: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The last row, the return and the discount of up to `most` steps from each start."""
    following, last = successors(rows), start
    reward, discount = rows.reward[start].astype(float), np.full(len(start), gamma)
    for taken in range(1, int(np.max(most))):
        goes_on = (following[last] >= 0) & (taken < most)
        last = np.where(goes_on, following[last], last)
        reward += goes_on * discount * rows.reward[last]
        discount *= np.where(goes_on, gamma, 1)
    return last, reward, discount * ~rows.terminated[last]


CLAUSES = [shared.builds, shared.config, contents, inputs, shapes, samples, runs, state]
CLAUSES += shared.IN_TRAINING
