"""Real engines, built by TensorRT-RTX. It builds without a GPU, so none is run here."""

import hashlib
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
import tensorrt_rtx
import torch
from gymnasium import spaces

from rlkit.common.codec import space_from_json
from rlkit.common.errors import ExportError, MissingExtraError, RlkitWarning
from rlkit.deploy.engine import BatchProfile, find_builder
from tests.deploy.support import Apply, untrained

EXPORT = """
import sys
sys.modules["tensorrt"] = None
from rlkit.agent import PPO
PPO("CartPole-v1", device="cpu").export(sys.argv[1], opt_batch=4, max_batch=16)
"""


def build(shipped, runtime="tensorrt_rtx"):
    model, signature = shipped.path.read_bytes(), shipped.policy.signature
    return find_builder(runtime).build(model, signature, BatchProfile(1, 1, 8))


def tensorrt_like(**changes):
    """A stand-in for the `tensorrt` package, made from the RTX one."""
    return SimpleNamespace(**{**vars(tensorrt_rtx), "__version__": "10.3", **changes})


def without_a_gpu(logger):
    logger.log(tensorrt_rtx.ILogger.Severity.ERROR, "CUDA initialization failure")
    raise TypeError("pybind11::init(): factory function returned nullptr")


def test_every_kind_of_space_builds_with_the_ports_of_its_onnx_file(shipped):
    described, source = build(shipped).description, shipped.policy.signature.to_json()
    assert {key: described[key] for key in source} == source


def test_inputs_keep_their_names_and_an_image_stays_bytes(masked_dict):
    inputs = build(masked_dict).description["inputs"]
    assert {port["name"]: port["dtype"] for port in inputs} == {
        "obs.b.img": "uint8",
        "obs.a.0": "int64",
        "obs.a.1": "float32",
        "mask": "bool",
    }


def test_a_first_export_prints_nothing_and_leaves_a_plain_engine_with_its_description(tmp_path):
    path = tmp_path / "policy.engine"
    command = [sys.executable, "-c", EXPORT, path]
    exported = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (exported.returncode, exported.stdout, exported.stderr) == (0, "", "")
    assert sorted(item.name for item in tmp_path.iterdir()) == [path.name, "policy.engine.json"]
    plan, described = path.read_bytes(), json.loads((tmp_path / "policy.engine.json").read_text())
    assert plan.startswith(b"vtrt")  # the runtime's own tag, with no header before it
    assert described["sha256"] == hashlib.sha256(plan).hexdigest()
    assert described["runtime"] == "tensorrt_rtx"
    assert described["runtime_version"] == tensorrt_rtx.__version__
    assert described["batch"] == {"min": 1, "opt": 4, "max": 16}
    assert space_from_json(described["action_space"]) == spaces.Discrete(2)


def test_an_input_that_the_encoder_ignores_is_still_a_port(tmp_path):
    space = spaces.Dict(used=spaces.Box(-1, 1, (2,)), unused=spaces.Discrete(3))
    agent = untrained(space, spaces.MultiDiscrete([2, 3]), Apply(lambda obs: obs["used"]))
    agent.export(tmp_path / "policy.engine", runtime="tensorrt_rtx", mask=True)
    inputs = json.loads((tmp_path / "policy.engine.json").read_text())["inputs"]
    assert {port["name"] for port in inputs} == {"obs.used", "obs.unused", "mask"}


def test_an_operator_that_tensorrt_lacks_names_its_module(tmp_path):
    space = spaces.Box(-1, 1, (2, 2))
    agent = untrained(space, encoder=Apply(lambda x: torch.linalg.det(x)[:, None]))
    with pytest.raises(ExportError, match=r"encoder\.module/.*Det"):
        agent.export(tmp_path / "policy.engine", runtime="tensorrt_rtx")
    assert not list(tmp_path.iterdir())


def test_tensorrt_is_preferred_where_it_can_build(cartpole, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", tensorrt_like())
    described = build(cartpole, runtime=None).description
    assert (described["runtime"], described["runtime_version"]) == ("tensorrt", "10.3")


def test_tensorrt_without_a_gpu_gives_way_to_rtx_unless_it_was_asked_for(cartpole, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorrt", tensorrt_like(Builder=without_a_gpu))
    with pytest.warns(RlkitWarning, match="will run only on tensorrt_rtx"):
        assert build(cartpole, runtime=None).description["runtime"] == "tensorrt_rtx"
    with pytest.raises(ExportError, match=r"CUDA initialization failure.*needs an NVIDIA GPU"):
        build(cartpole, runtime="tensorrt")


@pytest.mark.parametrize(
    ("runtime", "extras"),
    [(None, r"\[tensorrt\] or \[tensorrt-rtx\]"), ("tensorrt_rtx", r"\[tensorrt-rtx\]")],
)
def test_a_missing_runtime_names_its_extra(tmp_path, monkeypatch, runtime, extras):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
    with pytest.raises(MissingExtraError, match=f"its {extras} extra"):
        untrained().export(tmp_path / "policy.engine", runtime=runtime)
    assert not list(tmp_path.iterdir())
