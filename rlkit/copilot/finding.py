"""Finds the configs and the code in a model's reply."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from rlkit.plugin import registry

# Models indent, quote and leave open their fences, which a Markdown parser would take for prose.
_FENCE = re.compile(
    r"(?P<mark>`{3,}|~{3,})[ \t]*(?P<language>[\w+-]*)(?:[ \t]+\w+=\"[^\"\n]*\")?[ \t]*\n"
    r"(?P<body>.*?)(?:(?P=mark)[`~]*|\Z)",
    re.DOTALL,
)
_WORD = r"""(?:"[^"\n]*"|'[^'\n]*'|\([^()\n`]*\)|[^\s;&|`#\\])+"""
_GAP = r"(?:[ \t]|\\[ \t]*\n)+"
_START = rf"(?<![\w-])rlkit{_GAP}train"
_COMMAND = re.compile(rf"{_START}(?:{_GAP}{_WORD})+")
_IN_A_SENTENCE = re.compile(
    rf"{_START}(?:{_GAP}(?!--){_WORD}){{0,2}}"
    rf"(?:{_GAP}(?:--no-recipe|--[\w-]+={_WORD}|--[\w-]+{_GAP}{_WORD}))*(?<![.,:])"
)
_SETTING = r"""[ \t]*(?:[\w.-]+[ \t]*=.*|\[[a-zA-Z][\w.-]*\][ \t]*(?:\#.*)?)"""
_SETTINGS = re.compile(rf"^{_SETTING}$(?:\n+{_SETTING}$)*", re.MULTILINE)
_PYTHON = re.compile(
    r"^[ \t]*(?:>>> |import \w|from [\w.]+ import |def \w+\(|class \w+[(:]"
    r"|(?:[\w.]+ *= *)?(?!linear|cosine|exponential)[A-Za-z_][\w.]*\().*(?:\n[ \t]+\S.*)*",
    re.MULTILINE,
)
ENV_ID = re.compile(r"(?<![\w/:-])(?:[\w.]+:)?(?:\w+/)?[A-Za-z][\w-]*-v\d+\b")
_PACKAGING = re.compile(r"^\s*\[(?:project|build-system|tool)\b", re.MULTILINE)


@dataclass(frozen=True)
class Snippet:
    """`start` and `end` are its place in the reply, with any fence. A command may be in code."""

    kind: Literal["command", "toml", "python", "code"]
    text: str
    start: int
    end: int


def find_snippets(reply: str) -> list[Snippet]:
    """In the order in which they start."""
    found: list[Snippet] = []
    done = 0
    for fence in _FENCE.finditer(reply):
        found += _in_prose(reply, done, fence.start())
        kind = _kind(fence["language"].lower(), fence["body"])
        commands = list(_commands(reply, *fence.span("body"), code=True))
        rest = _COMMAND.sub("", fence["body"]) if commands else fence["body"]
        if kind == "code" and commands:  # settings beside a command, in one block
            commands += _settings(reply, *fence.span("body"))
        if re.search(r"^[ \t$]*[^\s#$]", rest, re.MULTILINE):
            found.append(Snippet(kind, fence["body"], *fence.span()))
        found, done = found + commands, fence.end()
    found += _in_prose(reply, done, len(reply))
    return sorted(found, key=lambda snippet: snippet.start)


def _kind(language: str, body: str) -> Literal["toml", "python", "code"]:
    if language.startswith(("py", "ipython")) or (language != "toml" and _PYTHON.search(body)):
        return "python"
    if _PACKAGING.search(body):
        return "code"
    if language == "toml" or _is_toml(body):
        return "toml"
    is_settings = _SETTINGS.search(body) and not _COMMAND.search(body)
    return "toml" if is_settings and language in ("", "ini", "text", "config") else "code"


def _is_toml(text: str) -> bool:
    try:
        return bool(tomllib.loads(text))
    except (ValueError, RecursionError):
        return False


def _in_prose(reply: str, start: int, end: int) -> Iterator[Snippet]:
    yield from _commands(reply, start, end, code=False)
    if lines := list(_PYTHON.finditer(reply, start, end)):
        first, last = lines[0].start(), lines[-1].end()
        yield Snippet("python", reply[first:last], first, last)
        yield from (*_settings(reply, start, first), *_settings(reply, last, end))
    else:
        yield from _settings(reply, start, end)


def _settings(reply: str, start: int, end: int) -> Iterator[Snippet]:
    for lines in _SETTINGS.finditer(reply, start, end):
        if "=" in lines[0] and not _COMMAND.search(lines[0]):
            yield Snippet("toml", lines[0], *lines.span())


def _commands(reply: str, start: int, end: int, *, code: bool) -> Iterator[Snippet]:
    """Not `rlkit train AGENT ENV`, or a sentence that only speaks of the command."""
    while match := _COMMAND.search(reply, start, end):
        before = reply[reply.rfind("\n", 0, match.start()) + 1 : match.start()]
        name, env, *_ = *re.split(_GAP, match[0])[2:], ""
        if not (code or before.endswith("`")):
            alone = not re.search("[a-zA-Z]", before) and not match[0].endswith(".")
            is_named = registry.matches("agent", name) or ENV_ID.match(env)
            if not (alone or is_named or " --" in match[0]):
                start = match.start() + 1
                continue
            sentence = _IN_A_SENTENCE.match(reply, match.start(), end)
            if sentence and not alone and " --" not in reply[sentence.end() : match.end()]:
                match = sentence
        if match[0].split()[2:] != ["AGENT", "ENV"]:
            yield Snippet("command", re.sub(r"[ \t]*\\[ \t]*\n\s*", " ", match[0]), *match.span())
        start = match.end()
