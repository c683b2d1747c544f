"""Export and build run a new engine where they can: here on the stand-in, and on a GPU."""

import json
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import tensorrt_rtx
from gymnasium import spaces

from rlkit.common.errors import ExportError, RlkitWarning
from rlkit.deploy import build_engine, load
from rlkit.deploy.engine import EngineBuilder
from rlkit.deploy.engine_check import why_engines_cannot_run
from tests.deploy.stand_in_gpu import Driver, tensorrt_on
from tests.deploy.support import untrained

RTX = {"runtime": "tensorrt_rtx", "min_batch": 2, "max_batch": 5}


@pytest.fixture(scope="module")
def agent():
    agent = untrained(action_space=spaces.Box(-1, 1, (2,))).set(planner="latent")
    agent.train(40, progress=False)
    return agent


@pytest.fixture(scope="module")
def source(agent, tmp_path_factory):
    return agent.export(tmp_path_factory.mktemp("source") / "policy.onnx")


@pytest.fixture
def gpu(monkeypatch):
    """The stand-in. With `faulty`, its engines have every weight negated."""
    driver, state, build = Driver(), SimpleNamespace(faulty=False), EngineBuilder.build
    trt = tensorrt_on(driver, tensorrt_rtx.__version__, RTX["max_batch"])

    def build_for_the_stand_in(self, data, *arguments):
        model = onnx.load_from_string(data)
        for weights in model.graph.initializer if state.faulty else ():
            if "weight" in weights.name:
                weights.raw_data = (-onnx.numpy_helper.to_array(weights)).tobytes()
        return replace(build(self, data, *arguments), plan=model.SerializeToString())

    monkeypatch.setattr(EngineBuilder, "build", build_for_the_stand_in)
    both = SimpleNamespace(**{**vars(tensorrt_rtx), "Runtime": trt.Runtime})
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", both)
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", driver)
    return state


def assert_plays_as(agent, engine, **how):
    with load(engine, **how) as policy:
        obs = np.full((3, 3), 0.5)
        expected = agent.act(obs, first=True)
        np.testing.assert_allclose(policy.act(obs, first=True), expected, atol=1e-4)
        with pytest.raises(ExportError, match="batches of 2 to 5, but got 1"):
            policy.act(obs[0], first=True)
        assert len(policy.eval(7, env=agent._envs.collector().source.fresh).returns) == 7


def test_export_runs_the_engine_within_its_profile(gpu, agent, tmp_path):
    written = agent.export(tmp_path / "policy.engine", episodes=1, **RTX)
    assert (written.verification.ran, written.verification.return_change) == ("engine", 0)
    assert_plays_as(agent, written, checksum=False)  # the stand-in's plan is not the one built


def test_build_runs_the_engine_against_its_source(gpu, source, tmp_path):
    build_engine(source, tmp_path / "policy.engine", **RTX)
    described = json.loads((tmp_path / "policy.engine.json").read_text())
    assert described["verification"]["ran"] == "onnx_source_then_engine"


def test_an_engine_that_acts_otherwise_leaves_no_file(gpu, agent, source, tmp_path):
    gpu.faulty = True
    with pytest.raises(ExportError, match=r"does not act as the actor.*another runtime"):
        agent.export(tmp_path / "policy.engine", **RTX)
    with pytest.raises(ExportError, match="does not act as its ONNX source does"):
        build_engine(source, tmp_path / "policy.engine", **RTX)
    assert not list(tmp_path.iterdir())


def test_a_cause_other_than_no_gpu_is_warned_of(source, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.warns(RlkitWarning, match=r"not run to check it.*needs cuda-bindings"):
        written = build_engine(source, tmp_path / "policy.engine", **RTX)
    assert written.verification.ran == "onnx_source"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda engine, sidecar: sidecar.unlink(), r"needs policy\.engine\.json beside it"),
        (lambda engine, sidecar: sidecar.write_text("{"), "description cannot be read"),
        (lambda engine, sidecar: engine.write_bytes(engine.read_bytes()[:-1]), "its checksum"),
    ],
    ids=["alone", "description", "plan"],
)
def test_a_damaged_engine_is_refused_before_a_gpu_is_needed(source, tmp_path, damage, message):
    written = build_engine(source, tmp_path / "policy.engine", **RTX)
    damage(written.path, tmp_path / "policy.engine.json")
    with pytest.raises(ExportError, match=message):
        load(written)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("runtime", ["tensorrt", "tensorrt_rtx"])
def test_a_real_engine_passes_the_check(agent, runtime, precision, tmp_path):
    pytest.importorskip(runtime)
    if reason := why_engines_cannot_run(runtime):
        pytest.skip(reason)
    options = RTX | {"runtime": runtime, "precision": precision}
    written = agent.export(tmp_path / "policy.engine", **options)
    assert written.verification.ran == "engine"
    if precision == "fp32":
        assert_plays_as(agent, written)
