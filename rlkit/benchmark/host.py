"""The Ray actor that keeps one of a pool's workers on a node, with a scratch folder for its run."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import wait
from pathlib import Path

import filelock

from rlkit.benchmark.mirror import Changes, Watch
from rlkit.benchmark.pool import Worker, let_save
from rlkit.benchmark.worker import Outcome
from rlkit.common.errors import ClusterError
from rlkit.common.version import __version__
from rlkit.rollout.cluster import RESERVATION
from rlkit.run import disk

_PERIOD = 1.0  # seconds between reports
_SCRATCH = "rlkit-benchmark-"


@dataclass(frozen=True)
class Errand:
    """A call, with no path of the driver's. The folder and the log are names."""

    function: bytes
    folder: str | None
    log: str | None
    files: Changes


@dataclass(frozen=True)
class Report:
    files: Changes
    outcome: Outcome | None = None  # None while the call goes on


class Host:
    def __init__(
        self, version: str, threads: int, timeout: float | None, adopt: Callable[[], None]
    ) -> None:
        if version != __version__:
            raise ClusterError(f"The node has rlkit {__version__}, and the driver {version}.")
        self._threads, self._timeout, self._adopt = threads, timeout, adopt
        self._worker: Worker | None = None
        _sweep()
        self._root = Path(tempfile.gettempdir(), f"{_SCRATCH}{disk.new_id()}")
        self._lock = filelock.FileLock(self._root.with_suffix(".lock"))
        self._watch = Watch(self._root, ())

    def ready(self) -> None:
        """Returns once Ray has found room."""

    def begin(self, errand: Errand) -> Report:
        self._lock.acquire()
        self._root.mkdir(mode=0o700)
        errand.files.apply(self._root)
        self._watch = Watch(self._root, filter(None, (errand.folder, errand.log)))
        self._watch.changes()  # the driver has these
        folder, log = (self._root / name if name else None for name in (errand.folder, errand.log))
        self._worker = self._worker or Worker(self._threads, self._adopt, _variables())
        self._worker.begin(errand.function, folder, log)
        return self.report()

    def report(self) -> Report:
        """What has happened since the last one."""
        assert self._worker is not None
        has_spoken = bool(wait([self._worker.channel.socket], _PERIOD))
        if (outcome := self._worker.outcome(has_spoken, self._timeout)) is None:
            return Report(self._watch.changes())
        if outcome.error or self._worker.is_bloated():
            self._end_worker()
        return replace(self._last_report(), outcome=outcome)

    def stop(self) -> Report:
        """Lets training save."""
        let_save([self._worker] if self._worker else [])
        self._end_worker()
        return self._last_report()

    def _end_worker(self) -> None:
        if self._worker is not None:
            self._worker.end()
        self._worker = None

    def _last_report(self) -> Report:
        report, self._watch = Report(self._watch.changes()), Watch(self._root, ())
        _remove(self._root)
        self._lock.release()
        return report


def _variables() -> dict[str, str]:
    """A run's actors and learners join this cluster, in the room that was reserved for them."""
    import ray

    context = ray.get_runtime_context()
    variables = {"RAY_ADDRESS": context.gcs_address, RESERVATION: context.get_placement_group_id()}
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "") if ray.get_gpu_ids() else ""
    return {name: str(value) for name, value in variables.items()} | {"CUDA_VISIBLE_DEVICES": gpus}


def _sweep() -> None:
    """Removes the scratch folders of hosts that were killed. A living one holds its lock."""
    for root in Path(tempfile.gettempdir()).glob(f"{_SCRATCH}{'[0-9a-f]' * 16}"):
        with suppress(OSError), filelock.FileLock(root.with_suffix(".lock"), timeout=0):
            _remove(root)


def _remove(root: Path) -> None:
    shutil.rmtree(root, ignore_errors=True)
    root.with_suffix(".lock").unlink(missing_ok=True)
