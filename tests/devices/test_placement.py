"""No built-in agent or module leaves a tensor on the wrong device."""

import os
from functools import partial

import numpy as np
import pytest
import torch

import rlkit
from rlkit.agent import PPO
from rlkit.language import LocalBackbone
from rlkit.xplore.augmentation import GaussianNoise
from tests.deploy import matrix
from tests.devices import tours
from tests.language.models import tiny_model
from tests.language.quizzes import Mixed
from tests.matrix import cells

VECTORS = cells.env_for("vector", "box")
#: An agent, its observation and action, and modules that it takes together.
TOURS = [
    "ppo image box mnih_cnn shift icm diagonal_gaussian actor_critic rollout",
    "a2c image discrete pathak_cnn crop categorical",
    "impala vector multi_binary mlp bernoulli gaussian_noise re3 fifo",
    "drac image multi_discrete tassa_cnn flip multi_categorical",
    "daac image box espeholt_residual decoupled_actor_critic state_dependent",
    "drdaac mixed dict combined joint cutout",
    "ppg grid discrete minigrid recurrent ngu",
    "grpo vector box amplitude_scaling",
    "echorl vector discrete latent hot_cold bandwidth_aware compose mixture",
    "dqn image discrete identity q_network epsilon_greedy rotate prioritized",
    "dqn image discrete identity dueling_q_network grayscale",
    "dqn image discrete identity categorical_q_network color_jitter",
    "dqn image discrete identity quantile_q_network color_cutout",
    "dqn image discrete identity translate",
    "dqn vector discrete revd",
    "dqn vector discrete pseudo_counts",
    "dqn vector discrete e3b",
    "sac goal box hindsight squashed_normal actor_twin_critic",
    "sac vector box squashed_state_dependent disagreement",
    "sac_discrete vector discrete uniform discrete_actor_twin_critic rise",
    "ddpg vector box ornstein_uhlenbeck_noise rnd",
    "td3 vector box truncated_normal_noise girm",
    "ddpg vector box normal_noise ride",
    "drqv2 image box identity random_convolution",
]
SLOT_OF = {cell.module: cell.slot for cell in cells.cells()}


@pytest.mark.slow
@pytest.mark.parametrize("words", TOURS)
def test_an_agent_and_its_modules_work_on_an_accelerator(words, device, tmp_path):
    name, obs, action, *modules = words.split()
    tours.tour(device, name, obs, action, {SLOT_OF[m]: m for m in modules}, tmp_path)


def test_every_built_in_agent_and_module_is_on_a_tour():
    assert {words.split()[0] for words in TOURS} == set(matrix.numeric("agent"))
    toured = {(SLOT_OF[m], m) for words in TOURS for m in words.split()[3:]}
    assert toured == {(cell.slot, cell.module) for cell in cells.cells()}


if os.environ.get("RLKIT_MATRIX") == "all":

    @pytest.mark.parametrize("cell", cells.cells(), ids=str)
    def test_each_pair_works_on_an_accelerator(cell, device, tmp_path):
        if isinstance(spaces := cells.fit(cell), cells.Refusal):
            pytest.skip("the agent refuses this module")
        tours.tour(device, cell.agent, *spaces, {cell.slot: cell.module}, tmp_path)


@pytest.mark.parametrize(
    ("name", "obs", "action", "modules"),
    [
        ("ppo", "dict", "dict", {"planner": {"name": "recurrent", "cell": "lstm"}}),
        ("sac", "choices", "box", {"planner": "latent", "reward": "ngu", "storage": "hot_cold"}),
        ("dqn", "discrete", "discrete", {"reward": "icm", "storage": "prioritized"}),
    ],
)
def test_other_spaces_and_modules_together_work_too(name, obs, action, modules, device, tmp_path):
    env = partial(cells.Resumable, matrix.OBSERVATIONS[obs], matrix.ACTIONS[action], length=7)
    tours.use(tours.small(name, env, device, **modules), env, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("echorl", {"scheduler": None, "replay_ratio": 0.5}),
        ("ppo", {"policy": {"name": "soft_plan", "plan_tokens": 0, "lora_rank": 2}}),
        ("grpo", {"policy": {"name": "chooser", "proposals": 2}, "encoder": "words"}),
        ("rlhf", {"policy": "chooser", "reward_features": "words"}),
        ("rlaif", {"policy": "chooser"}),
        ("react", {}),
        ("tot", {"policy": {"depth": 1, "branches": 2, "thought_tokens": 2}}),
    ],
)
def test_language_agents_work_on_an_accelerator(name, options, device, tmp_path):
    cls = rlkit.registry.get("agent", name)
    if cls.learns:
        options = options | {"num_envs": 2, "num_steps": 2, "num_epochs": 1, "batch_size": 4}
    if name == "grpo":
        options |= {"group_size": 2}
    backbone = LocalBackbone(tiny_model(tmp_path / "model", intermediate_size=8), cache_bytes=2**20)
    with cls(Mixed, backbone=backbone, distribution={"max_tokens": 2}, **options) as agent:
        assert agent.device == device  # by "auto"
        tours.use(agent, Mixed, tmp_path, steps=4)
        assert backbone.network.device.type == device
        assert not backbone.network.use_kernels


def test_a_file_that_is_exported_from_an_accelerator_acts_as_the_agent_does(device, tmp_path):
    agent = tours.small("ppo", VECTORS, device, planner="latent", normalize_obs=True)
    agent.train(tours.STEPS)
    agent.export(tmp_path / "policy.onnx")
    obs = VECTORS().reset(seed=0)[0]
    shipped = rlkit.deploy.load(tmp_path / "policy.onnx").act(obs, first=True)
    np.testing.assert_allclose(shipped, agent.act(obs, first=True), atol=1e-3)


class Misplacing(PPO):
    def update(self, batch):
        batch.advantage = batch.advantage * torch.ones(len(batch.advantage))
        super().update(batch)


class Reading(PPO):
    def update(self, batch):
        self.record(largest=float(batch.returns.numpy().max()))
        super().update(batch)


@pytest.mark.parametrize(("cls", "message"), [(Misplacing, "same device"), (Reading, "to numpy")])
def test_a_mistake_that_the_cpu_forgives_is_caught(cls, message, device):
    cls(VECTORS, num_envs=2, num_steps=4, device="cpu").train(8)
    with pytest.raises((RuntimeError, TypeError), match=message):
        cls(VECTORS, num_envs=2, num_steps=4, device=device).train(8)


def test_a_tour_fails_if_a_built_in_module_leaves_its_draws_on_the_host(device, tmp_path):
    def on_the_host(self, draws, *_, **__):
        return torch.as_tensor(draws, dtype=torch.float32)

    what = "ddpg", "vector", "box", {"augmentation": "gaussian_noise"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GaussianNoise, "tensor", on_the_host)
        tours.tour("cpu", *what, tmp_path)
        with pytest.raises(RuntimeError, match="same device"):
            tours.tour(device, *what, tmp_path)


def test_the_stand_in_has_no_float64(stand_in):
    with pytest.raises(TypeError, match="no float64"):
        torch.ones(2, device=stand_in).double()
