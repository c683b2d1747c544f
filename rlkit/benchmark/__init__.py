"""Many runs as one experiment: in parallel, resumable, and with every failure kept."""

from rlkit.benchmark.jobs import read_rows, run_jobs
from rlkit.benchmark.runner import Benchmark

__all__ = ["Benchmark", "read_rows", "run_jobs"]
