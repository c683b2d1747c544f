"""FP16 and INT8 graphs of real policies, run by ONNX Runtime and built by TensorRT-RTX."""

import subprocess
import sys
import warnings
from dataclasses import dataclass
from functools import cache

import gymnasium as gym
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation
from onnx.reference import ReferenceEvaluator
from torch import nn

from rlkit.agent import DQN, PPO, SAC
from rlkit.common.errors import ConfigError, ExportError, RlkitWarning
from rlkit.common.network import seeded
from rlkit.deploy.engine import BatchProfile, find_builder
from rlkit.deploy.graph import PolicyGraph
from rlkit.deploy.precision import narrow
from rlkit.deploy.session import OnnxSession
from rlkit.deploy.signature import Signature
from rlkit.deploy.tracing import trace
from rlkit.kernels import references
from rlkit.xploit.planner import LatentPlanner, Planner, RecurrentPlanner
from tests.deploy.support import NESTED
from tests.envs import Spaces

pytestmark = pytest.mark.slow

TORQUES = spaces.Box(2, 5, (2,))
ROWS, STEPS = 16, 32
SHIFT, SCALE = np.array([0, 1000, 0]), np.array([1e4, 1, 1e-3])


class Plugin(nn.Module):
    """An embedding, attention, LayerNorm, a GRU, and convolutions: grouped and transposed."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(3000, 16)
        self.attention = nn.TransformerEncoderLayer(16, 2, 32, 0, batch_first=True)
        self.gru = nn.GRU(16, 16, batch_first=True)
        self.convolutions = nn.Sequential(
            nn.Conv1d(4, 8, 3, groups=2), nn.BatchNorm1d(8), nn.GELU(), nn.ConvTranspose1d(8, 2, 2)
        )

    def forward(self, codes):
        tokens = self.attention(self.table(codes.long()))
        return torch.cat([self.gru(tokens)[0][:, -1], self.convolutions(tokens).flatten(1)], 1)


class Uneven(nn.Linear):
    """A layer that has learned to undo SHIFT and SCALE, so that each column matters."""

    def __init__(self):
        super().__init__(3, 32)
        self.weight.data /= torch.tensor(SCALE).float()
        self.bias.data -= self.weight.data @ torch.tensor(SHIFT).float()


class Tied(nn.Module):
    """Channels of unequal size in a grouped, padded convolution, then a computed weight, twice."""

    def __init__(self):
        super().__init__()
        self.register_buffer("sizes", torch.tensor([1e3, 1, 1, 1e-2]).reshape(4, 1))
        self.convolution = nn.Conv1d(4, 16, 3, padding=1, groups=2)
        self.convolution.weight.data /= self.sizes.reshape(2, 2, 1).repeat_interleave(8, 0)
        self.linear = nn.utils.parametrizations.weight_norm(nn.Linear(128, 128, bias=False))

    def forward(self, x):
        x = self.linear(self.convolution(x * self.sizes).flatten(1))
        return self.linear((x + 100)[:, None]).flatten(1) - 100 * self.linear.weight.sum(1)


class Digits(nn.Module):
    """Looks up the number that four digits spell, which a matrix product works out."""

    def __init__(self):
        super().__init__()
        self.register_buffer("places", torch.tensor([[1000.0], [100], [10], [1]]))
        self.table = nn.Embedding(10_000, 4)

    def forward(self, digits):
        return self.table((digits @ self.places).long()).flatten(1)


class Odometer(Planner):
    """Its memory goes through a linear layer at each step, and nothing squashes it."""

    plan_dim = 3

    def setup(self, context):
        self.memory_shapes = {"total": (3,)}
        self.decay = nn.Parameter(0.9999 * torch.eye(3))

    def step(self, x, memory):
        total = memory["total"] @ self.decay + 0.01 * x[:, :3]
        return total, {"total": total}


def pendulum(shift=0.0, scale=1.0):
    space = spaces.Box(-np.inf, np.inf, (3,), np.float64)
    return lambda: TransformObservation(
        gym.make("Pendulum-v1"), lambda obs: shift + np.multiply(scale, obs, dtype=float), space
    )


def minigrid():
    return gym.make("minigrid:MiniGrid-Fetch-5x5-N2-v0")


#: The agent, its environment, its options and its modules.
POLICIES = {
    "normalised": (SAC, pendulum(1e5, 100), {"normalize_obs": True}, dict),
    "cnn": (SAC, lambda: Spaces(spaces.Box(0, 255, (52, 52, 3), np.uint8), TORQUES), {}, dict),
    "masked_dict": (DQN, lambda: Spaces(NESTED, spaces.Discrete(5), masked=True), {}, dict),
    "minigrid": (PPO, minigrid, {}, dict),
    "latent": (SAC, pendulum(), {}, lambda: {"planner": LatentPlanner(window=4)}),
    "gru": (SAC, pendulum(), {}, lambda: {"planner": RecurrentPlanner("gru")}),
    "lstm": (
        PPO,
        lambda: gym.make("CartPole-v1"),
        {},
        lambda: {"planner": RecurrentPlanner("lstm")},
    ),
    "plugin": (
        SAC,
        lambda: Spaces(spaces.Box(0, 2999, (4,), np.int32), TORQUES),
        {},
        lambda: {"encoder": Plugin()},
    ),
    "digits": (
        SAC,
        lambda: Spaces(spaces.Box(0, 9, (4,), np.int32), TORQUES),
        {},
        lambda: {"encoder": Digits()},
    ),
    "tied": (
        SAC,
        lambda: Spaces(spaces.Box(-1, 1, (4, 8)), TORQUES),
        {},
        lambda: {"encoder": Tied()},
    ),
    "odometer": (SAC, pendulum(), {}, lambda: {"planner": Odometer()}),
    "uneven": (SAC, pendulum(SHIFT, SCALE), {}, lambda: {"encoder": Uneven()}),
}
ORDINARY = [name for name in POLICIES if name not in ("uneven", "tied")]
each_precision = pytest.mark.parametrize("precision", ["fp16", "int8"])
each_policy = pytest.mark.parametrize("name", ORDINARY)


@dataclass
class Traced:
    """A policy's FP32 graph, and its inputs over two sets of episodes."""

    model: onnx.ModelProto
    signature: Signature
    calibration: list
    unseen: list


