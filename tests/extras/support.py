"""What every suite has to do. A missing package fails these tests, and never skips them."""

import json
import warnings
from contextlib import closing, contextmanager

import imageio.v2 as imageio
import numpy as np

import rlkit
from rlkit.common.errors import RlkitWarning
from rlkit.env import EnvSource
from rlkit.rollout import Collector
from tests.rollout.support import assert_same, run, through_json


def collector_of(env, num_workers=0, seed=0, **how):
    return closing(Collector(EnvSource(env, **how), seed=seed, num_workers=num_workers))


@contextmanager
def strictly():
    """A resume that starts new episodes is an error."""
    with warnings.catch_warnings(action="error", category=RlkitWarning):
        yield


def assert_resumes(env, steps, workers=(0, 0)):
    """A state saved after `steps` with one number of workers goes on exactly with another."""
    with collector_of(env, workers[0]) as first, collector_of(env, workers[1]) as second:
        run(first, steps)
        second.load_state_dict(through_json(first.state_dict()))
        with strictly():
            assert_same(run(first, steps), run(second, steps))
        assert first.episodes == second.episodes
        assert first.episodes


def assert_trains_saves_and_evaluates(agent, steps, folder):
    """Training moves the weights, and a loaded copy scores and goes on as the agent does."""
    with agent, strictly():
        before = agent.state_dict()
        agent.train(steps)
        assert any(not now.equal(before[name]) for name, now in agent.state_dict().items())
        agent.save(folder)
        with rlkit.load(folder) as loaded:
            np.testing.assert_array_equal(loaded.eval(2).returns, agent.eval(2).returns)
            agent.train(steps)
            loaded.train(steps)
            theirs = loaded.state_dict()
            assert all(ours.equal(theirs[name]) for name, ours in agent.state_dict().items())


def replay_bytes(agent, steps, folder):
    """What the replay adds to a checkpoint after `steps`."""

    def size(replay):
        agent.save(folder / str(replay), replay=replay)
        return sum(file.stat().st_size for file in (folder / str(replay)).rglob("*"))

    with agent:
        agent.train(steps)
        return size(True) - size(False)


def assert_command_line_works(cli, env, *env_kwargs, export=True):
    """Trains, resumes, films and exports. Returns the evaluation and its frames."""
    settings = ["num_envs=2", "num_steps=8", "batch_size=16", "num_epochs=1"]
    settings += [f"env_kwargs.{setting}" for setting in env_kwargs]
    flags = "--no-recipe " + " ".join(f"--set {setting}" for setting in settings)
    for line in (f"train ppo {env} --steps 16 --out run {flags}", "resume run --steps 16"):
        outcome = cli(line)
        assert outcome.status == 0, outcome.err
        assert "Warning" not in outcome.err
    outcome = cli("eval run --episodes 1 --json --video clip.mp4")
    assert outcome.status == 0, outcome.err
    report = json.loads(outcome.out)
    with imageio.get_reader("clip.mp4") as video:
        frames = list(video.iter_data())
    assert (report["steps"], len(frames)) == (32, report["lengths"][0] + 1)
    assert frames[-1].std() > 0
    if export:
        assert cli("export run policy.onnx").status == 0
        played = json.loads(cli("eval policy.onnx --episodes 1 --json").out)
        np.testing.assert_allclose(played["returns"], report["returns"], rtol=1e-3)
    return report, frames
