"""Values as people type them: `3e-4`, `100_000`, `True`, `none`, `64,64`, `{g=9.8}`."""

import re
from collections.abc import Iterator
from typing import Any

from rlkit.common.errors import ConfigError

MAX_DEPTH = 8
MAX_DIGITS = 100
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[+-]?{_DIGITS}")
_REAL = re.compile(
    rf"[+-]?(({_DIGITS}\.?({_DIGITS})?|\.{_DIGITS})(e[+-]?[0-9]+)?|inf|nan)", re.IGNORECASE
)
_LEADING_ZERO = re.compile(r"[+-]?0[0-9_]")  # "1,024" must not pass for 1 and 24
_QUOTED = r"\"[^\"]*\"|'[^']*'"
_PAIR = re.compile(rf"\s*({_QUOTED}|[\w-]+)\s*[=:](.*)", re.DOTALL)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


def parse_value(text: str, depth: int = 0) -> Any:
    """What `text` spells. What spells nothing else, such as a name or a schedule, stays text."""
    text = text.strip()
    if depth > MAX_DEPTH:
        raise ConfigError(f"The value nests over {MAX_DEPTH} deep. Flatten it.")
    if len(_split(text)) > 1:
        return [parse_value(item, depth + 1) for item in _items(text)]
    if re.fullmatch(_QUOTED, text):
        return text[1:-1]
    if text[:1] + text[-1:] in ("()", "[]"):
        return [parse_value(item, depth + 1) for item in _items(text[1:-1])]
    if text[:1] + text[-1:] == "{}":
        return _table(text[1:-1], depth + 1)
    if len(text) <= MAX_DIGITS and not _LEADING_ZERO.match(text):
        if _INTEGER.fullmatch(text):
            return int(text)
        if _REAL.fullmatch(text):
            return float(text)
    return _WORDS.get(text.lower(), text)


def _table(text: str, depth: int) -> dict[str, Any]:
    table = {}
    for item in _items(text):
        if not (match := _PAIR.fullmatch(item)):
            raise ConfigError(
                f"{item.strip()!r:.80} has no key. Write a table as {{key=value, ...}}."
            )
        if (key := match[1].strip("\"'")) in table:
            raise ConfigError(f"The table has {key!r:.80} twice. Keep one of them.")
        table[key] = parse_value(match[2], depth)
    return table


def _items(text: str) -> Iterator[str]:
    *items, last = _split(text)
    for item in items:
        if not item.strip():
            raise ConfigError(f"{text!r:.80} has a comma with no value before it. Remove it.")
        yield item
    if last.strip():
        yield last


def _split(text: str) -> list[str]:
    """Splits at the commas that are outside brackets and quotes."""
    pieces, start = [], 0
    awaited: list[str] = []
    for token in re.finditer(rf"{_QUOTED}|[][(){{}},]", text):
        mark = token[0]
        if mark in _CLOSERS:
            awaited.append(_CLOSERS[mark])
        elif mark in _CLOSERS.values() and (not awaited or awaited.pop() != mark):
            raise ConfigError(f"{text!r:.80} has a {mark!r} that closes nothing. Remove it.")
        elif mark == "," and not awaited:
            pieces.append(text[start : token.start()])
            start = token.end()
    if awaited:
        raise ConfigError(f"{text!r:.80} lacks a closing {awaited[-1]!r}. Add it.")
    return [*pieces, text[start:]]
