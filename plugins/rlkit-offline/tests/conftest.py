import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["RLKIT_PLUGINS"] = "rlkit-offline"

import pytest
import torch
from rlkit_offline import record

torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """Minari's folder."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    return tmp_path / "datasets"


@pytest.fixture
def pendulum():
    """Three random episodes of 20 steps."""
    how = {"env": "Pendulum-v1", "env_kwargs": {"max_episode_steps": 20}}
    return record("random", "pendulum/random-v0", 3, **how).id
