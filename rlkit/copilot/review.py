"""Builds the configs in a reply, takes out those that do not build, and marks its code."""

import re
import shlex
import textwrap
from dataclasses import dataclass

from rlkit.copilot.finding import ENV_ID, Snippet, find_snippets
from rlkit.copilot.sandbox import Status, Trial, Verdict, try_building
from rlkit.plugin import registry

MOST_PROPOSALS = 6
#: For a file that is meant for no pair in particular: one of each family of agents.
_STAND_INS = {"ppo": "CartPole-v1", "dqn": "CartPole-v1", "sac": "Pendulum-v1"}
_CONFIG = re.compile(r"\s--config\b")
_MARKS = {"python": "[This Python has not been run.]", "code": "[This has not been run.]"}


@dataclass(frozen=True)
class Proposal:
    """A config that the model gave. Only one that is built has its `command`, and any `toml`.

    `reason` says why it failed or was refused, or holds the warnings of one that is built.
    """

    status: Status
    reason: str
    command: str | None = None
    toml: str | None = None


def review(reply: str, question: str) -> tuple[str, list[Proposal]]:
    """The reply as it may be shown, and each different config in it."""
    snippets = find_snippets(reply)
    ways = {s: _ways(s, snippets, question, reply) for s in snippets if s.kind not in _MARKS}
    distinct = [trials for trials in dict.fromkeys(ways.values()) if isinstance(trials, tuple)]
    wanted = list(dict.fromkeys(t for trials in distinct[:MOST_PROPOSALS] for t in trials))
    verdicts = dict(zip(wanted, try_building(wanted), strict=True))
    outcomes = {snippet: _outcome(trials, verdicts) for snippet, trials in ways.items()}
    edits, withheld_to = [], 0
    for snippet in snippets:
        if snippet.start < withheld_to:  # a command in a comment of a file that is withheld
            continue
        if (outcome := outcomes.get(snippet)) is None:
            closing = "\n```" if reply[snippet.start : snippet.end].count("```") == 1 else ""
            edits.append((snippet.end, snippet.end, f"{closing}\n{_MARKS[snippet.kind]}"))
        elif outcome.status != "built":
            edits.append((snippet.start, snippet.end, "[A config is withheld here.]"))
            withheld_to = snippet.end
        elif snippet.kind == "command":  # quoted, so that a shell passes on just what was built
            edits.append((snippet.start, snippet.end, outcome.command or ""))
    for start, end, text in sorted(edits, reverse=True):
        reply = reply[:start] + text + reply[end:]
    return reply, list(dict.fromkeys(outcomes.values()))


def _ways(
    snippet: Snippet, snippets: list[Snippet], question: str, reply: str
) -> tuple[Trial, ...] | Proposal:
    """The trials of which one must build, or else why there are none."""
    commands = [s for s in snippets if s.kind == "command"]
    if snippet.kind == "command":
        try:
            command = shlex.join(shlex.split(_quoted_brackets(snippet.text)))
        except ValueError as error:
            return Proposal("failed", f"The command cannot be read: {error}.")
        file = _file_of(snippet, snippets)
        return (Trial(command, _toml(file) if file else None),)
    if users := [c for c in commands if _file_of(c, snippets) is snippet]:
        return _ways(users[0], snippets, question, reply)
    if not commands and "rlkit benchmark" in reply:
        return Proposal("refused", "A benchmark's file cannot be checked. See the sources.")
    pairs = _pairs(" ".join(command.text for command in commands), question, reply)
    lines = (shlex.join(["rlkit", "train", *pair, "--config", "config.toml"]) for pair in pairs)
    return tuple(Trial(line, _toml(snippet)) for line in lines)


def _quoted_brackets(command: str) -> str:
    """Keeps `lr=linear(1e-3, 0, 1e5)` one word."""
    pieces = r"""("[^"]*"|'[^']*')|\([^()"']*\)|\[[^]["']*\]"""
    return re.sub(pieces, lambda found: found[1] or f"'{found[0]}'", command)


def _toml(snippet: Snippet) -> str:
    return textwrap.dedent(snippet.text).strip()


def _file_of(command: Snippet, snippets: list[Snippet]) -> Snippet | None:
    """The TOML that its --config stands for: the nearest."""
    files = [s for s in snippets if s.kind == "toml" and _CONFIG.search(command.text)]
    return min(files, key=lambda s: max(command.start - s.end, s.start - command.end), default=None)


def _pairs(*texts: str) -> list[tuple[str, str]]:
    """The agent and the env that are named first, with stand-ins for what is not named."""
    text = "\n".join(texts)
    agents = set(registry.names("agent"))
    agent = next((word for word in re.findall(r"\w+", text.lower()) if word in agents), None)
    typed = re.search(r"rlkit train \w+ ([\w/:.-]+)", texts[0])
    env = typed[1] if typed else found[0] if (found := ENV_ID.search(text)) else None
    return list(dict.fromkeys((agent or name, env or own) for name, own in _STAND_INS.items()))


def _outcome(trials: tuple[Trial, ...] | Proposal, verdicts: dict[Trial, Verdict]) -> Proposal:
    if isinstance(trials, Proposal):
        return trials
    if not all(trial in verdicts for trial in trials):
        return Proposal("refused", f"Only the first {MOST_PROPOSALS} configs are built.")
    for trial in trials:
        if verdicts[trial].status == "built":
            return Proposal(*verdicts[trial], *trial)
    return Proposal(*verdicts[trials[0]])
