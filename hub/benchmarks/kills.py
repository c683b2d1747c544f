"""Disturbs training at random moments, and compares each run's end with an undisturbed run's.

`kill`: SIGKILL from outside, a random time after a random row of metrics.
`cut`: SIGKILL just before a random operation on the run's files, so the same each time.
`full`: at such an operation, the disk fills. It is a tmpfs of 16 MiB in a mount namespace of this
script's own. The run must say so, and again if it is resumed at once. Once there is room, it is
loaded in a new process or, every other time, goes on in the same one.
`rivals`: two processes start new runs in one folder, or every other time resume the same run,
while a third keeps loading it. Each rival must either finish the run or be refused.

Runs whose envs step together must end with the same weights, best checkpoint and metrics. The
asynchronous one must have each step and episode exactly once. None may leave a stray file. The
exit status is 1 if any does not. It needs Linux.

    python hub/benchmarks/kills.py [FAULT ...] [--agents ppo dqn] [--moments 50] [--seed 1]
"""

import argparse
import gc
import json
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import kills_runs as runs
import torch

from rlkit.common.errors import CheckpointError, RlkitError, RlkitWarning
from rlkit.run.callbacks import Callback
from rlkit.run.folder import RunFolder

RESULTS = Path(__file__).parent.parent / "results" / "kills.jsonl"
PATIENCE = 120  # seconds, after which a process has hung
_FORK = multiprocessing.get_context("fork")  # which spares importing torch each time
_CHANGES = ("os.link", "os.rename", "os.remove", "os.mkdir", "os.truncate")
_PLACES = ("checkpoint", "best", "logs", "metrics.jsonl", "run")  # or else the cold tier
Row = dict[str, Any]


class Child:
    """Calls a function in another process."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self._answer, theirs = _FORK.Pipe(duplex=False)

        def serve() -> None:
            try:
                answer = function(), None
            except Exception:
                answer = None, traceback.format_exc()
            gc.collect()  # as an ordinary exit would
            theirs.send(answer)

        self.process = _FORK.Process(target=serve)
        self.process.start()
        theirs.close()

    def result(self) -> Any:
        """None if it was killed."""
        has_ended = self._answer.poll(PATIENCE)
        self.process.kill()
        self.process.join()
        require(has_ended, "a process hung")
        with self._answer, suppress(EOFError):
            value, failure = self._answer.recv()
            require(not failure, failure)
            return value
        require(self.process.exitcode == -signal.SIGKILL, f"status {self.process.exitcode}")
        return None


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


class Trial:
    """One agent's runs, one at a time, with their temporary files on the same disk."""

    def __init__(self, name: str, disk: Path) -> None:
        self.name, self.disk, self.run = name, disk / "trial", disk / "trial" / "run"
        self.expected = {}
        for seed in 2, 1:
            self.clear()
            self.seconds, self.operations = Child(lambda seed=seed: self._measure(seed)).result()
            self.expected[seed] = found = Child(lambda: runs.outcome(name, self.run)).result()
            require(False not in found.values() and not found["strays"], f"undisturbed: {found}")

    def clear(self) -> None:
        shutil.rmtree(self.disk, ignore_errors=True)
        self.disk.mkdir()
        tempfile.tempdir = str(self.disk)

    def judge(self, seed: int = 1, but: tuple[str, ...] = ()) -> None:
        found = Child(lambda: runs.outcome(self.name, self.run)).result()
        for key, value in self.expected[seed].items():
            require(key in but or found[key] == value, f"{key}: {found[key]!r:.300}")
        left = [str(path) for path in self.disk.glob("*/*.cold")]
        require(not left, f"temporary files are left: {left}")

    def finish(self, *callbacks: Any) -> int:
        """Returns the step that it went on from."""
        with runs.resumed(self.name, self.run) as agent:
            steps = agent.steps
            runs.finish(agent, *callbacks)
        return steps

    def at_operation(self, number: int, action: Callable[[], Any]) -> list[str]:
        """Acts just before that change to the disk. Returns where each so far has been."""
        places: list[str] = []

        def hook(event: str, args: tuple[Any, ...]) -> None:
            writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
            if (writes or event in _CHANGES) and str(args[0]).startswith(str(self.disk)):
                where = Path(args[0]).relative_to(self.disk).parts
                places.append(next((p for p in _PLACES if p in where), "cold"))
                if len(places) == number + 1:
                    action()

        sys.addaudithook(hook)
        return places

    def draw_operation(self, rng: random.Random) -> int:
        """Each kind of file is as likely, or else the many files of saves would get nearly all."""
        place = rng.choice(sorted(set(self.operations)))
        return rng.choice([i for i, where in enumerate(self.operations) if where == place])

    def _measure(self, seed: int) -> tuple[float, list[str]]:
        """The seconds from the first step to the last, and the operations on files."""
        places, times = self.at_operation(-1, list), []
        with runs.new(self.name, self.run, seed) as agent:
            runs.finish(agent, lambda _: times.append(time.monotonic()))
            return times[-1] - times[0], places.copy()


