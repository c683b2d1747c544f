"""How long a deployed policy takes to act."""

from dataclasses import dataclass
from time import perf_counter_ns

import numpy as np

from rlkit.common.errors import ConfigError
from rlkit.common.options import Count, check_value
from rlkit.deploy.policy import DeployedPolicy
from rlkit.deploy.samples import plausible_observations

_OBSERVATIONS = 8  # taken in turn
_MOST_VALUES = 2**25


@dataclass(frozen=True)
class Latency:
    """The time of one call of `act`, in microseconds, from NumPy input to NumPy output."""

    batch: int
    calls: int
    p50: float
    p99: float
    mean: float
    max: float

    def __str__(self) -> str:
        return (
            f"Batch {self.batch}, {self.calls:,} calls: p50 {self.p50:,.1f} µs, "
            f"p99 {self.p99:,.1f} µs, mean {self.mean:,.1f} µs, max {self.max:,.1f} µs"
        )


def latency(policy: DeployedPolicy, *, batch: int = 1, calls: int = 1_000) -> Latency:
    """Times `act` on made-up observations, after a tenth as many calls to warm up."""
    batch, calls = check_value("batch", batch, Count), check_value("calls", calls, Count)
    codec, rng, act = policy.signature.obs, np.random.default_rng(0), policy.fork(0).act
    if batch * sum(leaf.size for leaf in codec.leaves) > _MOST_VALUES:
        raise ConfigError(
            f"{batch:,} observations of {codec} hold over {_MOST_VALUES:,} values. "
            "Use a smaller batch."
        )
    drawn = [plausible_observations(codec, rng, batch, {}) for _ in range(_OBSERVATIONS)]
    observations = [codec.unflatten(obs) if batch > 1 else codec.row(obs, 0) for obs in drawn]
    mask, width = None, policy.signature.action.mask_width
    if policy.signature.masked:
        mask = np.ones((batch, width) if batch > 1 else width, bool)
    times = []
    for call in range(calls + calls // 10 + 3):
        obs, start = observations[call % _OBSERVATIONS], perf_counter_ns()
        act(obs, mask=mask)
        times.append(perf_counter_ns() - start)
    timed = np.array(times[-calls:]) / 1e3
    p50, p99 = np.percentile(timed, [50, 99]).tolist()
    return Latency(batch, calls, p50, p99, float(timed.mean()), float(timed.max()))
