"""TensorBoard's event files, with the tags of rlkit, Stable-Baselines3 and CleanRL."""

import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from rlkit.common.errors import DataError, require, suggest
from rlkit.common.wording import few
from rlkit.evaluation.readers.log import EVALUATION, TRAINING, WINDOW, Log, setting

_TAGS = {  # the first that a log has is used
    "eval_return": EVALUATION,
    "eval/mean_reward": EVALUATION,
    "episode_return": TRAINING,
    "rollout/ep_rew_mean": TRAINING,
    "charts/episodic_return": TRAINING,
}
_CLEANRL_FOLDER = re.compile(r"(.+?)__(.+)__(\d+)__\d+")
_CLEANRL_SETTINGS = "hyperparameters/text_summary"


def is_event_file(path: Path) -> bool:
    return "tfevents" in path.name and not path.name.endswith(".profile-empty")


def read_event_files(files: Iterable[Path], tag: str | None) -> list[Log]:
    """The files in one folder are one run."""
    folders = defaultdict(list)
    for file in files:
        folders[file.parent].append(file)
    runs = [_Events(folder, sorted(members), tag) for folder, members in folders.items()]
    logs = [run.log() for run in runs]
    scored = [log.path for log in logs if log.last is not None]
    if runs and not scored:
        known = sorted({name for run in runs for name in run.tags})
        fault = f"no scalar {tag!r}" if tag else "no return under a tag that rlkit knows"
        choices = suggest(tag or "", known) or f"Among them are {few(known)}."
        raise DataError(
            f"The TensorBoard log in {runs[0].folder} has {fault}. Name one with tag= (--tag). "
            f"{choices}"
        )
    # Writers keep hyperparameters and groups of scalars in folders inside a run's.
    return [
        log
        for log in logs
        if log.last is not None
        or not any(log.path in path.parents or path in log.path.parents for path in scored)
    ]


