"""The command line on a cluster."""

import json
import os
import signal
import subprocess
import sys

import rlkit
from tests.cluster.support import alive_actors, until

STEPS = 20_000


def test_echorl_learns_with_four_actors_and_two_learners_while_an_actor_is_killed(
    address, tmp_path
):
    run = tmp_path / "run"
    command = [sys.executable, "-m", "rlkit", "train", "echorl", "CartPole-v1", "--out", run]
    command += ["--steps", str(STEPS), "--set", f"ray_address={address}"]
    command += ["--set", "num_actors=4", "--set", "num_learners=2"]

    def rows():
        file = run / "metrics.jsonl"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return list(map(json.loads, lines))

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as training:
        try:
            until(lambda: training.poll() is not None or len(rows()) > 4, 600)
            actors = alive_actors("RolloutActor")
            assert (len(actors), len(alive_actors())) == (4, 5)
            assert len({actor["Address"]["NodeID"] for actor in actors}) == 2
            os.kill(actors[0]["Pid"], signal.SIGKILL)
            errors = training.communicate(timeout=900)[1]
        finally:
            training.kill()
    assert training.returncode == 0, errors
    assert "It is replaced" in errors

    logged = rows()
    assert [row["actor_restarts"] for row in (logged[4], logged[-1])] == [0, 1]
    assert (logged[-1]["steps"], logged[-1]["policy_lag"] > 0) == (STEPS, True)
    # Untrained, the pole falls in about 22 steps.
    assert max(row.get("episode_return", 0) for row in logged) > 3 * 22
    assert rlkit.load(run).steps == STEPS
