"""The run folder: config, metrics and the latest checkpoint of one run, with one writer."""

import math
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import filelock

from rlkit.common.errors import CheckpointError, ConfigError
from rlkit.common.secrecy import redacted
from rlkit.common.wording import few
from rlkit.run import checkpoint, disk
from rlkit.run.checkpoint import is_data_file, write_checkpoint
from rlkit.run.disk import PathLike
from rlkit.run.documents import to_document
from rlkit.run.error_file import ERROR, write_error
from rlkit.run.manifest import MANIFEST, read_manifest, saved_id
from rlkit.run.metrics_file import METRICS, append_row, drop_rows_after
from rlkit.run.run_config import CONFIG, stored_config, write_config

LOGS = "logs"  # the loggers' files
BEST = "best"  # the checkpoint that the logger of that name keeps
_CHECKPOINT, _PREVIOUS, _LOCK = "checkpoint", "previous", ".lock"
_TAG = re.compile(r"\w([\w.+=,@ -]{0,98}\w)?")


class RunFolder:
    """One run's claim on a folder. Make it with `create`, `tagged` or `open`."""

    def __init__(self, path: Path, checkpoint_id: str | None = None) -> None:
        self.path = path
        self._checkpoint_id = checkpoint_id  # the latest that this run saved or loaded
        self._run_id: str | None = None  # as in config.json; None until the folder is claimed
        self._config: Any = {}
        self._may_have_stale_rows = checkpoint_id is not None
        self._locked = False
        self._unwritten: list[Mapping[str, Any]] = []  # rows that the disk had no room for

    @classmethod
    def create(cls, path: PathLike) -> Self:
        """For a new run, in a folder that is missing or empty. Nothing is written yet."""
        folder = disk.as_path(path)
        with disk.disk_errors(f"use {folder} as a run folder"):
            _check_vacant(folder)
        return cls(folder)

    @classmethod
    def tagged(cls, tag: str) -> Self:
        """For a new run in `runs/<tag>/<time>`. Random digits keep simultaneous runs apart."""
        if not isinstance(tag, str) or not _TAG.fullmatch(tag):
            raise ConfigError(
                f"tag={tag!r} cannot name a folder. Use up to 100 letters, digits, '_', '-' and "
                "'.', or give a whole path as run_dir."
            )
        return cls.create(
            Path("runs", tag, f"{time.strftime('%Y%m%d-%H%M%S')}-{disk.new_id()[:6]}")
        )

    @classmethod
    def open(cls, path: PathLike, checkpoint_id: str) -> Self:
        """To continue the run whose checkpoint was loaded. Nothing is written yet."""
        folder = cls(disk.as_path(path), checkpoint_id)
        with disk.disk_errors(f"read the run at {folder.path}"):
            stored = stored_config(folder.path)
        folder._run_id = stored.get("run") or disk.new_id()
        folder._config = stored.get("config", {})
        return folder

    @staticmethod
    def holds_run(path: PathLike) -> bool:
        """Whether a run has left something at `path`: a checkpoint, metrics or an archive."""
        folder = disk.as_path(path)
        with disk.disk_errors(f"read {folder}"):
            if (folder / _CHECKPOINT / MANIFEST).exists():
                return True
            return (_has_rows(folder) or (folder / _PREVIOUS).exists()) and bool(
                stored_config(folder)
            )

    @property
    def has_saved(self) -> bool:
        """Whether this run has a checkpoint in the folder."""
        return self._checkpoint_id is not None

    @contextmanager
    def writing(self, config: Mapping[str, Any], steps: int) -> Iterator[None]:
        """Holds the folder for one `train` call, which starts at `steps`."""
        with self._held(redacted(to_document(config, "config"))):
            with self._disk_errors():
                if self._may_have_stale_rows or not self.has_saved:
                    for name in filter(disk.DRAFT.fullmatch, disk.names_in(self.path)):
                        (self.path / name).unlink(missing_ok=True)
                if self._may_have_stale_rows:
                    drop_rows_after(self.path / METRICS, steps)
                    self._may_have_stale_rows = False
                (self.path / ERROR).unlink(missing_ok=True)
            yield

    def record_error(self, steps: int, error: Exception) -> None:
        """Inside `writing`: keeps what ended that call, until the next. A full disk may not."""
        if self.has_saved:
            with suppress(OSError, CheckpointError):
                write_error(self.path, steps, error)

    def log(self, row: Mapping[str, Any]) -> None:
        """Appends a row, which must have "steps", to metrics.jsonl.

        One that the disk refuses is written before the next row or checkpoint.
        """
        is_alone = not self._locked
        with self._held(), self._disk_errors():
            if is_alone and self._may_have_stale_rows:
                drop_rows_after(self.path / METRICS, math.inf)  # only a torn line
            try:
                self._catch_up()
                append_row(self.path / METRICS, row)
            except OSError:
                self._unwritten.append(row)
                raise

    def save(self, header: Mapping[str, Any], state: Mapping[str, Any]) -> str:
        """Replaces the run's checkpoint, and returns the new one's id."""
        with self._held(), self._disk_errors():
            self._catch_up()
            if _has_rows(self.path):
                disk.sync(self.path / METRICS)
            try:
                return write_checkpoint(self.path / _CHECKPOINT, header, state)
            finally:  # an interrupted save may have been committed
                self._checkpoint_id = saved_id(self.path / _CHECKPOINT)

    def archive(self) -> Path | None:
        """Moves the run so far to `previous/<n>`, and returns that. None if there is nothing."""
        if self._run_id is None:
            return None
        with self._held(), self._disk_errors():
            self._catch_up()
            if not _has_rows(self.path) and not (self.path / _CHECKPOINT).exists():
                return None
            taken = [int(n) for n in disk.names_in(self.path / _PREVIOUS) if n.isdecimal()]
            target = self.path / _PREVIOUS / str(max(taken, default=0) + 1)
            target.mkdir(parents=True)
            self._write_config(target)
            for name in (BEST, ERROR, METRICS, _CHECKPOINT, LOGS):
                with suppress(FileNotFoundError):
                    (self.path / name).rename(target / name)
            self._checkpoint_id, self._may_have_stale_rows = None, False
            self._write_config(self.path, run_id=disk.new_id())
            for folder in (target, target.parent, self.path):
                disk.sync(folder)
            return target

    def abandon(self) -> None:
        """Removes the files of a run that never took a step."""
        if self._run_id is None:
            return
        with self._held(), self._disk_errors():
            for name in (_CHECKPOINT, BEST, LOGS):
                shutil.rmtree(self.path / name, ignore_errors=True)
            for name in (ERROR, METRICS):
                (self.path / name).unlink(missing_ok=True)
            self._checkpoint_id, self._unwritten = None, []

    def _catch_up(self) -> None:
        while self._unwritten:
            append_row(self.path / METRICS, self._unwritten[0])
            del self._unwritten[0]

    @contextmanager
    def _held(self, config: Any = None) -> Iterator[None]:
        """Holds the lock, with the folder known to be this run's and config.json up to date."""
        if config is not None:
            self._config = config
        if self._locked:
            yield
            return
        lock = filelock.FileLock(self.path / _LOCK, timeout=0)
        with self._disk_errors():
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise CheckpointError(
                    f"{self.path} is in use: another process or agent is training in it. "
                    "Wait for that to end, or choose another folder."
                ) from None
        try:
            self._locked = True
            with self._disk_errors():
                self._claim()
            yield
        finally:
            self._locked = False
            lock.release()

    def _claim(self) -> None:
        stored = stored_config(self.path)
        if self._run_id is None:
            _check_vacant(self.path)
        elif stored.get("run", self._run_id) != self._run_id:
            raise CheckpointError(
                f"Another run has taken over {self.path}, and writing there would mix the two. "
                "Save this agent to another folder."
            )
        elif saved_id(self.path / _CHECKPOINT) not in (None, self._checkpoint_id):
            raise CheckpointError(
                f"{self.path} has a newer checkpoint than this agent's, which writing there would "
                "lose. Load the run again, or save this agent to another folder."
            )
        if self._run_id is None or stored.get("config") != self._config:
            self._write_config(self.path)

    def _write_config(self, folder: Path, run_id: str | None = None) -> None:
        run_id = run_id or self._run_id or disk.new_id()
        write_config(folder, run_id, self._config)
        self._run_id = run_id

    @contextmanager
    def _disk_errors(self) -> Iterator[None]:
        with disk.disk_errors(f"write to the run folder {self.path}"):
            yield


