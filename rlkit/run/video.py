"""Writes frames to a video file as they come."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

import numpy as np

from rlkit.common.errors import ConfigError, require

SCRATCH = ".video-"  # starts the name of the folder that holds a video until it is whole
_BLOCK = 2**16  # bytes; more than a disk leaves spare at the end of a file
# A palette for each frame lets ffmpeg stream a GIF, where Pillow would hold every frame in memory.
_PALETTE = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"
# The block size is what sides are stretched to a multiple of. imageio's default is 16.
ENCODERS: dict[str, dict[str, Any]] = {
    ".mp4": {"codec": "libx264", "macro_block_size": 2},
    ".webm": {"codec": "libvpx-vp9", "macro_block_size": 2, "output_params": ["-f", "webm"]},
    ".gif": {
        "codec": "gif",
        "macro_block_size": 1,
        "pixelformat": "pal8",
        "output_params": ["-vf", _PALETTE, "-f", "gif"],
    },
}


def require_encoder() -> ModuleType:
    imageio = require("imageio.v2", "video")
    require("imageio_ffmpeg", "video")
    return imageio


@contextmanager
def writing_video(path: Path, fps: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields the function that takes each frame. `path` changes only if the video is whole."""
    imageio = require_encoder()
    with _write_errors(path):
        scratch = TemporaryDirectory(dir=path.parent, prefix=SCRATCH)
    with scratch:
        draft = Path(scratch.name, "draft.mp4")  # the suffix makes imageio choose ffmpeg
        writer = imageio.get_writer(draft, fps=fps, **ENCODERS[path.suffix.lower()])

        def add(frame: np.ndarray) -> None:
            with _write_errors(path):
                writer.append_data(frame)

        try:
            yield add
        finally:
            with _write_errors(path):
                writer.close()
        with _write_errors(path):
            _check_room(draft)
            draft.replace(path)


def _check_room(draft: Path) -> None:
    """imageio does not tell if ffmpeg fails at the end, but a file that was cut off cannot grow."""
    size = draft.stat().st_size
    with draft.open("ab") as file:
        file.write(bytes(_BLOCK))
    os.truncate(draft, size)


@contextmanager
def _write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        why = error.strerror or str(error).strip().partition("\n")[0]
        raise ConfigError(
            f"The video {path} cannot be written: {why}. Check the folder and its free space."
        ) from error
