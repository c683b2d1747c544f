"""The example that goes from an env in a script to an exported policy."""

import os
import subprocess
import sys

from rlkit.benchmark import read_rows
from tests.manual.blocks import ROOT


def test_the_first_hour_runs_as_a_script_without_a_warning(tmp_path):
    script = ROOT / "docs" / "examples" / "first_hour.py"
    done = subprocess.run(
        [sys.executable, script, tmp_path, "--seeds", "2"],
        cwd=tmp_path,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    shortest = 4  # from the middle of five cells by five to a corner
    for name in ("PPO", "PolicyGradient"):
        assert f"{name}: return {1 - 0.05 * (shortest - 1):.4g} " in done.stdout
    for said in ("No problem found", "MlpEncoder", "DuelingQNetwork", "PrioritizedReplay"):
        assert said in done.stdout
    assert f"The file left the room after {shortest} steps." in done.stdout
    runs = [row for row in read_rows(tmp_path / "comparison" / "results.jsonl") if "status" in row]
    assert [row["status"] for row in runs] == ["done"] * 4
    assert (tmp_path / "comparison" / "report" / "curves.png").exists()
