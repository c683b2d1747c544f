"""Loads forged checkpoints and trains on: `python -m tests.fuzz.campaign [FIRST] COUNT`.

Each case is seeded by its number, and runs in a forked process with little memory and time. It
prints a line for each fault: anything but success or an RlkitError.
"""

import os
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import psutil
import torch

import rlkit
from rlkit.run.folder import find_checkpoint
from tests.compatibility.kept import FAMILIES, ROOT, env_of
from tests.fuzz.forgery import Forgery
from tests.fuzz.mutations import OUTSIDE, PLANTED, mutate

ADDRESSES = 4 * 2**30  # a replay reserves addresses for its capacity, and takes no memory
GROWTH = 200 * 2**20
CPU_SECONDS = 5
_REACHING_OUT = ("socket.connect", "subprocess.Popen", "os.exec", "os.fork", "os.system")
_FILE_EVENTS = ("open", "os.mkdir", "os.link", "os.listdir", "os.scandir")


class Fault(BaseException):
    """Nothing in the product catches this."""


def use(folder, family, trains):
    with rlkit.load(folder, env_of(family)) as agent:
        options = agent.options
        if agent.scheduler:  # it would start workers
            agent.set(scheduler=None)
        if trains and not (options.num_workers or options.num_actors or options.num_learners > 1):
            agent.train(24)
            agent.save(folder.with_name("again"))


def run_case(number, scratch):
    """What was forged, and "loaded", "refused" or the fault."""
    rng = random.Random(number)
    family = rng.choice(list(FAMILIES))
    forgery = Forgery(find_checkpoint(ROOT / "format-1" / family))
    change = mutate(forgery, rng)
    folder = forgery.write(scratch / "checkpoint")
    # Options such as num_epochs=1e9 are a long job that training is right to take on.
    trains = not change.startswith("manifest.options")
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writer, ascii(_outcome(folder, family, trains))[1:-1].encode()[:2000])
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        outcome, status = pipe.read(), os.waitpid(child, 0)[1]
    return f"{family}: {change}", outcome or f"ended by signal {status & 0x7F}"


def _outcome(folder, family, trains):
    _confine(folder)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    outcome = "loaded"
    try:
        use(folder, family, trains)
    except rlkit.RlkitError as error:
        outcome = "refused" if len(str(error)) < 2_000 else f"an endless message: {error!s:.100}"
    except BaseException as error:
        outcome = _described(error)
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024
    return outcome if grown < GROWTH else f"took {grown >> 20} MiB, and then: {outcome}"


def _confine(folder):
    def watch(event, arguments):
        if event in _REACHING_OUT or (event == "import" and arguments[0] == PLANTED):
            raise Fault(event)
        if event in _FILE_EVENTS and OUTSIDE in str(arguments[0]):
            raise Fault(f"{event} {arguments[0]}")

    def out_of_time(*_):
        raise Fault("it took too long")

    os.chdir(folder)
    tempfile.tempdir = str(folder.parent)
    sys.addaudithook(watch)
    signal.signal(signal.SIGXCPU, out_of_time)
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, 2 * CPU_SECONDS))
    limit = psutil.Process().memory_info().vms + ADDRESSES
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def _described(error):
    ours = [f for f in traceback.extract_tb(error.__traceback__) if "/rlkit/" in f.filename]
    calls = " < ".join(f"{Path(f.filename).name}:{f.lineno}" for f in ours[:-4:-1])
    return f"{type(error).__name__} at {calls}: {error!s:.120}"


def main(numbers):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for family in FAMILIES:  # unchanged ones must work, and no case has to import anything
        with tempfile.TemporaryDirectory() as scratch:
            whole = Forgery(find_checkpoint(ROOT / "format-1" / family))
            use(whole.write(Path(scratch, "checkpoint")), family, trains=True)
    counts = Counter()
    for number in numbers:
        with tempfile.TemporaryDirectory() as scratch:
            change, outcome = run_case(number, Path(scratch))
        if outcome not in ("loaded", "refused"):
            print(f"{number} {change} -> {outcome}", flush=True)
            outcome = "faults"
        counts[outcome] += 1
    print(dict(counts))
    return bool(counts["faults"])


if __name__ == "__main__":
    *first, count = map(int, sys.argv[1:])
    sys.exit(main(range(sum(first), sum(first) + count)))
