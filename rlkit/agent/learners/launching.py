"""Starts followers, as subprocesses or as Ray actors, and links the chief to them."""

import os
import socket
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import torch

from rlkit.agent.learners import follower
from rlkit.agent.learners.link import LOOPBACK, PATIENCE, Link, LinkError, dist
from rlkit.common.errors import ClusterError, RlkitWarning
from rlkit.rollout.cluster import Cluster
from rlkit.rollout.processes import command_for


def start_processes(size: int, device: str, stack: ExitStack) -> Link:
    """Closing `stack` ends them."""
    threads, processes = max(torch.get_num_threads() // size, 1), []
    with tempfile.TemporaryDirectory(prefix="rlkit-learners-") as folder:
        path = f"{folder}/store"
        store = dist.FileStore(path, -1)
        for rank in range(1, size):
            command = command_for(follower.__name__, os.getpid(), rank, size, threads)
            process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
            stack.callback(_end, process)
            processes.append(process)
            assert process.stdin is not None
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.write(os.fsencode(f"{device}\n{path}"))
        _await(store, size, lambda: any(process.poll() is not None for process in processes))
        return Link(store, 0, size, LOOPBACK, device)


def start_actors(size: int, device: str, stack: ExitStack, cluster: Cluster) -> Link:
    """Closing `stack` ends them."""
    ray, kind = cluster.ray, torch.device(device).type
    actors = [cluster.spawn(follower.Learner, gpus=int(kind == "cuda")) for _ in range(1, size)]
    for actor in actors:
        stack.callback(_kill, cluster, actor)
    try:
        asked = [actor.address.remote() for actor in actors]
        hosts = [ray.util.get_node_ip_address(), *ray.get(asked, timeout=PATIENCE.seconds)]
    except ray.exceptions.GetTimeoutError:
        raise ClusterError(
            f"The cluster has found no room for num_learners={size} in {PATIENCE.seconds} s. Each "
            f"but the first needs a free {'GPU and CPU' if kind == 'cuda' else 'CPU'}."
        ) from None
    except ray.exceptions.RayError as error:
        raise LinkError(f"A learner could not start on the cluster: {error}") from None
    if len(set(hosts)) == 1:
        hosts = [LOOPBACK] * size
    family = socket.AF_INET6 if ":" in hosts[0] else socket.AF_INET
    listener = socket.create_server((hosts[0], 0), family=family)  # torch would take any address
    chief = hosts[0], listener.getsockname()[1]
    store = dist.TCPStore(
        *chief, None, True, PATIENCE, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    calls = [a.serve.remote(chief, r, size, hosts[r], kind) for r, a in enumerate(actors, 1)]
    _await(store, size, lambda: bool(ray.wait(calls, timeout=0)[0]))
    link = Link(store, 0, size, hosts[0], device)
    if link.crowded:
        warnings.warn(
            "Ray has given a learner the GPU that this process uses, so updates will be slow. "
            "Start Ray on this machine with a CUDA_VISIBLE_DEVICES that leaves that GPU out.",
            RlkitWarning,
            stacklevel=2,
        )
    return link


def _await(store: Any, size: int, any_ended: Callable[[], bool]) -> None:
    """Gloo would wait out all its patience for a follower that has died while starting."""
    deadline = time.monotonic() + PATIENCE.seconds
    while not store.check([f"ready {rank}" for rank in range(1, size)]):
        if any_ended() or time.monotonic() > deadline:
            raise LinkError("A learner did not finish starting.")
        time.sleep(0.02)


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


def _kill(cluster: Cluster, actor: Any) -> None:
    if cluster.connected:
        cluster.ray.kill(actor)
