"""Both nodes are on this machine, so the tests look at which paths the runs are given."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
import ray
import torch

import rlkit
from rlkit.benchmark import Benchmark, read_rows, run_jobs
from rlkit.benchmark.needs import Needs, Share
from rlkit.benchmark.pool import Call
from rlkit.benchmark.ray_pool import ATTEMPTS, open_pool
from rlkit.common.errors import ClusterError, TrainingError
from rlkit.evaluation import read_results
from rlkit.rollout.cluster import Cluster
from rlkit.run import Logger, read_metrics
from rlkit.xploit.encoder import MlpEncoder
from tests.cluster.support import CPUS, add_node, alive_actors, until

CART = "CartPole-v1"
SMALL = {"num_envs": 2, "num_steps": 16, "num_epochs": 1, "eval_every": 64, "save_every": 64}
USUAL = {"steps": 192, "episodes": 3, "recipes": False}


@pytest.fixture(autouse=True)
def no_room_stays_reserved(address):
    yield
    assert until(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"])


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def test_a_run_that_loses_its_worker_ends_as_a_local_one_and_never_sees_our_folder(
    address, tmp_path, monkeypatch
):
    out, seen, gate = tmp_path / "out", tmp_path / "seen", tmp_path / "gate"

    class Own(MlpEncoder):
        pass

    class Spy(Logger):
        def on_log(self, agent, metrics):
            with seen.open("a") as file:
                print(agent.seed, agent.steps, os.getppid(), agent._folder.path, file=file)
            if agent.seed == 3:
                raise OSError("the cable is loose")
            while agent.seed == 1 and agent.steps == 128 and gate.exists():
                time.sleep(0.02)

    def sightings():
        return [line.split() for line in seen.read_text().splitlines()] if seen.exists() else []

    rlkit.registry.entries("encoder")
    monkeypatch.setattr(rlkit.registry, "_entries", list(rlkit.registry._entries))
    rlkit.registry.add("encoder", "own", Own)
    settings = SMALL | {"encoder": "own", "logger": Spy, "log_every": 32}
    benchmark, place = Benchmark("ppo", CART, set=settings, seeds=3, **USUAL), f"runs/ppo/{CART}"

    def kill_the_host():
        try:
            assert until(lambda: any(s[:2] == ["1", "128"] for s in sightings()), 180)
            assert until((out / place / "1/metrics.jsonl").exists)
            assert until(lambda: any(r["steps"] > 64 for r in read_metrics(out / place / "1")))
            os.kill(int(sightings()[-1][2]), signal.SIGKILL)
            assert until(lambda: (out / place / "1.log").exists())
        finally:
            gate.unlink()

    gate.touch()
    with ThreadPoolExecutor() as threads:
        killing = threads.submit(kill_the_host)
        results = benchmark.run(out, jobs=1, ray_address=address)
        killing.result()
    folders = {Path(s[3]) for s in sightings()}
    assert not any(folder.is_relative_to(tmp_path) or folder.exists() for folder in folders)
    steps = [int(s[1]) for s in sightings() if s[0] == "1"]
    assert (steps.count(32), steps.count(128)) == (1, 2)  # it went on from the checkpoint at 64
    assert f"Attempt 1 of {ATTEMPTS}" in (out / place / "1.log").read_text()

    assert [run.status for run in read_results(out / "results.jsonl")] == ["done", "done", "failed"]
    assert results.runs[2].error == "OSError: the cable is loose"
    assert "Traceback" in (out / place / "3.log").read_text()
    assert "Attempt" not in (out / place / "3.log").read_text()
    for trial, run in zip(benchmark.trials[:2], results.runs[:2], strict=True):
        here, there = tmp_path / "local" / str(run.seed), out / place / str(run.seed)
        local = trial.run(here)
        assert (run.score, run.curve, run.config) == (local.score, local.curve, local.config)
        assert [r["steps"] for r in read_metrics(there)] == [r["steps"] for r in read_metrics(here)]
        ours, theirs = (rlkit.load(path, logger=None).state_dict() for path in (here, there))
        assert all(torch.equal(theirs[name], tensor) for name, tensor in ours.items())


def test_a_call_is_tried_again_when_it_is_killed_but_not_for_ever(address, tmp_path):
    def run(kills):
        with (tmp_path / f"tries{kills}").open("a") as file:
            file.write("x")
        if len((tmp_path / f"tries{kills}").read_text()) <= kills:
            os.kill(os.getpid(), signal.SIGKILL)
        return {"threads": os.environ["OMP_NUM_THREADS"]}

    file, cases = tmp_path / "rows.jsonl", [{"kills": ATTEMPTS - 1}, {"kills": 99}]
    with pytest.raises(TrainingError, match=rf"(?s)1 of 2.*SIGKILL.*tried {ATTEMPTS} times"):
        run_jobs(run, cases, file, jobs=1, threads=2, ray_address=address)
    assert read_rows(file) == [cases[0] | {"threads": "2"}]
    assert len((tmp_path / "tries99").read_text()) == ATTEMPTS


def test_runs_that_fill_the_cluster_still_get_their_actors(address):
    class Helper:
        def cluster(self):
            return ray.get_runtime_context().gcs_address

    def run():
        with closing(Cluster()) as cluster:
            helper = cluster.spawn(Helper, cpus=CPUS)
            return ray.get(helper.cluster.remote()), ray.available_resources().get("CPU", 0)

    call = Call(run, needs=Needs(cpus=CPUS - 1, helpers=(Share(CPUS),)))
    with open_pool(None, None, 120, address) as pool:
        outcomes = [outcome for _, outcome in pool.outcomes([call, call])]
    assert [(o.error, o.value and o.value[0]) for o in outcomes] == [(None, address)] * 2


def test_a_run_that_can_never_fit_is_refused_before_anything_is_written(address, tmp_path):
    out = tmp_path / "out"
    with pytest.raises(ClusterError, match=f"1 CPU and 1 GPU, but .* have 2 × {CPUS} CPUs"):
        Benchmark("ppo", CART, set={"device": "cuda"}).run(out, ray_address=address)
    with pytest.raises(ClusterError, match=f"ppo on {CART} reserves {CPUS + 1} CPUs"):
        Benchmark("ppo", CART).run(out, jobs=1, threads=CPUS + 1, ray_address=address)
    assert not out.exists()


def test_a_call_on_a_lost_node_goes_on_elsewhere_with_its_files_and_a_gpu(nodes, address, tmp_path):
    def run(folder):
        if (folder / "half").exists():
            return (folder / "half").read_text(), os.environ["CUDA_VISIBLE_DEVICES"]
        folder.mkdir()
        (folder / "draft").write_text(str(os.getpid()))
        (folder / "draft").rename(folder / "half")
        time.sleep(1e4)

    half, doomed = tmp_path / "run" / "half", add_node(nodes, num_gpus=1)  # only Ray's count
    with open_pool(None, None, None, address) as pool, ThreadPoolExecutor() as threads:
        ended = threads.submit(list, pool.outcomes([Call(run, half.parent, needs=Needs(gpus=1))]))
        until(half.exists, 180)
        nodes.remove_node(doomed)
        spare = add_node(nodes, num_gpus=1)
        ((_, outcome),) = ended.result()
    nodes.remove_node(spare)
    assert outcome.value == (half.read_text(), "0")
    assert until(lambda: is_gone(int(half.read_text())))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_command_leaves_nothing_running_and_its_run_unfinished(address, tmp_path, stop):
    out, place = tmp_path / "b", tmp_path / f"b/runs/ppo/{CART}/1"
    flags = f"--agent ppo --task {CART} --steps 1e9 --seeds 1 --no-recipe --out b".split()
    flags += ["--set=eval_every=none", "--set=save_every=1e9", f"--ray-address={address}"]
    command = [sys.executable, "-m", "rlkit", "benchmark", *flags]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as driver:
        try:
            until(lambda: (place / "metrics.jsonl").exists() or driver.poll() is not None, 180)
            assert driver.poll() is None, driver.stderr.read()
            (host,) = alive_actors("Host")
            (worker,) = psutil.Process(host["Pid"]).children()
            driver.send_signal(stop)
            said = driver.communicate()[1]
        finally:
            driver.kill()
    assert until(lambda: is_gone(worker.pid) and is_gone(host["Pid"]))
    assert [run.status for run in read_results(out / "results.jsonl")] == ["unfinished"]
    if stop == signal.SIGINT:
        assert driver.returncode == 130
        assert said.endswith(f"Continue with: rlkit benchmark b --ray-address {address}\n")
        assert rlkit.load(place).steps >= read_metrics(place)[-1]["steps"] > 0
    Benchmark.from_folder(out).check(out, ray_address=address)
