"""Real engines, built by TensorRT-RTX. It builds without a GPU, so none is run here."""

import hashlib
import json
import subprocess
import sys
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import onnx
import onnx.parser
import pytest
import tensorrt_rtx
import torch
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation

from rlkit.agent import SAC
from rlkit.common.codec import space_from_json
from rlkit.common.errors import ExportError, MissingExtraError, RlkitWarning
from rlkit.deploy.engine import BatchProfile, EngineBuilder, find_builder
from tests.deploy.support import Apply, untrained

EXPORT = """
import sys
sys.modules["tensorrt"] = None
from rlkit.agent import PPO
PPO("CartPole-v1", device="cpu").export(sys.argv[1], opt_batch=4, max_batch=16)
"""
HALF = """
    mean = Constant<value = float[2] {100000, 100000}>()
    [centre] centred = Sub(obs, mean)
    narrow = Cast<to = 10>(centred)
    [layer] hidden = Tanh(narrow)
    wide = Cast<to = 1>(hidden)
    [rescale] action = Mul(wide, mean)
"""
QUANTISED = """
    scale = Constant<value = float {0.1}>()
    zero = Constant<value = int8 {0}>()
    steps = QuantizeLinear(obs, scale, zero)
    rounded = DequantizeLinear(steps, scale, zero)
    action = Tanh(rounded)
"""
PORTS = {
    "inputs": [{"name": "obs", "dtype": "float32", "shape": ["batch", 2]}],
    "outputs": [{"name": "action", "dtype": "float32", "shape": ["batch", 2]}],
}


def graph_of(nodes):
    return onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 18]> '
        f"policy (float[batch, 2] obs) => (float[batch, 2] action) {{{nodes}}}"
    ).SerializeToString()


class Overlay:
    """A real object with some members added or replaced."""

    def __init__(self, real, **members):
        vars(self).update(members, real=real)

    def __getattr__(self, name):
        return getattr(self.real, name)


def build_as_8_6(nodes, precision):
    """Builds with RTX behind the members that only 8.6 has, and returns what those were told."""
    rtx, told = tensorrt_rtx, SimpleNamespace(flags=set(), previews={}, layers={})

    def create_network(builder, flags):
        assert flags == 1  # EXPLICIT_BATCH
        network = builder.create_network(0)

        def get_layer(index):
            layer, pins = network.get_layer(index), {}
            overlay = Overlay(layer, precision=None, pins=pins, set_output_type=pins.__setitem__)
            return told.layers.setdefault(layer.name, overlay)

        return Overlay(network, get_layer=get_layer)

    def create_builder(logger):
        builder = rtx.Builder(logger)
        return Overlay(
            builder,
            create_network=lambda flags: create_network(builder, flags),
            create_builder_config=lambda: Overlay(
                builder.create_builder_config(),
                set_flag=told.flags.add,
                set_preview_feature=told.previews.__setitem__,
            ),
            build_serialized_network=lambda network, config: builder.build_serialized_network(
                network.real, config.real
            ),
        )

    trt = tensorrt_like(
        Builder=create_builder,
        OnnxParser=lambda network, logger: rtx.OnnxParser(network.real, logger),
        NetworkDefinitionCreationFlag=SimpleNamespace(__members__={"EXPLICIT_BATCH": 0}),
        PreviewFeature=SimpleNamespace(PROFILE_SHARING_0806="sharing"),
        BuilderFlag=Overlay(
            rtx.BuilderFlag, FP16="fp16", INT8="int8", OBEY_PRECISION_CONSTRAINTS="obey"
        ),
    )
    description = {**PORTS, "precision": precision}
    EngineBuilder("tensorrt", trt).build(graph_of(nodes), description, BatchProfile(1, 1, 2))
    return told


def build(shipped, runtime="tensorrt_rtx"):
    model, description = shipped.path.read_bytes(), shipped.policy.signature.to_json()
    return find_builder(runtime).build(model, description, BatchProfile(1, 1, 8))


def tensorrt_like(**changes):
    """A stand-in for the `tensorrt` package, made from the RTX one."""
    return SimpleNamespace(**{**vars(tensorrt_rtx), "__version__": "10.3", **changes})


