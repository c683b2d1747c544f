"""The contract of an intrinsic reward. It is fed by hand with the steps of a real run."""

import copy
from typing import Any

import numpy as np

from rlkit.common.transitions import Transitions
from rlkit.testing.compare import CLOSE, difference, expect_array, expect_same, snapshot
from rlkit.testing.contracts import networks, shared
from rlkit.testing.contracts.networks import BATCHES, ROWS, arrays
from rlkit.testing.generators import expect_repeatable
from rlkit.testing.report import BreachError, InapplicableError
from rlkit.testing.runs import experience
from rlkit.testing.subject import Subject


def shapes(subject: Subject) -> None:
    """It gives a finite bonus for each row, and notes (rows, note_width), for 1 row and several."""
    reward, stream = subject.module(), _stream(subject)
    cause = "`record` gives notes of another width than `note_width`, or an axis is dropped."
    for piece in (stream[:1], stream[1 : 1 + ROWS], stream[1 + ROWS :]):
        size, (bonus, notes) = len(piece), reward.watch(piece)
        expect_array(bonus, f"The bonus of {size} new rows", (size,), cause, np.float32)
        shape = (size, reward.note_width)
        expect_array(notes, f"The array of notes of {size} rows", shape, cause, np.float32)
    for size in BATCHES:
        bonus = reward.bonus(piece[:size], notes[:size])
        expect_array(bonus, f"The bonus of {size} old rows", (size,), cause, np.float32)


def rows(subject: Subject) -> None:
    """An old row's bonus does not depend on the rows that it is replayed with."""
    reward, stream, notes = _warm(subject)
    together = reward.measure(stream, notes)
    alone = [reward.measure(stream[i : i + 1], notes[i : i + 1])[0] for i in range(len(stream))]
    scale = np.abs(together).max() or 1
    expect_same(
        {"the bonus, as a share of the largest,": together / scale},
        {"the bonus, as a share of the largest,": np.array(alone) / scale},
        "For each row alone, against all in one batch",
        "`measure` normalises by the batch, or compares rows within it. Keep a memory in `record`.",
        10 * CLOSE,  # distances are differences of squares, which lose digits
    )


def inputs(subject: Subject) -> None:
    """`watch`, `bonus` and `learn` leave the rows as they were."""
    reward, stream, notes = _warm(subject)
    networks.expect_untouched("watch", subject.module().watch, rows=copy.deepcopy(stream))
    networks.expect_untouched("bonus", reward.bonus, rows=stream, notes=notes)
    before = snapshot(stream, "rows")
    reward.learn(stream)
    expect_same(before, snapshot(stream, "rows"), "After learn", "An operation in place.")


def passive(subject: Subject) -> None:
    """`measure` and `metrics` change nothing."""
    reward, stream, notes = _warm(subject)
    cause = "`measure` counts or draws. It is called again for replayed rows: do that in `record`."
    before, first = snapshot(reward.state_dict()), reward.measure(stream, notes).copy()
    reward.metrics()
    expect_same({"bonus": first}, {"bonus": reward.measure(stream, notes)}, "Asked again", cause)
    expect_same(before, reward.state_dict(), "In its state after measure and metrics", cause)


def gradients(subject: Subject) -> None:
    """`learn` moves every weight that is not frozen, and leaves it finite."""
    reward, stream = subject.module(), _stream(subject)
    learnable = {name: p for name, p in reward.networks.named_parameters() if p.requires_grad}
    if not learnable:
        raise InapplicableError("it has no weights to learn")
    before = arrays(learnable)
    for _ in range(3):  # a layer that starts at zero holds back the first gradient
        _feed(reward, stream)
    if bad := [name for name, weight in learnable.items() if not weight.isfinite().all()]:
        raise BreachError(f"{', '.join(bad)} is not finite.", "A root, a norm or a log at 0.")
    if idle := [name for name, p in learnable.items() if not difference(before[name], p)]:
        raise BreachError(
            f"`learn` left {', '.join(idle)} unchanged.",
            "The loss does not use it, or no optimiser holds it. If it is meant to stay fixed, "
            "call `requires_grad_(False)`.",
        )


def determinism(subject: Subject) -> None:
    """One seed gives the same bonuses, and the global generators are neither used nor changed."""
    stream = _stream(subject)
    expect_repeatable(lambda: _feed(subject.module(), stream))


def state(subject: Subject) -> None:
    """From a checkpoint, a new one goes on with the same bonuses."""
    reward, stream = subject.module(), _stream(subject)
    earlier, later = stream[: len(stream) // 2], stream[len(stream) // 2 :]
    _feed(reward, earlier)
    twin = shared.restored(subject, reward)
    cause = "A memory, a network or an optimiser was not passed to `self.keep`."
    expect_same(_feed(reward, later), _feed(twin, later), "After loading", cause)


def _stream(subject: Subject) -> Transitions:
    return Transitions.concatenate(experience(subject.control(), subject.steps))


def _feed(reward: Any, stream: Transitions) -> dict[str, np.ndarray]:
    """Shows it the rows a few at a time, as an agent does."""
    watched = []
    for start in range(0, len(stream), ROWS):
        piece = copy.deepcopy(stream[start : start + ROWS])
        watched.append(reward.watch(piece))
        reward.learn(piece)
    bonus, notes = map(np.concatenate, zip(*watched, strict=True))
    return {"bonus": bonus, "notes": notes}


def _warm(subject: Subject) -> tuple[Any, Transitions, np.ndarray]:
    reward, stream = subject.module(), _stream(subject)
    return reward, stream, _feed(reward, stream)["notes"]


CLAUSES = [shared.builds, shared.config, shapes, rows, inputs, passive, gradients, determinism]
CLAUSES += [state, shared.trains, shared.resumes]
