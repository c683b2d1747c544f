"""The example that goes from an env in a script to an exported policy."""

import runpy

import pytest

from rlkit.benchmark import read_rows
from tests.manual.blocks import ROOT


@pytest.mark.slow
@pytest.mark.filterwarnings("error::rlkit.RlkitWarning")
def test_the_first_hour_ends_with_a_file_that_solves_the_env(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["first_hour.py", str(tmp_path), "--seeds", "1"])
    runpy.run_path(str(ROOT / "docs" / "examples" / "first_hour.py"), run_name="__main__")
    printed = capsys.readouterr().out
    for said in ("No problem found", "MlpEncoder", "DuelingQNetwork", "PrioritizedReplay"):
        assert said in printed
    shortest = 4  # from the middle of five cells by five to a corner
    for name in ("PPO", "PolicyGradient"):
        assert f"{name}: return {1 - 0.05 * (shortest - 1):.4g} " in printed
    assert f"The file left the room after {shortest} steps." in printed
    runs = [row for row in read_rows(tmp_path / "comparison" / "results.jsonl") if "status" in row]
    assert [row["status"] for row in runs] == ["done"] * 2
    assert (tmp_path / "comparison" / "report" / "curves.png").exists()
