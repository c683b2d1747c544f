"""The one door to `rlkit_native`. Each kernel sits beside the reference that defines it.

The names here need only NumPy. Kernels on tensors are imported from their own modules.
"""

from rlkit.kernels.backend import kernels_available, references
from rlkit.kernels.bandwidth import (
    attention_bandwidth_cost,
    bandwidth_aware_priorities,
    bandwidth_efficiency,
    effective_bandwidth_cost,
)
from rlkit.kernels.inputs import KernelError
from rlkit.kernels.radix import RadixTree, prefix_match
from rlkit.kernels.surprise import EMAPlanTracker, plan_surprise, priority_sample

__all__ = [
    "EMAPlanTracker",
    "KernelError",
    "RadixTree",
    "attention_bandwidth_cost",
    "bandwidth_aware_priorities",
    "bandwidth_efficiency",
    "effective_bandwidth_cost",
    "kernels_available",
    "plan_surprise",
    "prefix_match",
    "priority_sample",
    "references",
]
