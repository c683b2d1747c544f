"""Writes frames to a video file as they come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from rlkit.common.errors import ConfigError, require

_CODECS = {".mp4": "libx264", ".webm": "libvpx-vp9", ".gif": None}


@contextmanager
def recording(path: Path, fps: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields the function that takes each frame. `path` changes only if the video is whole."""
    if path.suffix.lower() not in _CODECS:
        raise ConfigError(f"--video {path}: the name must end in one of {', '.join(_CODECS)}.")
    if path.is_dir() or not path.parent.is_dir():
        raise ConfigError(f"--video {path}: give a file in a folder that exists.")
    with _write_errors(path):
        scratch = TemporaryDirectory(dir=path.parent, prefix=".video-")
    with scratch:
        draft = Path(scratch.name, f"draft{path.suffix.lower()}")
        writer = _open_writer(draft, fps)

        def add(frame: np.ndarray) -> None:
            with _write_errors(path):
                writer.append_data(frame)

        try:
            yield add
        finally:
            with _write_errors(path):
                writer.close()
        with _write_errors(path):
            draft.replace(path)


def _open_writer(path: Path, fps: float) -> Any:
    imageio = require("imageio.v2", "video")
    if codec := _CODECS[path.suffix]:
        require("imageio_ffmpeg", "video")
        # The codecs need even sides. imageio's default would stretch them to multiples of 16.
        return imageio.get_writer(path, fps=fps, codec=codec, macro_block_size=2)
    return imageio.get_writer(path, duration=1000 / fps, loop=0)


@contextmanager
def _write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        why = error.strerror or str(error).strip().partition("\n")[0]
        raise ConfigError(
            f"--video {path} cannot be written: {why}. Check the folder and its free space."
        ) from error
