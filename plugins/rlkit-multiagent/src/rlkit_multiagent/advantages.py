"""Each agent's advantages, along its own stay in an episode."""

from collections.abc import Callable

import numpy as np

from rlkit.common.codec import Codec, Leaves
from rlkit.common.errors import ConfigError
from rlkit.common.transitions import Transitions
from rlkit.kernels.returns import gae


def team_gae(
    codec: Codec,
    rows: Transitions,
    successor: np.ndarray,
    value: np.ndarray,
    critics: Callable[[Leaves], np.ndarray],
    *,
    gamma: float,
    lam: float,
    spread: float,
) -> np.ndarray:
    """GAE as (rows, agents), on rewards divided by `spread`. Cells of absent agents mean nothing.

    An agent's trace stops where it leaves. If it was truncated, its last step is bootstrapped
    from the value that its final observation would have had if it had stayed.
    """
    after = codec.unflatten(rows.next_obs)
    _check_rewards(rows.reward, after["reward"])
    stays, truncated = after["present"] > 0, after["truncated"] > 0
    terminated = (after["terminated"] > 0) | rows.terminated[:, None]
    next_value = value[successor]
    if (last := (successor < 0) & stays.any(1)).any():
        next_value[last] = critics([leaf[last] for leaf in rows.next_obs])
    if (cut := truncated.any(1)).any():
        stayed = codec.flatten({**after, "present": after["present"] | after["truncated"]})
        next_value[truncated] = critics([leaf[cut] for leaf in stayed])[truncated[cut]]
    successors = np.where(stays, successor[:, None], -1)
    tables = after["reward"] / np.float32(spread), value, next_value, terminated, successors
    agents = zip(*(np.ascontiguousarray(table.T) for table in tables), strict=True)
    return np.stack([gae(r, v, v_next, end, to, gamma, lam) for r, v, v_next, end, to in agents], 1)


def _check_rewards(total: np.ndarray, own: np.ndarray) -> None:
    if not np.allclose(total, own.sum(1, dtype=float), rtol=1e-6, atol=0):
        raise ConfigError(
            "A wrapper changes the team's reward, but each agent learns from its own, so the "
            "change would be ignored. Wrap the parallel env, in the function that makes it."
        )