class _Events:
    """The scalars of one run that may be its returns."""

    def __init__(self, folder: Path, files: list[Path], tag: str | None) -> None:
        self.folder, self.wanted = folder, [tag] if tag else list(_TAGS)
        self.points: dict[str, list[tuple[int, float]]] = {name: [] for name in self.wanted}
        self.tags, self.settings, self.notes = set[str](), "", list[str]()
        self.reached, self.steps, self.seconds = 0, 0, 0.0
        self._protos = require("tensorboard.compat.proto.event_pb2", "tensorboard")
        self._arrays = require("tensorboard.util.tensor_util", "tensorboard")
        self._checksum = require("tensorboard.summary.writer.record_writer", "tensorboard")
        self._damage = require("google.protobuf.message", "tensorboard").DecodeError
        for file in sorted(files, key=self._opened_at):
            self._read(file)

    def log(self) -> Log:
        # An evaluation before the first step says nothing of what was learned.
        found = (name for name in self.wanted if any(step for step, _ in self.points[name]))
        tag = next(found, max(self.wanted, key=lambda name: len(self.points[name])))
        are_episodes = tag.endswith("episodic_return")
        other = f"the mean of the last {WINDOW} values" if are_episodes else "the last value"
        log = Log(self.folder, _TAGS.get(tag, f"{other} of {tag!r}"), notes=self.notes)
        steps, values = zip(*self.points[tag], strict=True) if self.points[tag] else ((), ())
        log.trace(steps, values, are_episodes)
        if steps:
            log.notes.append(f"TensorBoard's returns come from the tag {tag!r}.")
        if self.steps and self.seconds > 0:
            log.steps_per_second = self.steps / self.seconds
        if named := _CLEANRL_FOLDER.fullmatch(self.folder.name):
            log.task, log.method, log.seed = named[1], named[2], int(named[3])
        pairs = re.findall(r"^\|(\w+)\|(.*)\|$", self.settings, re.M)[1:]
        config: dict[str, Any] = {key: setting(value) for key, value in pairs}
        if {"env_id", "exp_name", "seed"} <= config.keys():
            log.task, log.method = str(config.pop("env_id")), str(config.pop("exp_name"))
            log.seed, log.config = config.pop("seed"), config
        if isinstance(budget := config.get("total_timesteps"), int):
            batch = config.get("batch_size")  # CleanRL rounds the budget down to whole ones
            slack = budget / 20 + (batch if isinstance(batch, int) else 0)
            log.check_budget(self.reached, budget, slack)
        return log

    def _opened_at(self, file: Path) -> float:
        """Names do not give the order: in one second, the 10th file sorts before the 9th."""
        return next((event.wall_time for event, _ in self._events(file)), 0.0)

    def _read(self, file: Path) -> None:
        fresh, first, last = set(self.wanted), None, None
        for event, verify in self._events(file):
            if event.session_log.status == self._protos.SessionLog.START:  # a resumed run
                self.reached = min(self.reached, event.step)
                fresh.update(self.wanted)
                for name in self.wanted:
                    self._forget(name, event.step)
            for value in event.summary.value:
                if value.tag == _CLEANRL_SETTINGS and value.tensor.string_val:
                    self.settings = value.tensor.string_val[0].decode(errors="replace")
                if (number := self._scalar(value)) is None:
                    continue
                self.tags.add(value.tag)
                self.reached = max(self.reached, event.step)
                first = first or event
                last = event if last is None or event.step >= last.step else last
                if value.tag not in self.points:
                    continue
                verify()
                restarts = value.tag in fresh or event.step < self.points[value.tag][-1][0]
                if restarts and self._forget(value.tag, event.step):
                    self.reached = event.step
                    self.notes.append(
                        f"Several stretches of the log in {self.folder.name} cover the same steps, "
                        "and the latest counts. If they are separate runs, give each a folder."
                    )
                fresh.discard(value.tag)
                self.points[value.tag].append((event.step, number))
        if first and last:
            self.steps += last.step - first.step
            self.seconds += last.wall_time - first.wall_time

    def _events(self, file: Path) -> Iterator[tuple[Any, Callable[[], None]]]:
        """Each with a check of its sum, which is too slow to make for all.

        TensorBoard's own loader ends quietly at damage, which would pass for a shorter run.
        """
        size = file.stat().st_size
        with file.open("rb") as stream:
            while (offset := stream.tell()) < size:
                head = stream.read(12)
                length, checksum = struct.unpack("<QI", head.ljust(12, b"\0"))
                if offset + 16 + length > size:
                    if len(head) == 12 and self._checksum.masked_crc32c(head[:8]) != checksum:
                        raise _damaged(file, offset)
                    self.notes.append(f"An event file in {self.folder.name} is cut short.")
                    return
                data, checksum = stream.read(length), int.from_bytes(stream.read(4), "little")
                try:
                    event = self._protos.Event.FromString(data)
                except self._damage:
                    raise _damaged(file, offset) from None
                yield event, partial(self._verify, file, offset, data, checksum)

    def _verify(self, file: Path, offset: int, data: bytes, checksum: int) -> None:
        if self._checksum.masked_crc32c(data) != checksum:
            raise _damaged(file, offset)

    def _scalar(self, value: Any) -> float | None:
        if value.HasField("simple_value"):
            return value.simple_value
        if value.HasField("tensor") and not (
            value.tensor.tensor_shape.dim or value.tensor.string_val
        ):
            return float(self._arrays.make_ndarray(value.tensor))
        return None

    def _forget(self, tag: str, since: int) -> bool:
        before = self.points[tag]
        self.points[tag] = [point for point in before if point[0] < since]
        return len(self.points[tag]) < len(before)


def _damaged(file: Path, offset: int) -> DataError:
    return DataError(
        f"{file} is damaged at byte {offset:,}, or is no event file. Copy it again, or remove it."
    )