class Announcer(Callback):
    """Tells another process when a row has been logged, or with -1 when training starts."""

    def __init__(self, row: int) -> None:
        self.steps, self.reached = row * runs.LOG_EVERY, _FORK.Event()

    def on_train_start(self, agent: Any) -> None:
        if self.steps < 0:
            self.reached.set()

    def on_log(self, agent: Any, metrics: Any) -> None:
        if agent.steps == self.steps:
            self.reached.set()


def kill(trial: Trial, rng: random.Random, _: int) -> Row:
    while True:
        announcer = Announcer(rng.randrange(-1, runs.STEPS // runs.LOG_EVERY))
        child = Child(partial(trial.finish, announcer))
        announcer.reached.wait(PATIENCE)
        time.sleep(rng.uniform(0, trial.seconds * runs.SAVE_EVERY / runs.STEPS))
        child.process.kill()
        if child.result() is None:
            return _after_kill(trial)
        trial.clear()  # it had finished, so this moment does not count


def cut(trial: Trial, rng: random.Random, _: int) -> Row:
    operation = trial.draw_operation(rng)

    def train() -> int:
        trial.at_operation(operation, lambda: os.kill(os.getpid(), signal.SIGKILL))
        return trial.finish()

    require(Child(train).result() is None, "it was not killed")
    return _after_kill(trial)


def _after_kill(trial: Trial) -> Row:
    in_save = bool(runs.strays(trial.run))
    steps = Child(trial.finish).result()
    trial.judge()
    return {"from": steps, "in a save": in_save}


def full(trial: Trial, rng: random.Random, moment: int) -> Row:
    ballast, is_loaded = trial.disk / "ballast", moment % 2

    def fill() -> None:
        with ballast.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(trial.disk).free - slack)

    def refusal(action: Callable[[], Any]) -> str | None:
        try:
            action()
        except RlkitError as error:
            require("space" in str(error), f"{error!r} does not say that the disk is full")
            return str(error)
        return None

    def train() -> tuple[str | None, int]:
        trial.at_operation(operation, fill)
        with runs.new(trial.name, trial.run) as agent:
            message, steps = refusal(lambda: runs.finish(agent)), agent.steps
            if message and not is_loaded:
                refusal(lambda: runs.finish(agent))
                ballast.unlink()
                runs.finish(agent)
        return message, steps

    while True:
        operation, slack = trial.draw_operation(rng), 4096 * rng.choice([0, 0, 1, 4, 16])
        message, steps = Child(train).result()
        if message:
            break
        trial.clear()  # it needed no more room, so this moment does not count
    if is_loaded:
        Child(lambda: refusal(trial.finish)).result()
        ballast.unlink()
        steps = Child(trial.finish).result()
    trial.judge(but=() if is_loaded else ("best", "files"))
    return {"from": steps, "in a save": "Cannot save" in message}


def rivals(trial: Trial, rng: random.Random, moment: int) -> Row:
    resumes, ended = moment % 2, _FORK.Event()
    delays = rng.sample([0, trial.seconds * 2 * rng.random() ** 3], 2)

    def begin() -> None:
        with runs.new(trial.name, trial.run) as agent:
            agent.train(2 * runs.SAVE_EVERY, progress=False)

    def train(seed: int) -> bool:
        time.sleep(delays[seed - 1])
        try:
            make = runs.load if resumes else lambda *where: runs.new(*where, seed)
            with make(trial.name, trial.run) as agent:
                runs.finish(agent)
        except CheckpointError as error:
            reasons = "is in use", "holds another run", "has a newer checkpoint"
            require(any(reason in str(error) for reason in reasons), str(error))
            return False
        return True

    def read() -> int:
        loads = 0
        while not ended.wait(0.05):
            if RunFolder.holds_run(trial.run):
                runs.load(trial.name, trial.run)
                loads += 1
        return loads

    if resumes:
        Child(begin).result()
    reader, both = Child(read), [Child(lambda seed=seed: train(seed)) for seed in (1, 2)]
    try:
        finished = [child.result() for child in both]
    finally:
        ended.set()
        loads = reader.result()
    require(any(finished) and (resumes or not all(finished)), f"who finished: {finished}")
    trial.judge(1 if resumes or finished[0] else 2)
    return {"refused": not all(finished), "loads": loads}


FAULTS = {"kill": kill, "cut": cut, "full": full, "rivals": rivals}


@contextmanager
def small_disk(folder: Path) -> Iterator[None]:
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "kills", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def series(trial: Trial, fault: str, moments: int, seed: int) -> Row:
    rows, failures = [], []
    for moment in range(moments):
        trial.clear()
        try:
            rows.append(FAULTS[fault](trial, random.Random(f"{seed} {fault} {moment}"), moment))
        except AssertionError as failure:
            failures.append(f"{moment}: {failure}")
    summary = {"fault": fault, "agent": trial.name, "seed": seed, "moments": moments}
    totals = {key: sum(row[key] for row in rows) for key in (rows or [{}])[0] if key != "from"}
    steps = {"from": sorted(row["from"] for row in rows)} if fault != "rivals" else {}
    return {**summary, "passed": len(rows), **totals, **steps, "failures": failures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("faults", nargs="*", help=f"any of {', '.join(FAULTS)}; by default all")
    parser.add_argument("--agents", nargs="+", choices=runs.AGENTS, default=list(runs.AGENTS))
    parser.add_argument("--moments", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--unshared", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.faults) - set(FAULTS):
        parser.error(f"there is no fault {unknown.pop()}")
    if args.moments < 1:
        parser.error("--moments must be at least 1")
    if "full" in (args.faults or FAULTS) and not args.unshared:
        unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
        os.execvp("unshare", [*unshare, sys.executable, *sys.argv, "--unshared"])
    torch.set_num_threads(1)
    warnings.simplefilter("error", RlkitWarning)
    args.results.parent.mkdir(parents=True, exist_ok=True)
    failed = False
    with tempfile.TemporaryDirectory(prefix="rlkit-kills-") as folder:
        disk = Path(folder)
        for name in args.agents:
            runs.finish(warm := runs.new(name, disk / name))  # so that forks import nothing
            warm.close()
            del warm
            gc.collect()
            gc.freeze()
            trial = Trial(name, disk)
            for fault in args.faults or FAULTS:
                with small_disk(disk) if fault == "full" else nullcontext():
                    row = series(trial, fault, args.moments, args.seed)
                with args.results.open("a") as file:
                    file.write(json.dumps(row) + "\n")
                print({k: v for k, v in row.items() if k not in ("from", "failures")}, flush=True)
                for failure in row["failures"]:
                    failed = True
                    print(failure, file=sys.stderr)
    sys.exit(failed)


if __name__ == "__main__":
    main()
