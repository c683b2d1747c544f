import re
from functools import partial

import pytest

import rlkit
from rlkit.common.dialogue import Situation
from rlkit.common.errors import ConfigError, SpaceError
from rlkit.language import LocalBackbone, ReAct, TreeOfThoughts
from rlkit.language.prompting.react import first_turn, thought_in
from rlkit.xploit.backbone import Backbone
from tests.language.quizzes import COLORS, Recall
from tests.language.support import MODEL


class Scripted(Backbone):
    """No real model can be made to walk a known tree."""

    def __init__(self, answer):
        super().__init__()
        self.answer = answer

    def complete(self, chats, **_):
        return [self.answer(chat[-1].content) for chat in chats]


@pytest.mark.parametrize(
    ("reply", "thought"),
    [("Thought: go\non\nAction: red", "go\non"), ("so\n**Action:** red", "so"), ("Action: x", "")],
)
def test_a_thought_ends_where_the_action_starts(reply, thought):
    assert thought_in(reply) == thought


def test_react_takes_the_action_that_follows_best_on_its_thought_and_keeps_both():
    model, env = LocalBackbone(MODEL), Recall(wait=1)
    agent = ReAct(Recall, backbone=model, distribution={"max_tokens": 6})
    reply = agent.act(env.reset(options={"task": 1})[0])
    start, action = re.fullmatch(r"(Thought: .+\nAction:) (\w+)", reply, re.S).groups()
    chat = agent.policy.chat(Situation("Name it.", (), "It is blue."), rules=agent.policy.rules)
    context = [*model.encode(chat).ids, *model.tokens(start)]
    endings = [[*model.tokens(f" {color}"), model.end_token] for color in COLORS]
    assert action == COLORS[model.score([context], [endings])[0].argmax()]
    assert env.step(reply)[0]["history"].endswith(reply)


def test_the_search_keeps_the_best_paths_and_acts_on_the_best_of_them():
    thoughts = iter(["a", "b", "c", "d", "e", "f", "g", "h", "i"])
    verdicts = {"a": "impossible", "b": "Sure.", "c": "likely", "h": "sure", "e": "likely"}
    judged = []

    def answer(request):
        path = request.partition("Reasoning so far:\n")[2].splitlines()[:-1]
        if "Say one word" in request:
            judged.append("".join(path))
            return verdicts.get(path[-1], "I am not sure.")
        return next(thoughts) if "next step" in request else f"Action: {''.join(path)}"

    agent = TreeOfThoughts(Recall, backbone=Scripted(answer))
    assert agent.act(Recall().reset(seed=0)[0]) == "Thought: c h\nAction: ch"
    assert judged == ["a", "b", "c", "bd", "be", "bf", "cg", "ch", "ci"]


@pytest.mark.parametrize("listed", [True, False])
def test_a_saved_search_plays_the_same_episodes(listed, tiny, tmp_path):
    env, search = partial(Recall, listed=listed), {"branches": 2, "thought_tokens": 2}
    agent = TreeOfThoughts(env, backbone=tiny(), policy=search, distribution={"max_tokens": 2})
    obs = env().reset(seed=0)[0]
    assert rlkit.load(agent.save(tmp_path), env).act(obs) == agent.act(obs)
    assert agent.eval(2).invalid_actions == 0


def test_what_would_not_take_effect_is_refused(tiny):
    with pytest.raises(ConfigError, match="learns nothing"):
        ReAct(Recall, backbone=tiny()).train(10)
    with pytest.raises(ConfigError, match="lr would be ignored"):
        ReAct(Recall, backbone=tiny(), lr=0.1)
    with pytest.raises(ConfigError, match="no use for a planner"):
        ReAct(Recall, backbone=tiny(), planner="latent")
    with pytest.raises(SpaceError, match="plays text tasks"):
        ReAct("CartPole-v1")


@pytest.mark.parametrize(
    "said",
    [
        "Thought: " + "hm " * 100 + "\nAction: red",
        "<think>" + "hm " * 100 + "</think>red",
        "Thought: a\nAction: red\nThought: b\nAction: blue",
        "red\n" + "hm " * 100,
    ],
    ids=["long thought", "long thinking", "runs on", "rambles"],
)
def test_the_first_action_of_a_long_reply_is_the_one_played(said):
    env = Recall()
    reply = ReAct(Recall, backbone=Scripted(lambda _: said)).act(env.reset(options={"task": 0})[0])
    assert env.step(reply)[1] == 1


@pytest.mark.parametrize(
    "turn",
    ["Thought: a. Action: red", "<think>\nAction: blue\nThought: no\n</think>\nAction: red"],
)
def test_the_first_turn_ends_after_the_action_that_a_task_would_take(turn):
    assert first_turn(f"{turn}\nThought: b. Action: blue") == turn
