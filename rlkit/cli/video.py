"""The file that `--video` names."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from rlkit.common.errors import ConfigError
from rlkit.run.video import ENCODERS, writing_video


def recording(path: Path, fps: float) -> AbstractContextManager[Callable[[np.ndarray], None]]:
    """Yields the function that takes each frame. `path` changes only if the video is whole."""
    if path.suffix.lower() not in ENCODERS:
        raise ConfigError(f"--video {path}: the name must end in one of {', '.join(ENCODERS)}.")
    if path.is_dir() or not path.parent.is_dir():
        raise ConfigError(f"--video {path}: give a file in a folder that exists.")
    return writing_video(path, fps)
