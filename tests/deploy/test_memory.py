"""A planner's memory passes through the file, and the loaded policy keeps it as the agent does."""

import itertools
import json

import gymnasium as gym
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from gymnasium import spaces

from rlkit.agent import DQN, PPO, SAC
from rlkit.common.errors import ExportError, RlkitWarning
from rlkit.deploy import load
from rlkit.deploy.engine import BatchProfile, find_builder
from rlkit.deploy.samples import plausible_masks
from rlkit.xploit.planner import LatentPlanner, Planner, RecurrentPlanner
from tests.deploy.conftest import OFF_POLICY, ON_POLICY
from tests.deploy.support import (
    EVERY_ACTION,
    NESTED,
    Apply,
    Shipped,
    assert_same_action,
    stack,
    untrained,
)
from tests.envs import Spaces

pytestmark = pytest.mark.slow

PLANNERS = {
    "latent": lambda: LatentPlanner(window=3),
    "gru": lambda: RecurrentPlanner("gru", plan_dim=8, span=4),
    "lstm": lambda: RecurrentPlanner("lstm", plan_dim=8, span=4),
}
CHOICES = spaces.Discrete(3, start=-1)
AGENTS = {
    "ppo": (PPO, CHOICES, ON_POLICY),
    "dqn": (DQN, CHOICES, OFF_POLICY),
    "sac": (SAC, spaces.Box(2, 5, (2,)), OFF_POLICY),
}


class Total(Planner):
    """The plan is the sum of the first feature over the episode, which `change` may spoil."""

    plan_dim = 1

    def __init__(self):
        super().__init__()
        self.memory_shapes, self.change = {"total": ()}, lambda total: total

    def step(self, x, memory):
        total = memory["total"] + x[:, 0]
        return total[:, None], {"total": self.change(total)}


def summing(change=None):
    agent = untrained(spaces.Box(-np.inf, np.inf, (1,)), encoder=Apply(lambda x: x))
    agent.set(planner=Total())
    agent.planner.change = change or agent.planner.change
    return agent


@pytest.fixture(scope="module")
def total_path(tmp_path_factory):
    return summing().export(tmp_path_factory.mktemp("total") / "policy.onnx").path


@pytest.fixture(scope="module", params=itertools.product(AGENTS, PLANNERS), ids="-".join)
def planned(request, tmp_path_factory):
    (cls, actions, options), planner = AGENTS[request.param[0]], PLANNERS[request.param[1]]

    def make_env():
        return Spaces(NESTED, actions, masked=actions is CHOICES)

    agent = cls(make_env, seed=0, device="cpu", **options).set(planner=planner())
    agent.train(32, progress=False)
    return Shipped(
        agent, make_env, agent.export(tmp_path_factory.mktemp("planned") / "p.onnx").path
    )


