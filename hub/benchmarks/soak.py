"""Whether a long run holds memory, files, descriptors and threads flat once its buffers are full.

Each agent trains with hot/cold replay and the asynchronous collector, in a run folder, with
checkpoints and evaluations. This process watches from outside. Now and then it kills one of the
two workers, always the same, so that a leak in the other has the whole run to show.

The rule: drop the samples taken before the cold tier is full, and the first fifth of the run. Of
the rest, the median of the last third may exceed that of the first third by `ALLOWED` at most.
metrics.jsonl grows by design, and is not counted. The exit status is 1 if the rule is broken.
`--leak` plants a leak of every kind, and then it is 1 unless each breaks the rule. It needs Linux.

    python hub/benchmarks/soak.py [AGENT ...] [--minutes 30] [--leak]
"""

import argparse
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import psutil

RESULTS = Path(__file__).parent.parent / "results" / "soak.jsonl"
AGENTS = {
    "dqn": {"train_every": 8, "hidden": (64, 64)},
    "echorl": {"num_steps": 128, "num_epochs": 2},
}
HOT, COLD = 1_000, 4_000
SAMPLES, KILLS = 360, 15
ALLOWED = {"memory_mb": 2.0, "files": 1, "disk_kb": 64, "descriptors": 0, "threads": 0}
Row = dict[str, Any]


class Slow(gym.Wrapper):
    def step(self, action: Any) -> Any:
        time.sleep(0.008)
        return super().step(action)


def slow_cartpole() -> gym.Env:
    return Slow(gym.make("CartPole-v1"))


class Leak:
    """Every 1,000 steps, keeps 200 bytes a step, and one small file, descriptor and thread."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.kept = folder, []

    def __call__(self, agent: Any) -> None:
        if agent.steps % 1_000 == 0:
            path = self.folder / f"leak-{agent.steps}"
            path.write_bytes(bytes(2**13))
            self.kept.append((b"x" * 200_000, path.open()))
            threading.Thread(target=threading.Event().wait, daemon=True).start()


def train(name: str, folder: Path, seconds: float, leak: bool) -> None:
    os.environ["TMPDIR"] = tempfile.tempdir = str(folder)  # so that temporary files are counted
    import torch

    from rlkit.agent import DQN, EchoRL
    from rlkit.xploit.storage import HotColdReplay

    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", ".*It is restarted")
    agent = {"dqn": DQN, "echorl": EchoRL}[name](
        slow_cartpole,
        "CartPole-v1",
        num_envs=4,
        num_workers=2,
        storage=HotColdReplay(HOT, COLD),
        scheduler={"name": "bandwidth_aware", "max_restarts": KILLS},
        logger="best",
        run_dir=folder / "run",
        log_every=500,
        save_every=2_000,
        eval_every=5_000,
        num_eval_episodes=2,
        **AGENTS[name],
    )
    end = time.monotonic() + seconds
    callbacks = [lambda _: time.monotonic() < end, *([Leak(folder)] if leak else [])]
    with agent:
        agent.train(10**12, progress=False, callbacks=callbacks)


def last_row(folder: Path) -> Row:
    with suppress(OSError, ValueError, IndexError):
        return json.loads((folder / "run" / "metrics.jsonl").read_text().splitlines()[-1])
    return {}


def held_mib(process: psutil.Process) -> float:
    """Without libraries' pages, which the kernel drops at will, and so could hide a leak."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    kinds = ("RssAnon:", "RssShmem:", "VmSwap:")
    return sum(int(line.split()[1]) for line in lines if line.startswith(kinds)) / 2**10


