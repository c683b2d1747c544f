"""Says why workers will not start, where Ray would let them wait in silence."""

import gc
import os
import time

from rlkit.common.errors import ClusterError
from rlkit.rollout.base import warn
from rlkit.rollout.cluster import RESERVATION, Cluster
from rlkit.rollout.pool import SLOW_WORK

_FREEING = 10.0  # seconds for Ray to take back what stopped actors had


def check_room(cluster: Cluster, workers: int, cpus: float, gpus: int) -> None:
    """Before `workers` start that reserve `cpus` each, and `gpus` among them."""
    if cluster.is_private:
        if gpus and not cluster.ray.cluster_resources().get("GPU"):
            raise ClusterError("inference_device is a GPU, but this machine has none. Use cpu.")
    elif not os.environ.get(RESERVATION) and (lack := _lack(cluster, workers, cpus, gpus)):
        warn(
            f"{lack}. Training waits up to {SLOW_WORK:g} s for room. If none will come, use fewer "
            "workers or lower actor_cpus."
        )


def _lack(cluster: Cluster, workers: int, cpus: float, gpus: int) -> str | None:
    ray, needs = cluster.ray, {"CPU": workers * cpus, "GPU": gpus}

    def beyond(there: dict[str, float]) -> str | None:
        for kind, need in needs.items():
            if round(need, 4) > (have := there.get(kind, 0)):  # Ray counts to four places
                return f"The workers need {need:g} {kind}s, but the cluster has {have:g}"
        return None

    if lack := beyond(ray.cluster_resources()):
        return lack
    if cpus > (most := max(n["Resources"].get("CPU", 0) for n in ray.nodes() if n["Alive"])):
        return f"Each worker needs {cpus:g} CPUs, but no node has more than {most:g}"
    if not beyond(ray.available_resources()):
        return None
    gc.collect()  # an agent that the program has dropped may still hold its actors
    deadline = time.monotonic() + _FREEING
    while (lack := beyond(ray.available_resources())) and time.monotonic() < deadline:
        time.sleep(0.2)
    return lack and f"{lack} free, as other jobs, learners or agents not yet closed hold the rest"