def batches(agent, rows, steps=8):
    """Observations, masks and flags, in which the last row starts again half-way."""
    rng, space = np.random.default_rng(0), agent.actor.obs_codec.space
    space.seed(0)
    for step in range(steps):
        obs = stack(space, [space.sample() for _ in range(rows)])
        mask = plausible_masks(agent.actor.action_codec, rng, rows) if agent.actor.masked else None
        yield obs, mask, (step == 0) | ((step == steps // 2) & (np.arange(rows) == rows - 1))


def assert_acts_and_remembers_alike(policy, agent, rows):
    actor = agent.actor
    memory = {name: torch.ones(rows, *shape) for name, shape in actor.memory_shapes.items()}
    for obs, mask, first in batches(agent, rows):
        found, expected = (player.act(obs, first=first, mask=mask) for player in (policy, agent))
        assert_same_action(policy.action_space, found, expected)
        with torch.no_grad():
            tensors = actor.tensors(actor.obs_codec.accept(obs)[0])
            allowed = None if mask is None else torch.tensor(mask)
            _, memory = actor.step(tensors, memory, torch.tensor(first), allowed)
        for name, kept in memory.items():
            np.testing.assert_allclose(policy.memory[name], kept, atol=1e-4)


@pytest.mark.parametrize("rows", [1, 7])
def test_a_batch_with_one_row_reset_gets_the_agents_actions(planned, rows):
    assert_acts_and_remembers_alike(planned.policy, planned.agent, rows)


def test_the_file_names_and_describes_its_memory(planned):
    onnx.checker.check_model(planned.path, full_check=True)
    session, actor = onnxruntime.InferenceSession(planned.path), planned.agent.actor
    described = json.loads(session.get_modelmeta().custom_metadata_map["rlkit"])
    inputs, outputs = (
        {port.name: port.shape for port in ports}
        for ports in (session.get_inputs(), session.get_outputs())
    )
    assert inputs == {port["name"]: port["shape"] for port in described["inputs"]}
    assert outputs == {port["name"]: port["shape"] for port in described["outputs"]}
    assert (inputs["first"], "mask" in inputs) == (["batch"], actor.masked)
    for name, shape in actor.memory_shapes.items():
        assert inputs[f"state.{name}"] == outputs[f"next_state.{name}"] == ["batch", *shape]


def test_an_engine_builds_with_the_memory_among_its_ports(planned):
    model, signature = planned.path.read_bytes(), planned.policy.signature
    engine = find_builder("tensorrt_rtx").build(model, signature.to_json(), BatchProfile(1, 1, 8))
    assert engine.description.items() >= signature.to_json().items()


def test_every_kind_of_action_is_remembered(tmp_path):
    agent = untrained(action_space=EVERY_ACTION).set(planner=PLANNERS["gru"]())
    policy = load(path := agent.export(tmp_path / "policy.onnx").path)
    assert_acts_and_remembers_alike(policy, agent, rows=7)
    builder = find_builder("tensorrt_rtx")
    assert builder.build(path.read_bytes(), policy.signature.to_json(), BatchProfile(1, 1, 8)).plan


def test_a_minigrid_file_plays_from_raw_observations(tmp_path):
    name = "minigrid:MiniGrid-Fetch-5x5-N2-v0"  # its mission changes with the episode
    agent = PPO(name, device="cpu", **ON_POLICY).set(planner=LatentPlanner())
    agent.train(32, progress=False)
    policy, env = load(path := agent.export(tmp_path / "policy.onnx").path), gym.make(name)
    for seed in range(3):
        obs, _ = env.reset(seed=seed)
        assert isinstance(obs["mission"], str)
        for step in range(5):
            action = policy.act(obs, first=step == 0)
            assert action == agent.act(obs, first=step == 0)
            obs = env.step(action)[0]
    builder = find_builder("tensorrt_rtx")
    assert builder.build(path.read_bytes(), policy.signature.to_json(), BatchProfile(1, 1, 8)).plan


def test_memory_starts_at_zero_and_first_clears_only_its_row(total_path):
    policy = load(total_path)
    policy.act([[1], [10]])
    policy.act([[2], [20]], first=[False, True])
    policy.act(np.empty((0, 1)))
    assert policy.memory["total"].tolist() == [1 + 2, 20]


@pytest.mark.filterwarnings("error::rlkit.common.errors.RlkitWarning")
def test_a_new_batch_size_starts_afresh_and_warns_unless_every_row_starts(total_path):
    policy = load(total_path)
    policy.act([5])
    with pytest.warns(RlkitWarning, match="holds 1 episodes, but this call has 2") as caught:
        policy.act([[1], [2]], first=[True, False])
    assert caught[0].filename == __file__
    assert policy.memory["total"].tolist() == [1, 2]
    policy.act([7], first=True)
    assert policy.memory["total"].tolist() == [7]


def test_an_observation_that_would_overflow_the_memory_is_refused_and_forgotten(total_path):
    policy = load(total_path)
    policy.act([2.0**127])
    with pytest.raises(ExportError, match="memory would not be finite"):
        policy.act([2.0**127])
    assert policy.memory["total"].tolist() == [2.0**127]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda total: total + torch.compiler.is_exporting(), r"next_state\.total holds"),
        (lambda total: total.double(), "'total' is float64"),
        (lambda total: total[:, None], r"must be float32 of shape \(1,\)"),
    ],
    ids=["differs", "dtype", "shape"],
)
def test_a_memory_that_the_file_would_get_wrong_is_refused(tmp_path, change, message):
    with pytest.raises(ExportError, match=message):
        summing(change).export(tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


def test_a_near_tie_may_change_the_remembered_action(tmp_path):
    def tied(module, inputs, logits):
        return 0 * logits + torch.tensor([1, 1 + 1e-6 * torch.compiler.is_exporting(), 0])

    agent = summing()
    agent.policy.register_forward_hook(tied)
    policy = load(agent.export(tmp_path / "policy.onnx").path)
    assert (agent.act([0]), policy.act([0])) == (0, 1)
    assert policy.memory["action"].tolist() == [[0, 1, 0]]


def test_exporting_in_the_middle_of_an_episode_leaves_the_agents_memory_alone(tmp_path):
    agents = [untrained(action_space=spaces.Box(-1, 1, (2,))).set(planner="latent") for _ in "ab"]
    for agent in agents:
        agent.act(np.ones(3), first=True)
    agents[0].export(tmp_path / "policy.onnx")
    assert agents[0].act(np.zeros(3)).tolist() == agents[1].act(np.zeros(3)).tolist()
