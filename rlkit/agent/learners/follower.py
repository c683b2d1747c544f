"""A learner other than the chief. It keeps nothing that the chief cannot send again."""

import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import torch

from rlkit.agent.learners.link import FOREVER, LOOPBACK, PATIENCE, Link, dist
from rlkit.agent.learners.part import Part
from rlkit.agent.learners.state import State
from rlkit.common.errors import RlkitError
from rlkit.common.orphans import when_orphaned


def serve(link: Link) -> Any:
    """Obeys the chief until it says "end", and returns what it sent with that."""
    with closing(link), ExitStack() as training:
        while True:
            order, content = link.receive(0, FOREVER)
            if order == "end":
                return content
            if order == "become":
                training.close()
                try:
                    agent = content.build(link.device)
                    state = State(agent)
                    training.enter_context(agent._training(0))
                except Exception as error:
                    link.send(0, f"{type(error).__name__}: {error}")
                else:
                    link.send(0, None)
            else:
                snapshot, task = content
                state.load(snapshot)
                agent._traces = task.wants_plans or agent.planner is not None
                link.send(0, Part(agent, state, link, task).run())


@contextmanager
def placed(device: str, place: int) -> Iterator[str]:
    """Selects the GPU that is `place` after `device`. Any other device is shared."""
    if not device.startswith("cuda"):
        yield device
        return
    index = ((torch.device(device).index or 0) + place) % torch.cuda.device_count()
    with torch.cuda.device(index):
        yield f"cuda:{index}"


def main(parent: int, rank: int, size: int, threads: int) -> None:
    """A subprocess. Its standard input has the device, and then the path of the store."""
    for number in (signal.SIGINT, signal.SIGTERM):  # the chief may want to save first
        signal.signal(number, signal.SIG_IGN)
    when_orphaned(parent, lambda: os._exit(0))
    torch.set_num_threads(threads)
    device, path = os.fsdecode(sys.stdin.buffer.read()).split("\n", 1)
    with placed(device, rank) as device:
        _join(dist.FileStore(path, -1), rank, size, LOOPBACK, device)


class Learner:
    """A Ray actor."""

    def address(self) -> str:
        import ray

        return str(ray.util.get_node_ip_address())

    def serve(self, chief: tuple[str, int], rank: int, size: int, host: str, device: str) -> None:
        _join(dist.TCPStore(*chief, timeout=PATIENCE), rank, size, host, device)


def _join(store: Any, rank: int, size: int, host: str, device: str) -> None:
    """At a fault it hangs up. The chief then makes the update alone, and may meet that itself."""
    try:
        store.set(f"ready {rank}", "")
        serve(Link(store, rank, size, host, device))
    except RlkitError:
        pass
    except Exception:
        traceback.print_exc()
