"""The ordinary agents on text tasks."""

from functools import partial

import numpy as np
import pytest
import torch

import rlkit
from rlkit.agent import A2C, DQN, IMPALA, PPO, DrAC, EchoRL
from rlkit.common.errors import BackboneError, ConfigError, ExportError, SpaceError
from rlkit.language import ChooserPolicy, LocalBackbone, SoftPlanPolicy, WordsEncoder
from rlkit.language.tasks import Outcome
from tests.language.quizzes import Mixed, Recall
from tests.language.support import MODEL

SMALL = {"num_envs": 2, "num_steps": 4, "num_epochs": 2, "batch_size": 4}
SHORT = {"distribution": {"max_tokens": 3}}
POLICIES = {
    "soft": {"name": "soft_plan"},
    "lora": {"name": "soft_plan", "plan_tokens": 0, "lora_rank": 2},
    "chooser": {"name": "chooser", "proposals": 2},
}


@pytest.mark.parametrize(
    ("cls", "policy", "encoder"),
    [
        (EchoRL, "soft", "backbone"),
        (EchoRL, "chooser", "words"),
        (PPO, "lora", "backbone"),
        (A2C, "soft", "words"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_a_loaded_agent_goes_on_as_the_saved_one_does(cls, policy, encoder, tiny, tmp_path):
    modules = {"policy": POLICIES[policy], "encoder": encoder, "scheduler": None}
    agent = cls(Mixed, backbone=tiny(), **modules, **SMALL, **SHORT)
    start = agent.state_dict()
    agent.train(10)
    loaded = rlkit.load(agent.save(tmp_path), Mixed)
    assert loaded.backbone.usage == agent.backbone.usage
    ours, theirs = agent.train(6), loaded.train(6)
    assert ours["episode_return"] == theirs["episode_return"]
    assert ours["tokens_served"] == theirs["tokens_served"]
    torch.testing.assert_close(loaded.state_dict(), agent.state_dict(), atol=2e-4, rtol=0)
    moved = {name for name, old in start.items() if not old.equal(agent.state_dict()[name])}
    part = {"soft": "steer", "lora": "adapter", "chooser": "actor"}[policy]
    assert any(name.startswith(f"policy.{part}") for name in moved)
    assert sum(map(torch.numel, start.values())) < 500_000  # the model alone has 1.5 million


def test_envs_in_workers_get_text_and_the_engine_follows_the_scheduler(tiny, nothing_is_left):
    with IMPALA(Recall, backbone=tiny(), num_envs=2, num_steps=2) as agent:
        metrics = agent.train(8)
        assert type(agent.backbone.scheduler) is type(agent.scheduler)
    assert (metrics["episodes"], metrics["invalid_actions"]) == (8, 0)


@pytest.mark.parametrize("policy", ["soft", "lora"])
def test_the_backbone_learns_to_name_the_colour(policy, tiny):
    options = {"num_envs": 8, "num_steps": 2, "num_epochs": 2, "batch_size": 16, "lr": 0.01}
    chosen = POLICIES[policy] | ({"lora_rank": 8} if policy == "lora" else {})
    agent = PPO(Recall, backbone=tiny(), policy=chosen, distribution={"temperature": 4}, **options)
    assert agent.eval(2).success_rate == 0.5
    agent.train(320)
    assert agent.eval(2).success_rate == 1


@pytest.mark.parametrize(("planner", "success"), [("latent", 1), (None, 0.5)])
def test_only_a_planner_recalls_what_the_history_has_dropped(planner, success):
    agent = PPO(
        partial(Recall, wait=1, history=0),
        backbone=LocalBackbone(MODEL, layers=1),
        planner=planner,
        num_steps=8,
        num_epochs=4,
        batch_size=32,
        lr=3e-3,
    )
    agent.train(1_024)
    assert agent.eval(2).success_rate == success


@pytest.mark.filterwarnings("error::rlkit.RlkitWarning")
@pytest.mark.parametrize("scheduler", [None, "fifo"])
@pytest.mark.parametrize("calls", [2, 4])
def test_a_backbone_that_fails_loses_no_episode(scheduler, calls, tiny, tmp_path, monkeypatch):
    env, options = partial(Recall, wait=7, max_steps=8), SMALL | {"num_envs": 1, "batch_size": 2}
    with PPO(env, backbone=tiny(), scheduler=scheduler, run_dir=tmp_path, **options) as agent:
        reply, allowed = agent.policy.reply, iter(range(calls))

        def failing(*arguments):
            if next(allowed, None) is None:
                raise BackboneError("The server is down.")
            return reply(*arguments)

        monkeypatch.setattr(agent.policy, "reply", failing)
        with pytest.raises(BackboneError):
            agent.train(8)
    with rlkit.load(tmp_path, env) as loaded:
        metrics = loaded.train(8 - loaded.steps)
    assert (metrics["episodes"], metrics["episode_length"], metrics["updates"]) == (1, 8, 8)


def test_act_takes_and_gives_text(tiny):
    agent, obs = PPO(Recall, backbone=tiny()), Recall().reset(seed=0)[0]
    assert agent.act(obs) in ("red", "blue")
    batch = {key: [value] * 3 for key, value in obs.items()}
    assert agent.act(batch) == [agent.act(obs)] * 3
    assert np.isfinite(agent.value(obs))


def test_evaluation_pays_only_for_its_own_episodes_and_leaves_trainings_figures(tiny):
    class Uneven(Recall):
        def begin(self, split, number):
            self.wait = 3 * (number % 2)
            return super().begin(split, number)

    agent = PPO(Uneven, backbone=tiny(), **SMALL)
    before = agent.train(2)
    requests = agent.backbone.usage.requests
    result = agent.eval(2)
    assert sorted(result.lengths) == [1, 4]
    assert agent.backbone.usage.requests - requests == 5
    assert result.usage["etps"] == result.usage["tokens_served"] / result.usage["seconds"]
    assert agent.train(0)["tokens_served"] == before["tokens_served"]


def test_the_learners_passes_are_computed_but_not_served(tiny):
    few, many = (
        PPO(Recall, backbone=tiny(), **SMALL | {"num_epochs": epochs}).train(8) for epochs in (1, 3)
    )
    assert few["tokens_served"] == many["tokens_served"]
    assert few["tokens_computed"] < many["tokens_computed"]


@pytest.mark.parametrize("policy", ["soft_plan", "chooser"])
def test_what_only_the_critic_has_read_is_not_reuse(policy, tiny):
    class Endless(Recall):
        def respond(self, action):
            self.left += 1
            return Outcome(f"{self.left} is new.", self.choices)

    def reuse(num_steps):
        env, options = partial(Endless, history=0, max_steps=9), {"num_steps": num_steps}
        return PPO(env, backbone=tiny(), policy=policy, num_envs=1, **options).train(8)["kv_reuse"]

    assert reuse(num_steps=1) == reuse(num_steps=100) < 1


def test_invalid_actions_are_counted(tiny):
    class Deaf(Recall):
        def understand(self, action, choices):
            return super().understand("", choices)

    agent = PPO(Deaf, backbone=tiny(), **SMALL)
    assert agent.train(6)["invalid_actions"] == 6
    assert agent.eval(3).invalid_actions == 3 * 4


def test_another_backbone_brings_the_modules_that_suit_it(tiny):
    agent = EchoRL(Recall, backbone=tiny(), scheduler=None, **SMALL)
    agent.train(4)
    assert type(agent.policy) is SoftPlanPolicy
    with pytest.warns(rlkit.RlkitWarning, match="4 rows of HotColdReplay are left behind"):
        agent.set(backbone=tiny(layers=1))
    assert type(agent.policy) is ChooserPolicy
    agent.train(8)
    agent.set(encoder="words")
    assert (type(agent.encoder), len(agent.storage)) == (WordsEncoder, 8)


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        ({"encoder": "mlp"}, "MlpEncoder works on numbers.*Choose from: .*backbone"),
        ({"reward": "rnd"}, "RND works on numbers.*Leave it out"),
        ({"backbone": None}, "needs a backbone"),
        ({"policy": "react"}, "it only prompts"),
        ({"distribution": {"max_tokens": 128}}, "Keep it below 128"),
        ({"policy": {"name": "chooser", "proposals": 50}}, "The most is 7"),
    ],
)
def test_a_module_that_cannot_work_is_refused_and_nothing_changes(modules, message, tiny):
    agent = PPO(Recall, backbone=tiny())
    before = agent.describe()
    with pytest.raises(ConfigError, match=message):
        agent.set(**modules)
    assert agent.describe() == before


def test_text_and_numbers_do_not_mix(tiny, tmp_path):
    for cls in (DQN, DrAC):
        with pytest.raises(SpaceError, match="cannot play a text task"):
            cls(Recall)
    with pytest.raises(SpaceError, match="LocalBackbone is for text tasks"):
        PPO("CartPole-v1", backbone=tiny())
    with pytest.raises(ConfigError, match="gradients of a whole local model"):
        PPO(Recall, backbone=tiny(layers=1), policy="soft_plan")
    with pytest.raises(ExportError, match="needs its backbone"):
        PPO(Recall, backbone=tiny()).export(tmp_path / "policy.onnx")


def test_fine_tuning_keeps_the_backbone_and_the_weights(tiny):
    agent = PPO(Recall, backbone=tiny(), **SMALL)
    agent.train(16)
    tuned = agent.finetune(partial(Recall, wait=1))
    assert tuned.backbone is agent.backbone
    torch.testing.assert_close(tuned.state_dict(), agent.state_dict())
    assert tuned.train(0)["tokens_served"] == 0
    served = agent.train(0)["tokens_served"]
    tuned.train(2)
    assert agent.train(0)["tokens_served"] == served


def test_a_backbones_other_options_keep_the_training_and_the_totals(tiny):
    agent = PPO(Recall, backbone=tiny(), **SMALL)
    start = agent.state_dict()
    agent.train(16)
    learned, old = agent.state_dict(), agent.backbone
    agent.set(backbone={"cache_bytes": 2**20}, distribution={"temperature": 2})
    torch.testing.assert_close(agent.state_dict(), learned)
    assert agent.backbone.usage == old.usage
    agent.train(2)
    assert agent.backbone.usage.requests == old.usage.requests + 2
    torch.testing.assert_close(agent.reset().state_dict(), start)


def test_a_run_whose_first_evaluation_fails_can_resume(tiny, tmp_path):
    agent = PPO(Recall, backbone=tiny(max_context=4), eval_every=8, run_dir=tmp_path, **SMALL)
    with pytest.raises(BackboneError, match="max_context is 4"):
        agent.train(8)
    assert rlkit.load(tmp_path, Recall).target_steps == 8
