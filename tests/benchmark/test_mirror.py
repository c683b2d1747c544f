import threading

import numpy as np

from rlkit.benchmark.mirror import Watch
from rlkit.run.checkpoint import read_checkpoint, write_checkpoint


def contents(root):
    return {p.relative_to(root): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def test_only_what_is_new_travels_and_the_copy_follows_every_change(tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    (here / "1").mkdir(parents=True)
    watch, rows = Watch(here, ["1", "1.log"]), here / "1" / "rows"
    for text, sent in [(b"ab", b"ab"), (b"abc", b"c"), (b"a", b"a"), (b"xyz", b"xyz")]:
        rows.write_bytes(text)
        (changes := watch.changes()).apply(there)
        assert changes.written["1/rows"][1] == sent
        assert contents(there) == contents(here)
    assert not watch.changes().written
    rows.rename(here / "1.log")
    (here / "10").write_text("another run's")
    watch.changes().apply(there)
    assert [path.name for path in contents(there)] == ["1.log"]


def test_a_checkpoint_that_is_copied_between_saves_is_whole(tmp_path):
    def save(n):
        state = {name: {"x": np.full(1000, n)} for name in "abc"}
        write_checkpoint(tmp_path / "here/1/checkpoint", {"n": n}, state)

    save(0)
    saving = threading.Thread(target=lambda: [save(n) for n in range(1, 41)])
    saving.start()
    watch, goes_on = Watch(tmp_path / "here", ["1"]), True
    while goes_on:
        goes_on = saving.is_alive()
        watch.changes().apply(tmp_path / "there")
        copy = read_checkpoint(tmp_path / "there/1/checkpoint")
        assert {part["x"][0] for part in copy.state.values()} == {copy.header["n"]}
    assert contents(tmp_path / "there") == contents(tmp_path / "here")