def sample(trainer: psutil.Process, folder: Path) -> Row:
    """Raises OSError or psutil.Error if a file or a process goes meanwhile."""
    family, row = [trainer, *trainer.children(recursive=True)], last_row(folder)
    files = [p.stat() for p in folder.rglob("*") if p.is_file() and p.name != "metrics.jsonl"]
    return {
        "steps": row.get("steps", 0),
        "full": row.get("cold_size") == COLD,
        "memory_mb": round(sum(map(held_mib, family)), 2),
        "files": len(files),
        "disk_kb": sum({file.st_ino: file.st_size for file in files}.values()) // 2**10,
        "descriptors": sum(p.num_fds() for p in family),
        "threads": sum(p.num_threads() for p in family),
    }


def levels(samples: list[Row]) -> dict[str, tuple[float, float]]:
    """Each quantity's median over the first and the last third of the samples that count."""
    steady = [row for row in samples[len(samples) // 5 :] if row["full"]]
    third = len(steady) // 3
    if third < 5:
        raise SystemExit("The cold tier was not full for long enough to judge. Raise --minutes.")
    return {
        name: (
            statistics.median_low(row[name] for row in steady[:third]),
            statistics.median_low(row[name] for row in steady[-third:]),
        )
        for name in ALLOWED
    }


def growing(samples: list[Row]) -> list[str]:
    return [name for name, (early, late) in levels(samples).items() if late - early > ALLOWED[name]]


def soak(name: str, minutes: float, leak: bool) -> Row:
    seconds, samples, kills, cpu = 60 * minutes, [], 0, 0.0
    with tempfile.TemporaryDirectory(prefix="rlkit-soak-") as temporary:
        folder = Path(temporary)
        process = multiprocessing.get_context("fork").Process(
            target=train, args=(name, folder, seconds, leak), daemon=True
        )
        process.start()
        trainer = psutil.Process(process.pid)
        while process.join(seconds / SAMPLES) or process.is_alive():
            with suppress(OSError, psutil.Error):
                samples.append(sample(trainer, folder))
                cpu = sum(trainer.cpu_times()[:4])
                due = kills < min(len(samples) * (KILLS + 1) // SAMPLES, KILLS)
                if due and samples[-1]["steps"] and len(workers := trainer.children()) == 2:
                    max(workers, key=lambda worker: (worker.create_time(), worker.pid)).kill()
                    kills += 1
        if process.exitcode:
            raise SystemExit(f"{name} ended with status {process.exitcode}.")
        row = last_row(folder)
        left = sorted(path.name for path in folder.iterdir() if not path.name.startswith("leak"))
    return {
        **{"agent": name, "minutes": minutes, "leak": leak, "cpu_seconds": round(cpu)},
        **{key: int(row[key]) for key in ("steps", "updates", "restarts")},
        **{"kills": kills, "left": left, "growing": growing(samples), "levels": levels(samples)},
        "samples": {key: [sample[key] for sample in samples] for key in samples[0]},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("agents", nargs="*", help=f"any of {', '.join(AGENTS)}; by default all")
    parser.add_argument("--minutes", type=float, default=30.0)
    parser.add_argument("--leak", action="store_true", help="plants leaks, to test the rule")
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    if unknown := set(args.agents) - set(AGENTS):
        parser.error(f"there is no agent {unknown.pop()}")
    if not args.minutes >= 1:
        parser.error("--minutes must be at least 1")
    args.results.parent.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(len(AGENTS)) as pool:
        watch = partial(soak, minutes=args.minutes, leak=args.leak)
        rows = list(pool.map(watch, args.agents or AGENTS))
    with args.results.open("a") as file:
        file.writelines(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)
    columns = ["agent", "steps", "restarts", *ALLOWED, "growing"]
    print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for row in rows:
        cells = [row["agent"], f"{row['steps']:,}", str(row["restarts"])]
        cells += [f"{early:g} to {late:g}" for early, late in row["levels"].values()]
        print(f"| {' | '.join(cells)} | {', '.join(row['growing']) or 'nothing'} |")
    sys.exit(any(row["growing"] != (list(ALLOWED) if args.leak else []) for row in rows))


if __name__ == "__main__":
    main()
