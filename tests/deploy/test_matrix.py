"""Whatever the registry holds exports: a sample here, and every combination in `make test-matrix`.

Installed plugins' modules are in the registry, and so are tested too.
"""

import os
import zlib

import pytest
import torch

import rlkit
from rlkit.deploy import build_engine, load
from rlkit.xploit.encoder import Encoder
from tests.deploy import matrix
from tests.deploy.support import assert_same_action

EVERYTHING = matrix.every_case() if os.environ.get("RLKIT_MATRIX") == "all" else []


def name_of(case):
    return "-".join(str(value) for value in case.values())


def ship_and_play(agent, case, folder):
    """Half of the cases sample. All build into an engine."""
    agent.train(16, progress=False)
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():  # or a new policy's actions would hardly depend on the observation
        for weights in agent.policy.parameters():
            weights += 0.2 * torch.randn(weights.shape, generator=generator)
    samples = bool(zlib.crc32(name_of(case).encode()) % 2)
    written = agent.export(folder / "policy.onnx", deterministic=not samples)
    assert written.verification.real
    policy = load(written)
    with agent._envs.collector().source.fresh() as env:
        for episode in range(3):
            (obs, info), first, over = env.reset(seed=episode), True, False
            while not over:
                how, noise = {"first": first, "mask": info.get("action_mask")}, None
                if samples:
                    before = agent._acting.rng.bit_generator.state
                    noise = agent.distribution.noise(agent._acting.rng, 1)[0]
                    agent._acting.rng.bit_generator.state = before
                action = policy.act(obs, noise=noise, **how)
                expected = agent.act(obs, deterministic=not samples, **how)
                assert_same_action(env.action_space, action, expected)
                (obs, _, _, over, info), first = env.step(action), False
    engine = build_engine(written, folder / "policy.engine", runtime="tensorrt_rtx")
    assert engine.path.stat().st_size


@pytest.fixture(scope="module")
def passed():
    return set()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("axis", "value"), [(a, v) for a, values in matrix.axes().items() for v in values if v]
)
def test_each_module_and_space_exports(axis, value, passed, tmp_path):
    case = next((case for case in matrix.sample() if case[axis] == value), None)
    assert case, f"No agent takes the {axis} {value!r} on any space in matrix.py. Add one."
    if name_of(case) not in passed:
        ship_and_play(matrix.build(case), case, tmp_path)
        passed.add(name_of(case))


@pytest.mark.parametrize("case", EVERYTHING, ids=name_of)
def test_every_combination_exports(case, tmp_path):
    agent = matrix.build(case)
    if agent is None:
        pytest.skip("the agent refuses this combination")
    ship_and_play(agent, case, tmp_path)


class Waves(Encoder):
    def setup(self, context):
        self.feature_dim = context.obs.leaves[0].size

    def forward(self, obs):
        return obs.sin()


def test_a_plugins_module_joins_the_matrix_and_exports(tmp_path):
    registry = type(rlkit.registry)()
    registry.add("encoder", "waves", Waves)
    case = next(case for case in matrix.every_case(registry) if case["encoder"] == "waves")
    case |= {"agent": "ppo"}
    ship_and_play(matrix.build(case, registry), case, tmp_path)
