import numpy as np
import pytest
import torch

from rlkit.agent import PPO
from rlkit.common.dialogue import Situation
from rlkit.language.policies import soft_plan
from tests.language.quizzes import Mixed

SEEN = [
    Situation("Be brief.", (), "Write 1."),
    Situation("Be brief.", (("Write 1.", "one"),), "Choose.", ("red", "red and blue", "blue")),
    Situation("Be brief.", (), "Write 2."),
    Situation("Be brief.", (), "Choose.", ("red", "blue")),
]
NOISE = np.array([0.1, 0.4, 0.7, 0.95], np.float32)


def make(backbone, policy, trained=True):
    agent = PPO(
        Mixed, backbone=backbone, policy=policy, distribution={"max_tokens": 5, "temperature": 3}
    )
    generator = torch.Generator().manual_seed(0)
    for parameter in agent.policy.parameters() if trained else ():
        parameter.data += 0.05 * torch.randn(parameter.shape, generator=generator)
    return agent


def cue_of(agent, seen=SEEN):
    return agent.actor.cue(seen, agent.encoder.read(seen))


@pytest.mark.parametrize(
    "policy",
    ["soft_plan", {"name": "soft_plan", "lora_rank": 2}, "chooser"],
    ids=["soft", "lora", "chooser"],
)
def test_the_learner_finds_the_log_probability_that_was_stored(policy, tiny):
    agent = make(tiny(), policy)
    with torch.no_grad():
        replies = agent.policy.reply(cue_of(agent), NOISE)
    action = torch.from_numpy(agent.distribution.pack([reply.sample for reply in replies]))
    log_prob, entropy = agent.distribution.score(cue_of(agent), action)
    assert log_prob.tolist() == pytest.approx([reply.log_prob for reply in replies], abs=1e-4)
    assert (log_prob < 0).all()
    assert (entropy > 0).all()


def test_untrained_soft_tokens_give_the_models_own_choice(tiny):
    model, now = tiny(), SEEN[1]
    agent = make(model, "soft_plan", trained=False)
    context, sums = model.encode(now.chat()).ids.tolist(), []
    for choice in now.choices:
        ids = [*model.tokens(choice), model.end_token]
        logits = model.network(torch.tensor([context + ids])).logits[0, len(context) - 1 : -1]
        sums.append(logits.log_softmax(1)[range(len(ids)), ids].sum())
    found = agent.policy.score(cue_of(agent, [now] * 3), list(np.arange(3)[:, None]))[0]
    torch.testing.assert_close(found, (torch.stack(sums) / 3).log_softmax(0), atol=1e-4, rtol=0)


@pytest.mark.parametrize("plan_tokens", [0, 2])
def test_a_batch_in_pieces_has_the_gradient_of_the_whole(plan_tokens, tiny, monkeypatch):
    agent = make(tiny(), {"name": "soft_plan", "lora_rank": 2, "plan_tokens": plan_tokens})
    samples = [np.array(sample) for sample in ([5, 6], [1], [7], [0])]

    def gradients():
        agent.actor.zero_grad()
        log_prob, entropy = agent.policy.score(cue_of(agent), samples)
        (log_prob @ torch.arange(1.0, 5) + entropy.sum()).backward()
        return {n: p.grad.clone() for n, p in agent.actor.named_parameters() if p.grad is not None}

    whole = gradients()
    monkeypatch.setattr(soft_plan, "_GRADIENT_TOKENS", 8)
    assert any(grad.any() for name, grad in whole.items() if "adapter" in name)
    torch.testing.assert_close(gradients(), whole, atol=1e-4, rtol=1e-3)


def test_an_untrained_chooser_follows_the_votes(tiny, monkeypatch):
    agent = make(tiny(), {"name": "chooser", "proposals": 6}, trained=False)
    said = ["Action: blue", "Blue.", "green", "red", "blue", "pink"]
    monkeypatch.setattr(agent.backbone, "complete", lambda chats, **_: said)
    with torch.no_grad():
        (reply,) = agent.policy.reply(cue_of(agent, SEEN[3:]), None)
    assert reply.text == "blue"
    assert np.exp(reply.log_prob) == pytest.approx(
        (3 / 1) ** (1 / 3) / (3 ** (1 / 3) + 1), abs=0.02
    )


def test_a_chooser_reads_proposals_as_its_env_does(tiny, monkeypatch):
    class Lenient(Mixed):
        def understand(self, action, choices):
            return super().understand(action.replace("navy", "blue"), choices)

    agent = PPO(Lenient, backbone=tiny(), policy={"name": "chooser", "proposals": 2})
    monkeypatch.setattr(agent.backbone, "complete", lambda chats, **_: ["navy", "pink"])
    assert agent.act(SEEN[3].to_obs()) == "blue"
    assert agent.backbone.usage.unusable_proposals == 1


@pytest.mark.parametrize(
    ("now", "said", "action", "unusable"),
    [
        (SEEN[0], ["Thought: hm", "Thought: hm", "one"], "one", 2),
        (SEEN[0], ["Thought: hm"] * 3, "Thought: hm", 3),
        (
            Situation("Pick.", (), "Now.", ("Answer: no", "stop")),
            ["Answer: no"] * 3,
            "Answer: no",
            0,
        ),
    ],
)
def test_a_chooser_tells_thoughts_from_actions_as_a_task_does(tiny, now, said, action, unusable):
    agent = PPO(Mixed, backbone=tiny(), encoder="words", policy={"name": "chooser", "proposals": 3})
    agent.backbone.complete = lambda chats, **_: said
    assert agent.act(now.to_obs()) == action
    assert agent.backbone.usage.unusable_proposals == unusable


def test_a_chooser_makes_no_env_for_its_later_turns(tiny):
    made = []

    def env():
        made.append(Mixed())
        return made[-1]

    policy = {"name": "chooser", "proposals": 1}
    agent = PPO(env, num_envs=1, backbone=tiny(), encoder="words", policy=policy)
    agent.backbone.complete = lambda chats, **_: ["red"]
    agent.close()
    agent.act(SEEN[3].to_obs())
    count = len(made)
    agent.act(SEEN[3].to_obs())
    assert len(made) == count
