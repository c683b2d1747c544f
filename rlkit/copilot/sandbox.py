"""Runs `trial` in another process, with limits on its memory and time, and none of our keys."""

import json
import os
import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from rlkit.copilot.plain import plain

MOST_BYTES = 2 * 2**30
MOST_SECONDS = 120
_INHERITED = ("PATH", "LD_LIBRARY_PATH", "MUJOCO_GL", "RLKIT_NATIVE", "RLKIT_PLUGINS")

Status = Literal["built", "failed", "refused"]


class Trial(NamedTuple):
    command: str
    toml: str | None = None


class Verdict(NamedTuple):
    status: Status
    reason: str  # for one that is built, any warnings


def try_building(trials: Sequence[Trial]) -> list[Verdict]:
    """They share a process, as importing torch is slow. If one ends it, the rest get another."""
    verdicts: list[Verdict] = []
    while len(verdicts) < len(trials):
        with tempfile.TemporaryDirectory(prefix="rlkit-ask-") as folder:
            verdicts += _run(trials[len(verdicts) :], Path(folder))
    return verdicts


def _run(trials: Sequence[Trial], folder: Path) -> list[Verdict]:
    request, results, scratch, empty = (folder / n for n in ("in", "out", "scratch", "empty"))
    request.write_text(json.dumps(trials))
    results.touch()
    scratch.mkdir()
    empty.mkdir()
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    files, parent = (request, results), str(os.getpid())
    command = [sys.executable, "-B", "-m", "rlkit.copilot.trial", parent, *files]
    with subprocess.Popen(command, cwd=empty, env=_environment(scratch), **quiet) as process:  # type: ignore[call-overload]
        try:
            stopped = _watch(process, results, len(trials))
        finally:
            process.kill()
    lines = results.read_text().split("\n")[:-1]
    verdicts = [Verdict(status, plain(why)[:600]) for status, why in map(json.loads, lines)]
    return verdicts if len(verdicts) == len(trials) else [*verdicts, stopped]


def _watch(process: subprocess.Popen, results: Path, count: int) -> Verdict:
    """Waits for `count` verdicts, and gives the one for a trial that is left without.

    The limit is on memory in use. One on address space would refuse a replay of any real size,
    which reserves it at once and fills it slowly.
    """
    most = min(MOST_BYTES, psutil.virtual_memory().available // 2)
    done, since = 0, time.monotonic()
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(process.pid)
        while process.poll() is None and done < count:
            if child.memory_info().rss > most:
                why = f"Building it takes over {most / 2**30:.1f} GiB. Use smaller sizes."
                return Verdict("refused", why)
            if (now := results.read_bytes().count(b"\n")) > done:
                done, since = now, time.monotonic()
            if time.monotonic() - since > MOST_SECONDS:
                return Verdict("refused", f"Building it takes over {MOST_SECONDS} s.")
            time.sleep(0.01)
    return Verdict("failed", f"Building it ended the process, with status {process.poll()}.")


def _environment(scratch: Path) -> dict[str, str]:
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        **dict.fromkeys(("HOME", "TMPDIR"), str(scratch)),
        **dict.fromkeys(("OMP_NUM_THREADS", "HF_HUB_OFFLINE"), "1"),
        "CUDA_VISIBLE_DEVICES": "",
        "PYTHONPATH": os.pathsep.join(str(Path(path).absolute()) for path in sys.path),
        "PYTHONUSERBASE": site.getuserbase(),
    }
