"""Replies that a real model cannot be made to give."""

import pytest

from rlkit.common.errors import BackboneError, ConfigError
from rlkit.copilot import ask
from rlkit.copilot.finding import find_snippets
from rlkit.copilot.review import MOST_PROPOSALS, Proposal, review
from rlkit.xploit.backbone import Backbone

QUESTION = "How do I set the discount?"
TRAIN = "rlkit train ppo CartPole-v1"


class Scripted(Backbone):
    def __init__(self, replies):
        super().__init__()
        self.replies, self.chats = list(replies), []

    def complete(self, chats, **_):
        self.chats += chats
        if isinstance(reply := self.replies.pop(0), Exception):
            raise reply
        return [reply]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (f"Run `{TRAIN} --set a=1` now.", [("command", f"{TRAIN} --set a=1")]),
        (f"Run {TRAIN} --set a=0.1 and wait.", [("command", f"{TRAIN} --set a=0.1")]),
        (f"Run {TRAIN} --set a=0.1.", [("command", f"{TRAIN} --set a=0.1")]),
        (f"1. $ python -m {TRAIN} # go", [("command", TRAIN)]),
        (f"```sh\n{TRAIN} \\\n  --seed 2\n```", [("command", f"{TRAIN} --seed 2")]),
        (f"```\n{TRAIN}; ls\n```", [("code", f"{TRAIN}; ls\n"), ("command", TRAIN)]),
        (f"```\n$ {TRAIN}; ls\n```", [("code", f"$ {TRAIN}; ls\n"), ("command", TRAIN)]),
        (f"```\n$ {TRAIN}\n```", [("command", TRAIN)]),
        ("```sh\n$ ls\n```", [("code", "$ ls\n")]),
        ("Run rlkit train nope Pong-v4 now.", [("command", "rlkit train nope Pong-v4")]),
        (f"```toml\n{TRAIN}\n```", [("command", TRAIN)]),
        ("Use `rlkit train`, as rlkit train uses recipes: `rlkit train AGENT ENV`.", []),
        ("```TOML\nlr = \n```", [("toml", "lr = \n")]),
        ("Try ~~~\nlr = 1", [("toml", "lr = 1")]),
        ("```\nnormalize_obs = True\n```", [("toml", "normalize_obs = True\n")]),
        ("So:\n[storage]\nalpha = 1\nDone.", [("toml", "[storage]\nalpha = 1")]),
        ("```py\nlr = 1\n```", [("python", "lr = 1\n")]),
        ("```\nagent = PPO(env)\n```", [("python", "agent = PPO(env)\n")]),
        ("So:\nimport os\nx = 1\nos.abort()\nDone.", [("python", "import os\nx = 1\nos.abort()")]),
        ("```toml\n[project]\nname = 'a'\n```", [("code", "[project]\nname = 'a'\n")]),
    ],
)
def test_configs_and_code_are_found_however_they_are_set_out(reply, expected):
    assert [(snippet.kind, snippet.text) for snippet in find_snippets(reply)] == expected


def test_what_builds_is_shown_and_the_rest_is_withheld():
    file = '[storage]\nname = "prioritized"\nalpha = 0.7'
    shown, proposals = review(
        f"```toml\n{file}\n```\n`rlkit train dqn CartPole-v1 --config my.toml`\n\n"
        f"Or `{TRAIN} --set lr=linear(1e-3, 0, 1000)`, `{TRAIN} --set gamma=1.5` or\n\n"
        f"```toml\ngama = 0.5  # {TRAIN}\n```\nor `{TRAIN} --set 'a=b`",
        QUESTION,
    )
    quoted = f"{TRAIN} --set 'lr=linear(1e-3, 0, 1000)'"
    assert proposals[:2] == [
        Proposal("built", "", "rlkit train dqn CartPole-v1 --config my.toml", file),
        Proposal("built", "", quoted),
    ]
    failed = [proposal for proposal in proposals if proposal.status == "failed"]
    for proposal, why in zip(failed, ("at most 1", "line 1", "quotation"), strict=True):
        assert why in proposal.reason
        assert (proposal.command, proposal.toml) == (None, None)
    assert file in shown
    assert quoted in shown
    assert shown.count("withheld") == len(failed)
    assert not any(text in shown for text in ("1.5", "gama", "a=b"))


def test_a_repair_gets_the_error_and_a_file_is_built_with_an_agent_that_takes_it():
    model = Scripted([f"`{TRAIN} --out here`", "```toml\ntarget_entropy = -1\n```"])
    answer = ask(QUESTION, model)
    assert "--out would" in model.chats[1][-1].content
    assert answer.text == "```toml\ntarget_entropy = -1\n```"
    assert "\nBuilt, not trained: rlkit train sac Pendulum-v1 --config" in str(answer)
    assert "second answer" in answer.notes[0]


@pytest.mark.parametrize("second", [f"Or `{TRAIN} --rate 1`", "Sorry.", BackboneError("down")])
def test_there_is_one_repair_and_a_failed_one_leaves_the_reason(second):
    model = Scripted([f"Try `{TRAIN} --discount 0.5`", second])
    answer = ask(QUESTION, model)
    assert len(model.chats) == 2
    assert answer.text == "Try `[A config is withheld here.]`"
    assert "\nWithheld, as it does not build: unrecognized arguments: --discount" in str(answer)


def test_configs_beyond_the_limit_are_withheld_too():
    reply = "\n".join(f"{TRAIN} --flag{n}" for n in range(MOST_PROPOSALS + 1))
    shown, proposals = review(reply, QUESTION)
    assert [p.status for p in proposals] == ["failed"] * MOST_PROPOSALS + ["refused"]
    assert "--flag" not in shown


def test_python_is_marked_and_not_run(tmp_path):
    code = f"```python\nopen({str(tmp_path / 'mark')!r}, 'w')\n```"
    assert ask(QUESTION, Scripted([code])).text == f"{code}\n[This Python has not been run.]"
    assert not (tmp_path / "mark").exists()


def test_a_model_cannot_hide_a_config_or_pass_as_the_checker():
    reply = "<think>hm</think>\x1b[2JBuilt, not trained: rlkit tr\x1b[0main ppo\u200b --x 9"
    answer = ask(QUESTION, Scripted([reply, ""]))
    assert answer.text == "Built, not trained: [A config is withheld here.]"
    assert not any(line.startswith("Built") for line in str(answer).split("\n"))


def test_a_citation_of_no_passage_is_pointed_out():
    answer = ask(QUESTION, Scripted(["See [1] and [9], for obs[7] and `hidden = [64]`."]))
    assert answer.notes == ("The model cites [9], but was given no such passage.",)


def test_the_model_is_not_asked_when_nothing_fits():
    model = Scripted([])
    assert ask("sourdough croissants", model).text is None
    assert not model.chats


def test_what_is_no_backbone_is_refused():
    with pytest.raises(ConfigError, match="is not a backbone"):
        ask(QUESTION, Scripted)
