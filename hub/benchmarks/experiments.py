"""What the learning experiments share: resumable runs in parallel, and intervals."""

import json
import multiprocessing
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import numpy as np
import torch

Row = dict[str, Any]
RESULTS = Path(__file__).parent.parent / "results"


def read(results: Path) -> list[Row]:
    lines = results.read_text().splitlines() if results.exists() else []
    return [json.loads(line) for line in lines]


def select(rows: Iterable[Row], **wanted: Any) -> list[Row]:
    return [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]


def run_all(run: Callable[..., Row], jobs: Iterable[Row], results: Path, processes: int) -> None:
    """Calls `run(**job)`, on one thread, for each job that `results` lacks, and appends to it."""
    results.parent.mkdir(parents=True, exist_ok=True)
    done, spawn = read(results), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, spawn, torch.set_num_threads, (1,)) as pool:
        futures = {pool.submit(run, **job): job for job in jobs if not select(done, **job)}
        for future in as_completed(futures):
            with results.open("a") as file:
                file.write(
                    json.dumps(futures[future] | future.result(), separators=(",", ":")) + "\n"
                )


def interval(
    statistic: Callable[..., Any], *samples: Sequence[float]
) -> tuple[float, float, float]:
    """A statistic of the samples' means, with its 95% bootstrap interval."""
    rng = np.random.default_rng(0)
    means = [rng.choice(sample, (20_000, len(sample))).mean(1) for sample in samples]
    low, high = np.percentile(statistic(*means), [2.5, 97.5])
    return float(statistic(*map(np.mean, samples))), float(low), float(high)
