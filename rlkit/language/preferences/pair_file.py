"""Reads preferences from JSON Lines: {"chosen": ..., "rejected": ...}, and perhaps a "prompt"."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

from rlkit.common.dialogue import Message, Situation
from rlkit.common.errors import DataError
from rlkit.language.preferences.features import Turn

_SIDES = ("chosen", "rejected")


def read_text(path: str | PathLike[str]) -> str:
    try:
        return Path(path).read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        raise DataError(
            f"The preferences in {path} cannot be read: {error}. Give a JSON Lines file in UTF-8."
        ) from None


def parse_pairs(text: str, path: str | PathLike[str]) -> list[tuple[list[Turn], list[Turn]]]:
    """The turns of each chosen dialogue, and of its rejected one. `path` is for messages."""
    pairs = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            pairs += [_pair(json.loads(line))] if line.strip() else []
        except (json.JSONDecodeError, RecursionError) as error:
            raise DataError(
                f"{path}, line {number}: it is not JSON ({getattr(error, 'msg', error)}). Write "
                "each pair as one object on one line."
            ) from None
        except ValueError as error:
            raise DataError(f"{path}, line {number}: {error}") from None
    if not pairs:
        raise DataError(f"{path} has no preferences. Write one pair on each line.")
    return pairs


def _pair(row: Any) -> tuple[list[Turn], list[Turn]]:
    if not isinstance(row, dict) or not all(side in row for side in _SIDES):
        raise ValueError(f'{row!r:.80} is not a pair. Give an object with "chosen" and "rejected".')
    chosen, rejected = (_turns(side, _dialogue(side, row)) for side in _SIDES)
    if chosen == rejected:
        raise ValueError("chosen and rejected are the same, which teaches nothing. Remove it.")
    return chosen, rejected


def _dialogue(side: str, row: dict[str, Any]) -> list[Message]:
    """The prompt goes before a side that opens with a reply. Any other side has it already."""
    own = _messages(side, row[side], "assistant")
    if own and own[0].role == "assistant" and row.get("prompt") is not None:
        return _messages("prompt", row["prompt"], "user") + own
    return own


def _messages(name: str, given: Any, role: Any) -> list[Message]:
    if isinstance(given, str):
        return [Message(role, given)]
    if isinstance(given, list) and all(
        isinstance(item, dict) and "role" in item and isinstance(item.get("content"), str)
        for item in given
    ):
        return [Message(item["role"], item["content"]) for item in given]
    raise ValueError(
        f'{name} is {given!r:.80}. Give a text, or a list of objects with a "role" and a text as '
        '"content".'
    )


def _turns(side: str, chat: list[Message]) -> list[Turn]:
    roles = [role for role, _ in chat]
    system = roles[:1] == ["system"]
    task, texts = chat[0].content if system else "", [text for _, text in chat[system:]]
    if len(texts) < 2 or roles[system:] != (["user", "assistant"] * len(texts))[: len(texts)]:
        raise ValueError(
            f"{side} has the roles {roles!r:.120}. Give at most one system message, and then the "
            'user and the assistant in turn. A reply on its own needs a "prompt".'
        )
    turns = tuple(zip(texts[::2], texts[1::2], strict=False))
    return [Turn(Situation(task, turns[:n], seen), reply) for n, (seen, reply) in enumerate(turns)]