@cache
def traced(name):
    cls, make_env, options, modules = POLICIES[name]
    with seeded(0):
        agent = cls(make_env, seed=0, device="cpu", num_envs=1, **options).set(**modules())
    if options:
        agent.train(100, progress=False)  # for the normaliser's statistics
    with references("the policy is being exported"), seeded(0), torch.no_grad():
        graph = PolicyGraph(agent.actor, name == "masked_dict")
        model = trace(graph)
    played = (list(play(model, graph.signature, make_env, seed)) for seed in (0, ROWS))
    return Traced(model, graph.signature, *played)


def play(model, signature, make_env, seed):
    """The graph's inputs at each step, as it drives some environments."""
    session, envs = OnnxSession(model.SerializeToString()), [make_env() for _ in range(ROWS)]
    seen = [env.reset(seed=seed + row) for row, env in enumerate(envs)]
    first, memory = np.ones(ROWS, bool), None
    for _ in range(STEPS):
        obs = signature.obs.stack([obs for obs, _ in seen])
        mask = np.array([info["action_mask"] for _, info in seen]) if signature.masked else None
        feed = signature.feed(obs, mask, first, memory)
        yield feed
        outputs = session.run(feed)
        memory = signature.memory_of(outputs)
        for row, env in enumerate(envs):
            obs, _, terminated, truncated, info = env.step(outputs[0][row])
            first[row] = terminated or truncated
            seen[row] = env.reset() if first[row] else (obs, info)


@cache
def narrowed(name, precision):
    policy = traced(name)
    with warnings.catch_warnings(action="error", category=RlkitWarning):
        return narrow(policy.model, precision, policy.calibration)


