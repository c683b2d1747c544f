"""The hooks for an algorithm whose steps have several parts."""

from dataclasses import replace

import numpy as np
import pytest

from rlkit import deploy
from rlkit.agent import PPO, RewardScale, Targets
from rlkit.common.errors import ConfigError
from rlkit.xploit.encoder import MlpEncoder
from rlkit.xploit.inputs import Inputs
from rlkit.xploit.policy import ActorCritic
from tests.agent.helpers import small

ENV = "CartPole-v1"


def test_a_module_given_by_name_is_adopted():
    class Holding(PPO):
        @classmethod
        def adopt(cls, slot, module):
            return MlpEncoder(hidden=module.hidden * 2) if slot == "encoder" else module

    agent = small(Holding, ENV).set(encoder={"name": "mlp", "hidden": [3]})
    assert agent.encoder.hidden == (3, 3)


def test_a_policy_meets_each_new_encoder_before_it_is_built():
    class Meeting(ActorCritic):
        def meet(self, encoder, distribution):
            self.met = encoder, distribution, self.built

    agent = small(PPO, policy=Meeting()).set(encoder="mlp")
    assert agent.policy.met == (agent.encoder, agent.distribution, False)


def test_an_algorithm_can_choose_what_its_statistics_count():
    class FirstRow(Inputs):
        def observe(self, obs):
            super().observe([leaf[:1] for leaf in obs])

    class Doubled(RewardScale):
        def observe(self, rows):
            self.track(rows.env, 2 * rows.reward, rows.first)

    class Own(PPO):
        def make_inputs(self, context):
            return FirstRow(context.obs, normalize=True)

        def make_reward_scale(self, context):
            return Doubled(context.num_envs, self.options.gamma)

    own, plain = (small(cls, ENV, normalize_reward=True) for cls in (Own, PPO))
    own.train(64), plain.train(64)
    assert own.actor.inputs.moments["obs"].count == 1
    assert own.reward_spread == pytest.approx(2 * plain.reward_spread)
    assert small(PPO).reward_spread == 1


def test_an_algorithms_own_targets_reach_its_update_row_by_row():
    seen = []

    class Wide(PPO):
        def estimate_targets(self, rows, successor):
            return Targets(rows.obs[0], rows.obs[0] + 1, rows.obs[0] + 2, None)

        def update(self, batch):
            seen.append(batch)

    small(Wide, ENV, num_epochs=1).train(64)
    assert len(seen) == 8
    for batch in seen:
        for added, column in enumerate((batch.log_prob, batch.advantage, batch.returns)):
            np.testing.assert_array_equal(column, batch.obs + added)


def test_an_algorithm_can_export_a_part_which_does_not_play_alone(tmp_path):
    class Parted(PPO):
        def to_export(self, trained, options):
            return replace(trained, env={**trained.env, "part": options.pop("side")})

    policy = deploy.load(small(Parted, ENV).export(tmp_path / "left.onnx", side="left"))
    with pytest.raises(ConfigError, match="acts only for left"):
        policy.eval(1)
