"""Which device an agent takes."""

import sys
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from torch import nn

import rlkit
from rlkit.agent import DQN, PPO
from rlkit.common.errors import ConfigError
from rlkit.language import LocalBackbone
from rlkit.xploit.encoder import CombinedEncoder, MlpEncoder
from tests.agent.helpers import same
from tests.devices import tours
from tests.language.quizzes import Recall
from tests.matrix import cells

TINY = spaces.Box(0, 255, (3, 16, 16), np.uint8)  # too small for the default CNN
THUMBNAILS = partial(cells.Resumable, TINY, spaces.Discrete(3), length=7)


def convolution():
    return nn.Sequential(nn.Conv2d(3, 2, 8, 8), nn.Flatten())


def test_auto_keeps_mlps_on_the_cpu_and_gives_cnns_the_gpu(device):
    for env in (cells.env_for("vector", "box"), cells.env_for("grid", "box"), THUMBNAILS):
        agent = PPO(env).set(encoder="mlp")
        assert (agent.device, agent.describe().accelerator) == ("cpu", {})
    assert PPO(cells.env_for("image", "box")).device == device
    assert PPO(cells.env_for("mixed", "box")).device == device
    assert PPO(THUMBNAILS, encoder="espeholt_residual").device == device
    assert PPO(THUMBNAILS, encoder=convolution()).device == device
    nested = partial(cells.Resumable, spaces.Dict(eye=TINY), spaces.Discrete(3))
    assert PPO(nested, encoder=CombinedEncoder({"eye": convolution()})).device == device


def test_a_device_that_was_named_is_kept(device):
    assert PPO(THUMBNAILS, device="cpu").set(encoder=convolution()).device == "cpu"
    assert PPO(cells.env_for("image", "box"), encoder=MlpEncoder(device="cpu")).device == "cpu"
    assert PPO(THUMBNAILS, encoder=MlpEncoder(device=device)).device == device


def test_a_remote_language_model_leaves_the_agent_on_the_cpu(device):
    remote = {"name": "openai", "model": "any", "base_url": "http://127.0.0.1:9/v1"}
    assert PPO(Recall, backbone=remote).device == "cpu"
    assert LocalBackbone().device == device


@pytest.mark.parametrize("name", ["dqn", "echorl"])
def test_a_cnn_that_is_set_later_moves_the_agent_with_all_that_it_holds(name, device, tmp_path):
    modules = {"reward": "icm", "augmentation": "shift", "planner": "latent"}
    moved, stays = (tours.small(name, THUMBNAILS, d, **modules) for d in ("auto", "cpu"))
    for agent in (moved, stays):
        agent.train(tours.STEPS)
        with pytest.raises(ConfigError):
            agent.set(encoder="mnih_cnn")
        assert agent.device == "cpu"
        agent.set(encoder={"name": "espeholt_residual", "channels": (2,), "feature_dim": 8})
    assert (moved.device, moved.steps, len(moved.storage)) == (device, *[tours.STEPS] * 2)
    assert same(stays, {name: tensor.cpu() for name, tensor in moved.state_dict().items()})
    tours.use(moved, THUMBNAILS, tmp_path)
    moved.reset().train(tours.STEPS)


@pytest.mark.parametrize("option", ["cuda_graphs", "prefetch"])
def test_a_speed_up_is_refused_on_the_cpu_but_its_checkpoint_opens_there(option, device, tmp_path):
    with pytest.raises(ConfigError, match=f"{option}=True is for a CUDA device"):
        DQN("CartPole-v1", **{option: True})
    saved = DQN("CartPole-v1", device=device, **{option: True}).save(tmp_path)
    assert rlkit.load(saved, device="cpu").train(1)["steps"] == 1


def test_npu_needs_its_package_and_imports_it(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torch_npu", raising=False)
    (tmp_path / "torch_npu.py").write_text("raise ImportError('libhccl.so is missing')")
    with pytest.raises(ConfigError, match=r"'npu:1' needs the package torch_npu.*libhccl"):
        PPO("CartPole-v1", device="npu:1")


@pytest.mark.skipif(sys.platform == "darwin", reason="it may have the device")
def test_a_device_that_torch_knows_but_the_machine_lacks_is_refused():
    with pytest.raises(ConfigError, match="device='mps' is not available here"):
        PPO("CartPole-v1", device="mps")