def run(model, feeds, output=0):
    session = OnnxSession(model.SerializeToString())
    return np.concatenate([session.run(feed)[output] for feed in feeds])


def error(name, model, feeds=None):
    """The largest error of a continuous action, as a share of its range."""
    policy = traced(name)
    feeds, (leaf,) = feeds or policy.unseen, policy.signature.action.leaves
    return (np.abs(run(model, feeds) - run(policy.model, feeds)) / (leaf.high - leaf.low)).max()


def stored(model):
    return {item.name: onnx.numpy_helper.to_array(item) for item in model.graph.initializer}


def dtypes(model):
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    found = {value.name: value.type.tensor_type.elem_type for value in values}
    return found | {item.name: item.data_type for item in graph.initializer}


def scaled(feeds, factor):
    return [{**feed, "obs": feed["obs"] * np.float32(factor)} for feed in feeds]


@each_precision
@each_policy
def test_actions_stay_near_fp32_on_observations_that_calibration_did_not_see(name, precision):
    policy, model = traced(name), narrowed(name, precision)
    if isinstance(policy.signature.action.space, spaces.Box):
        assert 0 < error(name, model) < {"fp16": 5e-4, "int8": 2e-2}[precision]
    else:
        expected = run(policy.model, policy.unseen)
        assert len(np.unique(expected)) > 1
        assert (run(model, policy.unseen) == expected).mean() > {"fp16": 0.99, "int8": 0.9}[
            precision
        ]


@each_precision
@each_policy
def test_each_graph_builds_into_an_engine(name, precision):
    model, signature = narrowed(name, precision).SerializeToString(), traced(name).signature
    engine = find_builder("tensorrt_rtx").build(model, signature.to_json(), BatchProfile(1, 1, 8))
    assert engine.plan.startswith(b"vtrt")


@each_precision
@each_policy
def test_ports_metadata_and_module_names_are_kept(name, precision):
    source, model = traced(name).model, narrowed(name, precision)
    onnx.checker.check_model(model, full_check=True)
    assert (model.graph.input, model.graph.output) == (source.graph.input, source.graph.output)
    for field in ("metadata_props", "opset_import", "ir_version", "producer_name"):
        assert getattr(model, field) == getattr(source, field)
    names = [node.name for node in model.graph.node]
    assert len(set(names)) == len(names)
    assert {name.partition(":")[0] for name in names} == {node.name for node in source.graph.node}


@each_precision
@each_policy
def test_the_input_stage_the_distribution_and_the_scaling_are_untouched(name, precision):
    source, model = traced(name).model, narrowed(name, precision)
    nodes, before, after = list(source.graph.node), dtypes(source), dtypes(model)
    start = next(i for i, node in enumerate(nodes) if node.name.startswith("distribution/"))
    for node in [node for node in nodes if node.name.startswith("inputs/")] + nodes[start:]:
        assert node in model.graph.node
        assert all(after[tensor] == before[tensor] for tensor in (*node.input, *node.output))


@pytest.mark.parametrize(
    ("precision", "dtype", "size"), [("fp16", np.float16, 0.51), ("int8", np.int8, 0.27)]
)
def test_a_cnn_s_weights_are_narrow_and_its_file_is_smaller(precision, dtype, size):
    model = narrowed("cnn", precision)
    arrays = stored(model).values()
    assert sum(a.size for a in arrays if a.dtype == dtype) > 0.99 * sum(a.size for a in arrays)
    assert model.ByteSize() < size * traced("cnn").model.ByteSize()


def test_fp16_layers_follow_each_other_without_casts():
    casts = [node for node in narrowed("cnn", "fp16").graph.node if ":to_fp" in node.name]
    assert len(casts) == 2


@each_precision
@pytest.mark.parametrize("name", ["gru", "lstm"])
def test_a_recurrent_planner_s_weights_are_narrow(name, precision):
    matrices = [a for a in stored(narrowed(name, precision)).values() if a.ndim == 2]
    assert sum(a.dtype == np.float32 for a in matrices if min(a.shape) > 1) == 1  # the last layer


