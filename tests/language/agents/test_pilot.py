import numpy as np
import torch

from rlkit.agent import PPO
from rlkit.xploit.memory import Memory
from rlkit.xploit.text_pilot import pilot_for
from tests.language.quizzes import Recall


def test_a_text_agent_plans_with_its_weights_after_they_have_moved(tiny):
    actor = PPO(Recall, num_envs=1, backbone=tiny(), encoder="words", planner="recurrent").actor
    pilot, width = pilot_for(actor, Memory(actor, 1)), actor.planner.plan_dim
    obs = actor.obs_codec.stack([Recall().reset(seed=0)[0]])

    def plan():
        pilot.act(obs, None, None, np.array([True]))
        return pilot.features[:, -width:]

    assert plan().any()
    for weight in actor.planner.parameters():  # as an optimiser does when it lays them out anew
        weight.data = torch.zeros_like(weight)
    assert not plan().any()  # a GRU without weights stays at zero
