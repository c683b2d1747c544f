"""Real transitions that wait until there are enough of them for a full batch."""

from collections.abc import Iterable

import numpy as np

from rlkit.common.transitions import Transitions


def select(rows: Transitions, index: np.ndarray) -> Transitions:
    """`rows[index]`, in a third of the time."""
    return _like(rows, [column.take(index, 0) for column in columns_of(rows)])


def split(rows: Transitions, count: int) -> tuple[Transitions, Transitions | None]:
    """The first `count` rows, and the others if there are any."""
    return (rows, None) if len(rows) <= count else _split(rows, columns_of(rows), count)


def join(waiting: Transitions | None, new: Transitions) -> Transitions:
    """Both, with the extras of `new`."""
    return new if waiting is None else _like(new, _joined(waiting, new))


def top_up(
    waiting: Transitions | None, new: Transitions, count: int
) -> tuple[Transitions | None, Transitions | None]:
    """The oldest `count` rows if there are that many, and the rows that go on waiting.

    With next-step autoreset this runs on most steps, so it works on flat lists of arrays.
    """
    columns = columns_of(new) if waiting is None else _joined(waiting, new)
    rows = len(columns[0])
    if rows <= count:
        whole = _like(new, columns) if rows else None
        return (whole, None) if rows == count else (None, whole)
    return _split(new, columns, count)


def columns_of(rows: Transitions, like: Transitions | None = None) -> list[np.ndarray]:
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


def from_columns(
    columns: list[np.ndarray], leaves: int, actions: int, masked: bool, names: Iterable[str]
) -> Transitions:
    """The inverse of `columns_of`, given the numbers of leaves and the names of the extras."""
    reward, terminated, truncated, env, first, *rest = columns
    end = 2 * leaves + actions
    obs, next_obs, action = rest[:leaves], rest[leaves : 2 * leaves], rest[2 * leaves : end]
    mask = next_mask = None
    if masked:
        mask, next_mask, end = rest[end], rest[end + 1], end + 2
    extras = dict(zip(names, rest[end:], strict=True))
    return Transitions(
        obs, action, reward, next_obs, terminated, truncated, env, first, mask, next_mask, extras
    )


def _joined(waiting: Transitions, new: Transitions) -> list[np.ndarray]:
    pairs = zip(columns_of(waiting, new), columns_of(new), strict=True)
    return list(map(np.concatenate, pairs))


def _split(
    example: Transitions, columns: list[np.ndarray], count: int
) -> tuple[Transitions, Transitions]:
    ready, rest = slice(count), slice(count, None)
    return _like(example, [c[ready] for c in columns]), _like(example, [c[rest] for c in columns])


def _like(example: Transitions, columns: list[np.ndarray]) -> Transitions:
    masked = example.mask is not None
    return from_columns(columns, len(example.obs), len(example.action), masked, example.extras)