@each_policy
def test_int8_is_symmetric_with_one_scale_for_an_input_and_one_for_each_output_channel(name):
    model = narrowed(name, "int8")
    values, makers = stored(model), {node.output[0]: node for node in model.graph.node}
    layers = [
        node
        for node in model.graph.node
        if f"{node.name}:weight" in {n.name for n in makers.values()}
    ]
    assert layers
    for layer in layers:
        x, weight = makers[layer.input[0]], makers[layer.input[1]]
        quantize = makers[x.input[0]]
        assert (quantize.op_type, x.op_type) == ("QuantizeLinear", "DequantizeLinear")
        assert quantize.input[1:] == x.input[1:]
        for node in (x, weight):
            scale, zero = values[node.input[1]], values[node.input[2]]
            assert (scale > 0).all()
            assert zero.dtype == np.int8
            assert not zero.any()
        transposed = any(item.name == "transB" and item.i for item in layer.attribute)
        axis = 0 if layer.op_type == "Conv" or transposed else 1
        assert values[x.input[1]].shape == ()
        assert weight.attribute[0].i == axis
        assert values[weight.input[1]].shape == (values[weight.input[0]].shape[axis],)
        assert all(values[bias].dtype == np.float32 for bias in layer.input[2:])


@pytest.mark.parametrize("name", ["cnn", "latent", "plugin"])
def test_onnx_runtime_s_fused_int8_kernels_give_the_graph_s_numbers(name):
    model, feeds = narrowed(name, "int8"), traced(name).unseen
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    literal = onnxruntime.InferenceSession(model.SerializeToString(), options)
    expected = np.concatenate([literal.run(None, feed)[0] for feed in feeds])
    rounding = np.abs(expected - run(traced(name).model, feeds)).mean()
    assert np.abs(run(model, feeds) - expected).mean() < rounding / 4
    largest = max(np.abs(a).max() for a in stored(model).values() if a.dtype == np.int8)
    assert 2 * 255 * int(largest) < 2**15  # so no CPU's 16-bit sums can saturate


def test_fp16_is_as_near_when_every_activation_is_rounded():
    """ONNX Runtime's CPU provider skips most of those roundings, and a GPU does not."""
    policy, literal = traced("gru"), ReferenceEvaluator(narrowed("gru", "fp16"))
    feeds = policy.unseen[-4:]
    found = np.concatenate([literal.run(None, feed)[0] for feed in feeds])
    np.testing.assert_allclose(found, run(policy.model, feeds), atol=5e-4 * 4)


@each_precision
def test_a_mask_is_obeyed(precision):
    feeds = traced("masked_dict").unseen
    chosen = run(narrowed("masked_dict", precision), feeds)
    assert np.concatenate([feed["mask"] for feed in feeds])[np.arange(len(chosen)), chosen].all()


@each_precision
@pytest.mark.parametrize("name", ["latent", "odometer"])
def test_memory_that_is_carried_unsquashed_is_not_rounded(name, precision):
    policy = traced(name)
    found, expected = (run(m, policy.unseen, -1) for m in (narrowed(name, precision), policy.model))
    assert expected.any()
    np.testing.assert_array_equal(found, expected)


@each_precision
@pytest.mark.parametrize("name", ["gru", "lstm"])
def test_rounding_does_not_pile_up_in_a_recurrent_memory(name, precision):
    policy, ends = traced(name), []
    for model in (policy.model, narrowed(name, precision)):
        session, memory = OnnxSession(model.SerializeToString()), {}
        for feed in policy.unseen * 20:
            outputs = session.run({**feed, **memory, "first": np.zeros(ROWS, bool)})
            memory = {f"state.{k}": v for k, v in policy.signature.memory_of(outputs).items()}
            del memory["state.action"]  # the recorded one, so that a near-tie parts nothing
        ends.append(memory["state.h"])
    assert np.abs(ends[1] - ends[0]).max() < {"fp16": 3e-3, "int8": 0.1}[precision]


