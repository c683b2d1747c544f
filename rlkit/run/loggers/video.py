"""Videos of the policy as it learns."""

import re
import shutil
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from rlkit.common.errors import ConfigError
from rlkit.common.module import Context
from rlkit.common.options import Count, Positive
from rlkit.run.disk import disk_errors, names_in
from rlkit.run.loggers.base import Logger
from rlkit.run.video import SCRATCH, require_encoder, writing_video

_FILE = re.compile(r"step-([0-9]+)\.(mp4|webm|gif)")


class VideoLogger(Logger):
    """Films `episodes` episodes at each `every`-th periodic evaluation, into `logs/videos`.

    They are the evaluation's first episodes, played again.
    """

    once = True

    def __init__(
        self,
        episodes: Count = 1,
        every: Count = 1,
        fps: Positive = 30.0,
        format: Literal["mp4", "webm", "gif"] = "mp4",
    ) -> None:
        self.episodes, self.every, self.fps, self.format = episodes, every, fps, format

    def setup(self, context: Context) -> None:
        self.need_evaluations(context)
        self._renders = False

    def on_train_start(self, agent: Any) -> None:
        folder = self.folder(agent, "videos")
        require_encoder()
        if not self._renders:
            _check_renders(agent)
            self._renders = True
        with disk_errors(f"write to {folder}"):
            folder.mkdir(parents=True, exist_ok=True)
            for name in names_in(folder):  # what a killed run left after its checkpoint
                if name.startswith(SCRATCH):
                    shutil.rmtree(folder / name, ignore_errors=True)
                elif (match := _FILE.fullmatch(name)) and int(match[1]) > agent.steps:
                    (folder / name).unlink()

    def on_log(self, agent: Any, metrics: Mapping[str, float]) -> None:
        period = max(agent.options.eval_every, agent.num_envs)
        if "eval_return" in metrics and agent.steps // period % self.every == 0:
            file = self.folder(agent, "videos") / f"step-{agent.steps:09}.{self.format}"
            with writing_video(file, self.fps) as add:
                agent.eval(self.episodes, on_frame=add)


class _FirstFrameError(Exception):
    """Ends an evaluation that was begun only to see a frame."""


def _check_renders(agent: Any) -> None:
    def look(frame: np.ndarray) -> None:
        if frame.ndim not in (2, 3):
            raise ConfigError(f"Its render() gave {frame!r:.60}, which is not an image.")
        raise _FirstFrameError

    try:
        agent.eval(1, on_frame=look)
    except _FirstFrameError:
        pass
    except ConfigError as error:
        raise ConfigError(
            f"VideoLogger cannot film the evaluation env. {error} Give an eval_env that renders, "
            "or leave the video logger out."
        ) from error
