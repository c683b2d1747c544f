"""Writes a Minari data set that is whole at every moment.

A kill can ruin an HDF5 file that is open. So episodes go into a hidden copy, the draft, and
`publish` moves that into place.
"""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import h5py
import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from minari.namespace import create_namespace
from minari.storage import get_dataset_path

from rlkit.common.codec import Codec
from rlkit.common.errors import ConfigError, SpaceError, StorageError
from rlkit.common.transitions import Transitions
from rlkit_offline.catalog import METADATA, folder_of, read_metadata

_EPISODES = "main_data.hdf5"
_WAITING_ROWS = 1_000  # opening the file for each short episode would be slow


class Writer:
    """Adds episodes to `dataset`. It holds that id, against other writers, until `close`."""

    def __init__(self, dataset: str, obs: Codec, action: Codec) -> None:
        check_recordable(obs, action)
        self.dataset, self.obs, self.action = dataset, obs, action
        self.folder = folder_of(dataset)
        self.draft = get_dataset_path().absolute() / ".rlkit-drafts" / dataset.replace("/", "+")
        self.notes: dict[str, Any] = {}  # goes into the metadata
        self.waiting: list[Transitions] = []
        self.waiting_rows = 0
        self.storage: MinariStorage | None = None  # the draft's
        self.failed = False
        self.lock = filelock.FileLock(f"{self.draft}.lock", timeout=0, thread_local=False)
        with self.writing():
            self.draft.parent.mkdir(exist_ok=True)
            try:
                self.lock.acquire()
            except filelock.Timeout:
                raise ConfigError(
                    f"Another run is recording the data set {dataset}. Choose another id."
                ) from None

    def existing(self) -> dict[str, Any] | None:
        """The metadata of what has the id already, if anything has."""
        if self.folder.exists():
            return read_metadata(self.dataset)
        return {} if self.folder.parent.is_file() or any(self.folder.parent.glob("*")) else None

    def taken(self) -> ConfigError:
        return ConfigError(
            f"The data set {self.dataset} exists already, and recording would overwrite it. "
            f"Choose another id, or first run: minari delete {self.dataset}"
        )

    def add(self, episode: Transitions) -> None:
        self.waiting.append(episode)
        self.waiting_rows += len(episode)
        if self.waiting_rows >= _WAITING_ROWS:
            self.flush()

    def flush(self) -> None:
        with self.writing():
            if self.waiting:
                self.storage = self.storage or self.start_draft()
                self.storage.update_episodes(map(self.buffer_of, self.waiting))
                self.waiting, self.waiting_rows = [], 0

    def publish(self) -> None:
        self.flush()
        if self.storage is None:
            return
        with self.writing():
            for name in (_EPISODES, METADATA):
                _sync(self.draft / name)
            if self.folder.exists():
                # Minari reads only the episodes that the metadata counts, so that goes last.
                for name in (_EPISODES, METADATA):
                    (self.draft / name).replace(self.folder / name)
            else:
                with suppress(ValueError):  # there is no namespace, or it exists
                    create_namespace(self.dataset.rpartition("/")[0])
                self.folder.parent.mkdir(parents=True, exist_ok=True)
                self.draft.rename(self.folder)
            self.storage = None

    def keep_first(self, episodes: int, steps: int) -> None:
        """Takes back the later episodes of the published data set."""
        counts = {"total_episodes": episodes, "total_steps": steps}
        text, file = json.dumps(read_metadata(self.dataset) | counts), self.draft / METADATA
        with self.writing():
            self.draft.mkdir(exist_ok=True)
            file.write_text(text)
            _sync(file)
            file.replace(self.folder / METADATA)
            self.storage = self.start_draft()

    def close(self) -> None:
        """Drops whatever has not been published."""
        shutil.rmtree(self.draft, ignore_errors=True)
        self.lock.release()

    def start_draft(self) -> MinariStorage:
        shutil.rmtree(self.draft, ignore_errors=True)
        if self.folder.exists():
            shutil.copytree(self.folder, self.draft)
            storage = MinariStorage.read(self.draft)
            with h5py.File(self.draft / _EPISODES, "a") as file:
                for uncounted in range(storage.total_episodes, len(file)):
                    del file[f"episode_{uncounted}"]
        else:
            spaces = self.obs.space, self.action.space
            storage = MinariStorage.new(self.draft, *spaces, jpeg_encoding=False)  # JPEG is lossy
        own = {"dataset_id": self.dataset, "minari_version": minari.__version__}
        metadata = own | MinariStorage.read_raw_metadata(self.draft) | _given(self.notes)
        (self.draft / METADATA).write_text(json.dumps(metadata))
        return storage

    def buffer_of(self, rows: Transitions) -> EpisodeBuffer:
        seen = map(_with_last, rows.obs, rows.next_obs)
        infos = {}
        if rows.mask is not None and rows.next_mask is not None:
            infos["action_mask"] = _with_last(rows.mask, rows.next_mask).astype(np.int8)
        columns: list[Any] = [rows.reward, rows.terminated, rows.truncated]
        obs, action = self.obs.unflatten(list(seen)), self.action.unflatten(rows.action)
        return EpisodeBuffer(None, None, None, obs, action, *columns, infos=infos)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """After any failure the draft may be torn, and is never published."""
        advice = "Check the disk. A run can then resume from its last checkpoint."
        if self.failed:
            raise StorageError(f"Writing the data set {self.dataset} was cut short. {advice}")
        self.failed = True
        try:
            yield
        except (OSError, RuntimeError) as error:
            raise StorageError(
                f"Cannot write the data set {self.dataset}: {error}. {advice}"
            ) from error
        self.failed = False


def check_recordable(*codecs: Codec) -> None:
    for leaf in (leaf for codec in codecs for leaf in codec.leaves):
        if leaf.kind in ("Text", "Prose"):
            raise SpaceError(
                f"{leaf.key} is text, which cannot be recorded. If it is part of the observation, "
                "drop it with FilterObservation."
            )
        if any(isinstance(key, str) and ("/" in key or key in ("", ".")) for key in leaf.path):
            raise SpaceError(f"HDF5 reads a key of {leaf.key!r} as a path. Rename that key.")


def _given(notes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in notes.items() if value is not None}


def _with_last(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    return np.concatenate([before, after[-1:]])


def _sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
