import sys

import numpy as np
import pytest

from rlkit.cli.video import recording
from rlkit.common.errors import ConfigError, MissingExtraError


@pytest.mark.parametrize("name", ["clip.mp4", "clip.webm", "clip.GIF"])
def test_every_frame_is_written_in_order(tmp_path, name):
    imageio = pytest.importorskip("imageio.v2")
    shades = [0, 100, 200]
    with recording(tmp_path / name, fps=10) as add:
        for shade in shades:
            add(np.full((20, 30, 3), shade, np.uint8))
    frames = [frame[..., :3] for frame in imageio.mimread(tmp_path / name)]
    assert [frame.shape for frame in frames] == [(20, 30, 3)] * 3
    assert [frame.mean() for frame in frames] == pytest.approx(shades, abs=4)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_an_interrupted_recording_leaves_the_old_file(tmp_path):
    pytest.importorskip("imageio")
    (tmp_path / "clip.mp4").write_text("old")

    def record():
        with recording(tmp_path / "clip.mp4", fps=10) as add:
            add(np.zeros((20, 30, 3), np.uint8))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        record()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("name", "why"), [("clip.txt", r"\.mp4"), ("absent/clip.mp4", "exists")])
def test_a_bad_name_is_refused_before_any_episode(tmp_path, name, why):
    with pytest.raises(ConfigError, match=why), recording(tmp_path / name, fps=10):
        pytest.fail("the recording began")


def test_without_imageio_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio.v2", None)
    with pytest.raises(MissingExtraError, match=r"\[video\]"), recording(tmp_path / "a.mp4", 10):
        pytest.fail("the recording began")
