import subprocess
import sys

import gymnasium as gym
import pytest
import torch

import rlkit
from rlkit.agent import PPO
from rlkit.common.errors import ConfigError
from rlkit.run import read_metrics
from rlkit.run.resources import MEASURED
from rlkit.testing.random_env import RandomEnv

imageio = pytest.importorskip("imageio.v2")
SMALL = {"num_envs": 1, "num_steps": 8, "eval_every": 8, "num_eval_episodes": 1}


def test_videos_show_the_evaluated_episodes_and_change_no_training(tmp_path):
    logger = {"name": "video", "every": 2}
    filmed = PPO("CartPole-v1", run_dir=tmp_path / "filmed", logger=logger, **SMALL)
    plain = PPO("CartPole-v1", run_dir=tmp_path / "plain", **SMALL)
    filmed.train(24), plain.train(24)
    torch.testing.assert_close(filmed.state_dict(), plain.state_dict(), rtol=0, atol=0)
    rows = read_metrics(filmed.run_dir)
    for ours, theirs in zip(rows, read_metrics(plain.run_dir), strict=True):
        assert {key for key in theirs if ours[key] != theirs[key]} <= MEASURED
    files = sorted((filmed.run_dir / "logs" / "videos").iterdir())
    assert [file.name for file in files] == ["step-000000000.mp4", "step-000000016.mp4"]
    with imageio.get_reader(files[1]) as video:  # CartPole pays 1 a step
        assert video.count_frames() == rows[2]["eval_return"] + 1


def test_what_a_killed_run_filmed_after_its_checkpoint_is_removed(tmp_path):
    PPO("CartPole-v1", run_dir=tmp_path, logger="video", **SMALL).train(4)
    videos = tmp_path / "logs" / "videos"
    (videos / ".video-half").mkdir()
    for name in ("step-000000008.mp4", "mine.mp4"):
        (videos / name).touch()
    rlkit.load(tmp_path).train(2)
    assert sorted(file.name for file in videos.iterdir()) == ["mine.mp4", "step-000000000.mp4"]


class DrawsNothing(gym.Wrapper):
    def render(self):
        return None


@pytest.mark.parametrize(
    ("envs", "why"),
    [
        ([lambda: RandomEnv(gym.spaces.Box(0, 1, (2,)), gym.spaces.Discrete(2))], "cannot render"),
        (["CartPole-v1", "CartPole-v1"], "render_mode='rgb_array'"),
        ([lambda: DrawsNothing(gym.make("CartPole-v1"))], "not an image"),
    ],
)
def test_an_env_that_cannot_render_is_refused_before_any_step(tmp_path, envs, why):
    agent = PPO(*envs, run_dir=tmp_path, logger="video", **SMALL)
    with pytest.raises(ConfigError, match=f"cannot film.*{why}"):
        agent.train(8)
    assert agent.steps == 0
    assert agent.set(logger=None).train(8)["steps"] == 8


CUT_OFF = """
import resource, sys
from pathlib import Path
import numpy as np
from rlkit.run.video import writing_video

resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
with writing_video(Path(sys.argv[1]), 30) as add:
    add(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8))
"""


def test_a_video_that_the_disk_cut_off_is_an_error_and_is_not_kept(tmp_path):
    command = [sys.executable, "-B", "-c", CUT_OFF, tmp_path / "a.mp4"]
    assert b"free space" in subprocess.run(command, capture_output=True).stderr
    assert not list(tmp_path.iterdir())