def find_checkpoint(path: PathLike) -> Path:
    """The checkpoint in a run folder, or `path` itself if that is a checkpoint."""
    folder = disk.as_path(path)
    with disk.disk_errors(f"read {folder}"):
        for candidate in (folder / _CHECKPOINT, folder):
            if (candidate / MANIFEST).exists():
                return candidate
        if stored_config(folder):
            archive = folder / _PREVIOUS
            advice = (
                f"Its earlier runs are in {archive}." if archive.exists() else "Train it again."
            )
            raise CheckpointError(f"The run at {folder} has saved no checkpoint. {advice}")
        names = disk.names_in(folder)
        if runs := [name for name in names if (folder / name / _CHECKPOINT / MANIFEST).exists()]:
            raise CheckpointError(
                f"{folder} is a folder of runs. Give one of them, such as {folder / runs[-1]}."
            )
        if "benchmark.json" in names:
            run = next(iter(sorted(folder.glob("runs/*/*/*/"))), folder / "runs/METHOD/TASK/SEED")
            raise CheckpointError(
                f"{folder} is a benchmark, which `rlkit benchmark` resumes. Give one of its runs, "
                f"such as {run}."
            )
        read_manifest(folder)  # raises the error that says what is there instead
    return folder


def read_header(path: PathLike) -> dict[str, Any]:
    """The agent, options, modules and env of a checkpoint, or of a run folder's latest.

    Nothing is built, and no data is read.
    """
    return checkpoint.read_header(find_checkpoint(path))


def _has_rows(folder: Path) -> bool:
    return (folder / METRICS).is_file() and (folder / METRICS).stat().st_size > 0


def _check_vacant(folder: Path) -> None:
    """Passes an empty folder, and what a run leaves if it dies before its first checkpoint."""
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise CheckpointError(
            f"{folder} cannot be a run folder, because {nearest} is a file. Choose another path."
        )
    if RunFolder.holds_run(folder):
        raise CheckpointError(
            f"{folder} holds another run. Continue that with `rlkit resume` or `rlkit.load`, "
            "or choose another folder."
        )
    leftovers = {_LOCK}
    if stored_config(folder):
        leftovers |= {CONFIG, ERROR, METRICS, LOGS}
        if all(map(is_data_file, disk.names_in(folder / _CHECKPOINT))):
            leftovers.add(_CHECKPOINT)
    names = disk.names_in(folder)
    if others := [n for n in names if n not in leftovers and not disk.DRAFT.fullmatch(n)]:
        raise CheckpointError(
            f"{folder} cannot be a run folder, because it holds other files "
            f"({few(others)}). Choose a new or empty folder."
        )
