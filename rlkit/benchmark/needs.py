"""What a run reserves on a cluster, and whether the cluster's nodes can ever hold that."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from rlkit.common.errors import ConfigError

DEVICES = ("device", "inference_device")


class Share(NamedTuple):
    """Of one node."""

    cpus: float = 0
    gpus: float = 0

    def __str__(self) -> str:
        parts = [(self.cpus, "CPU"), *[(self.gpus, "GPU")] * bool(self.gpus)]
        return " and ".join(f"{count:g} {noun}{'s' * (count != 1)}" for count, noun in parts)

    def bundle(self) -> dict[str, float]:
        return {name: count for name, count in zip(("CPU", "GPU"), self, strict=True) if count}


@dataclass(frozen=True)
class Needs:
    """Beside the threads of the run's own process."""

    cpus: int = 0  # for other processes on its node
    gpus: int = 0
    helpers: tuple[Share, ...] = ()  # its actors, inference workers and other learners

    @staticmethod
    def of(arguments: Mapping[str, Any]) -> "Needs":
        learning, acting = (int(_is_gpu(arguments.get(key))) for key in DEVICES)
        actors, servers = (arguments.get(k, 0) for k in ("num_actors", "num_inference_workers"))
        workers, learners = arguments.get("num_workers", 0), arguments.get("num_learners", 1)
        if not actors:  # its learners are then processes beside it
            return Needs(workers + learners - 1, learning * learners)
        cpus = arguments.get("actor_cpus", 1)
        helpers = [
            *[Share(cpus)] * actors,
            *[Share(cpus, acting)] * servers,
            *[Share(1, learning)] * (learners - 1),
        ]
        return Needs(workers, learning, tuple(filter(any, helpers)))

    def shares(self, threads: int) -> list[Share]:
        """The run's own comes first."""
        return [Share(threads + self.cpus, self.gpus), *self.helpers]


def for_a_check(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A cluster run's arguments, as this machine can build them: it need have no GPU."""
    if arguments.get("ray_address"):
        raise ConfigError(
            "A run on a cluster has its actors and learners there too. Leave out the setting "
            "ray_address."
        )
    for key in DEVICES:
        if _is_gpu(device := arguments.get(key)) and str(device) not in ("cuda", "cuda:0"):
            raise ConfigError(f"{key} is {device!r}, but Ray chooses each run's GPU. Give 'cuda'.")
    return {k: "cpu" if k in DEVICES and _is_gpu(v) else v for k, v in arguments.items()}


def shortage(shares: list[Share], nodes: list[Share]) -> str | None:
    """In words, if the nodes cannot hold all these at once even when they are idle."""
    free = list(nodes)
    for share in sorted(shares, key=lambda share: share[::-1], reverse=True):
        fitting = [n for n in free if n.cpus + 1e-6 >= share.cpus and n.gpus >= share.gpus]
        if not fitting:
            return f"reserves {_counted(shares)}, but the cluster's nodes have {_counted(nodes)}"
        node = min(fitting)
        free[free.index(node)] = Share(node.cpus - share.cpus, node.gpus - share.gpus)
    return None


def _counted(shares: Iterable[Share]) -> str:
    return ", ".join(f"{n} × {s}" if n > 1 else str(s) for s, n in Counter(shares).items())


def _is_gpu(device: Any) -> bool:
    return str(device).startswith("cuda")
