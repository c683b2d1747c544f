"""The test model and the tasks' real data."""

import os
from pathlib import Path

import pytest

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def needs_data(name):
    there = "RLKIT_DATA" in os.environ and (Path(os.environ["RLKIT_DATA"]) / name).is_dir()
    return pytest.mark.skipif(not there, reason=f"RLKIT_DATA has no {name}: run `rlkit data`")