def watch_build(shipped):
    """Builds for real, and returns what TensorRT was told about precision."""
    builder, seen = find_builder("tensorrt_rtx"), []
    real = builder._builder

    class Watched:
        def __getattr__(self, name):
            return getattr(real, name)

        def build_serialized_network(self, network, config):
            layers = list(map(network.get_layer, range(network.num_layers)))
            seen.append(
                SimpleNamespace(
                    tf32=config.get_flag(tensorrt_rtx.BuilderFlag.TF32),
                    typed=network.get_flag(
                        tensorrt_rtx.NetworkDefinitionCreationFlag.STRONGLY_TYPED
                    ),
                    dtypes={layer.name: layer.get_output(0).dtype.name for layer in layers},
                )
            )
            return real.build_serialized_network(network, config)

    builder._builder = Watched()
    engine = builder.build(
        shipped.path.read_bytes(), shipped.policy.signature.to_json(), BatchProfile(1, 1, 8)
    )
    assert engine.plan.startswith(b"vtrt")
    return seen[0]


def without_a_gpu(logger):
    logger.log(tensorrt_rtx.ILogger.Severity.ERROR, "CUDA initialization failure")
    raise TypeError("pybind11::init(): factory function returned nullptr")


def test_every_kind_of_space_builds_with_the_ports_of_its_onnx_file(shipped):
    described, source = build(shipped).description, shipped.policy.signature.to_json()
    assert {key: described[key] for key in source} == source


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_narrowed_graph_builds_and_its_whole_description_is_carried(precision):
    nodes = HALF if precision == "fp16" else QUANTISED
    source = {**PORTS, "precision": precision, "from_a_later_rlkit": [1]}
    engine = find_builder("tensorrt_rtx").build(graph_of(nodes), source, BatchProfile(1, 1, 2))
    assert engine.description.items() >= source.items()
    added = engine.description.keys() - source.keys()
    assert added == {"runtime", "runtime_version", "batch", "sha256"}


@pytest.mark.parametrize(
    ("nodes", "precision", "flags"),
    [
        ("action = Tanh(obs)", "fp32", set()),
        (HALF, "fp16", {"fp16", "obey"}),
        (QUANTISED, "int8", {"int8"}),
    ],
    ids=["fp32", "fp16", "int8"],
)
def test_8_6_gets_only_the_flags_of_its_precision_and_shared_profiles(nodes, precision, flags):
    told = build_as_8_6(nodes, precision)
    assert (told.flags, told.previews) == (flags, {"sharing": True})


def test_8_6_is_held_to_float32_wherever_the_graph_has_it():
    layers, single = build_as_8_6(HALF, "fp16").layers, tensorrt_rtx.DataType.FLOAT
    for name in ("centre", "rescale"):
        assert (layers[name].precision, layers[name].pins) == (single, {0: single})
    assert (layers["layer"].precision, layers["layer"].pins) == (None, {})
    casts = [layer for layer in layers.values() if layer.type == tensorrt_rtx.LayerType.CAST]
    assert [(cast.precision, cast.pins) for cast in casts] == [(None, {}), (None, {0: single})]


def test_inputs_keep_their_names_and_an_image_stays_bytes(masked_dict):
    inputs = build(masked_dict).description["inputs"]
    assert {port["name"]: port["dtype"] for port in inputs} == {
        "obs.b.img": "uint8",
        "obs.a.0": "int64",
        "obs.a.1": "float32",
        "mask": "bool",
    }


def test_tf32_is_off_though_tensorrt_starts_with_it_on(cartpole):
    default = find_builder("tensorrt_rtx")
    assert default._builder.create_builder_config().get_flag(tensorrt_rtx.BuilderFlag.TF32)
    assert not watch_build(cartpole).tf32


def test_the_normaliser_stays_float32_for_observations_that_float16_cannot_hold(ship):
    def make_env():
        space = spaces.Box(-np.inf, np.inf, (3,), np.float32)
        return TransformObservation(gym.make("Pendulum-v1"), lambda obs: 1e5 + 10 * obs, space)

    shipped = ship(SAC, make_env, normalize_obs=True, num_envs=1, hidden=(16,))
    graph, built = onnx.load(shipped.path).graph, watch_build(shipped)
    (centring,) = (node for node in graph.node if "obs" in node.input and node.op_type == "Sub")
    (mean,) = (item for item in graph.initializer if item.name == centring.input[1])
    assert (onnx.numpy_helper.to_array(mean) > np.finfo(np.float16).max).all()
    assert built.typed  # so TensorRT may not choose a narrower type than a layer declares
    assert built.dtypes[centring.name] == "FLOAT"
    assert set(built.dtypes.values()) <= {"FLOAT", "INT32", "INT64", "BOOL"}
    obs = np.array([obs for obs, _ in shipped.play(20)])
    np.testing.assert_allclose(shipped.policy.act(obs), shipped.agent.act(obs), atol=1e-4)


@pytest.mark.slow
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
