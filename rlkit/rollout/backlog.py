"""Real transitions that wait until there are enough of them for a full batch."""

import numpy as np

from rlkit.common.transitions import Transitions


def select(rows: Transitions, index: np.ndarray) -> Transitions:
    """`rows[index]`, in a third of the time."""
    return _like(rows, [column.take(index, 0) for column in _columns(rows)])


def top_up(
    waiting: Transitions | None, new: Transitions, count: int
) -> tuple[Transitions | None, Transitions | None]:
    """The oldest `count` rows if there are that many, and the rows that go on waiting.

    With next-step autoreset this runs on most steps, so it works on flat lists of arrays.
    """
    rows, columns = len(new), _columns(new)
    if waiting is not None:
        rows += len(waiting)
        columns = list(map(np.concatenate, zip(_columns(waiting, new), columns, strict=True)))
    if rows <= count:
        whole = _like(new, columns) if rows else None
        return (whole, None) if rows == count else (None, whole)
    ready, rest = slice(count), slice(count, None)
    return _like(new, [c[ready] for c in columns]), _like(new, [c[rest] for c in columns])


def _columns(rows: Transitions, like: Transitions | None = None) -> list[np.ndarray]:
    """Extras are laid out as in `like`. One that the actor did not give before is zero."""
    columns = [rows.reward, rows.terminated, rows.truncated, rows.env, rows.first]
    columns += rows.obs + rows.next_obs + rows.action
    if rows.mask is not None and rows.next_mask is not None:
        columns += rows.mask, rows.next_mask
    for name, example in (rows if like is None else like).extras.items():
        extra = rows.extras.get(name)
        if extra is None or extra.shape[1:] != example.shape[1:]:
            extra = np.zeros((len(rows), *example.shape[1:]), example.dtype)
        columns.append(extra)
    return columns


def _like(example: Transitions, columns: list[np.ndarray]) -> Transitions:
    reward, terminated, truncated, env, first, *rest = columns
    leaves = len(example.obs)
    end = 2 * leaves + len(example.action)
    obs, next_obs, action = rest[:leaves], rest[leaves : 2 * leaves], rest[2 * leaves : end]
    mask = next_mask = None
    if example.mask is not None:
        mask, next_mask, end = rest[end], rest[end + 1], end + 2
    extras = dict(zip(example.extras, rest[end:], strict=True))
    return Transitions(
        obs, action, reward, next_obs, terminated, truncated, env, first, mask, next_mask, extras
    )