@each_precision
@pytest.mark.parametrize("name", ["minigrid", "digits"])
def test_the_arithmetic_of_integer_codes_stays_fp32(name, precision):
    source, model = traced(name).model, narrowed(name, precision)
    nodes = list(source.graph.node)
    lookup = max(i for i, node in enumerate(nodes) if node.op_type == "Gather")
    assert any(node.name.startswith("encoder") for node in nodes[:lookup])
    assert list(model.graph.node)[:lookup] == nodes[:lookup]
    assert stored(model)[model.graph.node[lookup].input[0]].dtype == np.float16


@pytest.mark.parametrize("name", ["uneven", "tied"])
def test_int8_balances_channels_of_very_different_sizes(name):
    model = narrowed(name, "int8")
    steps = {node.name.partition(":")[2] for node in model.graph.node if "encoder" in node.name}
    assert {"centre", "balance", "quantize"} <= steps
    assert error(name, model) < 2e-2
    signature = traced(name).signature.to_json()
    builder = find_builder("tensorrt_rtx")
    assert builder.build(model.SerializeToString(), signature, BatchProfile(1, 1, 8)).plan


def test_fp16_leaves_a_layer_whose_input_varies_little_for_its_size():
    policy = traced("uneven")
    with pytest.warns(RlkitWarning, match=r"encoder\.module/\S+ has inputs that vary too little"):
        model = narrow(policy.model, "fp16", policy.calibration)
    assert 0 < error("uneven", model) < 5e-4


def test_fp16_leaves_a_layer_that_meets_values_beyond_its_range():
    policy = traced("gru")
    feeds = scaled(policy.calibration, 1e5)
    with pytest.warns(RlkitWarning, match=r"meets values up to \S+e\+05.*normalize_obs=True"):
        model = narrow(policy.model, "fp16", feeds)
    assert np.isfinite(run(model, feeds)).all()
    assert error("gru", model, feeds) < 5e-4


@pytest.mark.parametrize(
    ("precision", "factor", "reason"),
    [
        ("fp16", 1e7, "meets values up to"),
        ("fp16", np.nan, "meets values up to nan"),
        ("int8", np.nan, "not finite"),
    ],
)
def test_narrowing_no_layer_is_an_error(precision, factor, reason):
    policy = traced("odometer")
    with pytest.raises(ExportError, match=f"cannot hold any.*{reason}.*precision='fp32'"):
        narrow(policy.model, precision, scaled(policy.calibration, factor))


def test_int8_needs_observations_that_differ():
    policy = traced("normalised")
    with pytest.raises(ExportError, match="the same input for every observation"):
        narrow(policy.model, "int8", [{"obs": policy.calibration[0]["obs"][:1]}])


@each_precision
def test_a_graph_without_layers_is_an_error(precision):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 18]>
        policy (float[batch, 1] obs) => (float[batch, 1] action) { action = Tanh(obs) }
    """)
    with pytest.raises(ExportError, match="has none"):
        narrow(model, precision, [{"obs": np.ones((2, 1), np.float32)}])


def test_bad_arguments_are_refused():
    policy = traced("normalised")
    with pytest.raises(ConfigError, match="Did you mean 'fp16'"):
        narrow(policy.model, "FP16", policy.calibration)
    with pytest.raises(ExportError, match="there are none"):
        narrow(policy.model, "int8", [])
    with pytest.raises(ExportError, match="cannot run the graph to calibrate it"):
        narrow(policy.model, "int8", [{"obs": np.zeros((2, 5), np.float32)}])


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_the_source_is_unchanged_and_the_result_is_repeatable(precision):
    policy = traced("plugin")
    source = policy.model.SerializeToString()
    assert narrow(policy.model, precision, policy.calibration) == narrowed("plugin", precision)
    assert policy.model.SerializeToString() == source


def test_importing_loads_neither_onnx_nor_torch():
    code = "import sys, rlkit.deploy.precision; print({'onnx', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
