"""Helper processes end when the one that started them is killed."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil

BENCHMARK = """
import subprocess, sys
from rlkit.benchmark import run_jobs

def hang():
    subprocess.run([sys.executable, "-c", "import time; print(flush=True); time.sleep(600)"])

run_jobs(hang, [{}], "rows.jsonl", jobs=1)
"""
COPILOT = """
import os, subprocess
from rlkit.copilot import sandbox

def die_at_once(process, results, count):
    os.unlink(request := results.with_name("in"))
    os.mkfifo(request)  # which nobody writes to, so only the watch can end the build
    print(process.pid, flush=True)
    os._exit(0)

sandbox._watch, subprocess.DEVNULL = die_at_once, None  # it shares this output
sandbox.try_building([sandbox.Trial("rlkit train ppo CartPole-v1")])
"""


def started(script, folder):
    how = {"cwd": folder, "env": os.environ | {"TMPDIR": str(folder)}}
    return subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, **how)


def assert_all_end(parent, helpers):
    """The pipe closes when the last process that holds it has ended."""
    try:
        assert parent.communicate(timeout=120)[0] == b""
    finally:
        for helper in helpers:
            with suppress(psutil.NoSuchProcess):
                helper.kill()


def test_a_benchmarks_worker_and_what_it_started_end_with_the_benchmark(tmp_path):
    with started(BENCHMARK, tmp_path) as parent:
        parent.stdout.readline()
        helpers = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(signal.SIGKILL)
        assert_all_end(parent, helpers)
    assert len(helpers) == 2


def test_a_copilots_build_ends_even_if_the_asker_dies_while_it_starts(tmp_path):
    with started(COPILOT, tmp_path) as parent:
        pid = int(parent.stdout.readline())
        assert_all_end(parent, [build for build in psutil.process_iter() if build.pid == pid])
