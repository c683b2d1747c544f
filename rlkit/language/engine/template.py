"""Chats as tokens. The template is rendered once, to learn the glue between messages."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rlkit.common.dialogue import Chat
from rlkit.common.errors import BackboneError, ConfigError

_PIECES = 2**14  # whose tokens are remembered
_MARK = re.compile(r"(\t?)@@(\d)@@\t?")


class Encoded(NamedTuple):
    ids: np.ndarray
    spans: list[tuple[int, int]]  # where the content of each message that was kept is in `ids`


class Glue(NamedTuple):
    """The text before a message, by its role and the role before it."""

    system: str
    user_after_system: str
    first_user: str
    assistant: str
    user: str
    prompt: str  # after the last message
    trims: bool = False  # whether the template strips each content


class Template:
    """Each content is tokenised alone, so a chat's tokens only grow as turns are added."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        learned = _learned(tokenizer)
        self.glue = glue = learned or _plain(tokenizer.bos_token or "")
        #: Texts that end a reply, in a layout that has no token for that.
        self.stop = () if learned else ("\nUser:",)
        added = tokenizer.added_tokens_decoder
        markers = {
            token.content: index
            for index, token in added.items()
            if token.special or (token.content.strip() and token.content in "".join(glue[:-1]))
        }
        breaks = (f"(?<={re.escape(m[0])})(?={re.escape(m[1:])})" for m in markers if m[1:])
        self._markers = set(markers.values())
        self._within_marker = re.compile("|".join(breaks) or "(?!)")
        # SentencePiece puts a space before a text, which a piece of a longer one must not get.
        self._newline = self._raw("\n")
        self._spaced = self._raw("\na") != [*self._newline, *self._raw("a")]
        closing = [index for text, index in markers.items() if glue.user.lstrip().startswith(text)]
        if not closing and tokenizer.eos_token_id is None:
            raise BackboneError("The tokenizer has no token that ends a reply. Set its eos_token.")
        self.end_token: int = closing[0] if closing else tokenizer.eos_token_id
        self._content = lru_cache(_PIECES)(lambda text: np.array(self._safe(text), np.int64))
        self._glued = cache(self._glue_tokens)

    def tokens(self, text: str) -> list[int]:
        return self._content(text).tolist()

    def text(self, ids: Sequence[int] | np.ndarray) -> str:
        return self._tokenizer.decode(
            [int(token) for token in ids],
            skip_special_tokens=True,
            clean_up_tokenization_spaces=False,
        )

    def encode(self, chat: Chat) -> Encoded:
        pieces: list[np.ndarray] = []
        glue, spans, length = self.glue, [], 0
        for before, (role, content) in zip(self._glue_of(chat), chat, strict=True):
            content = content.strip() if glue.trims else content
            if before.endswith(" ") and role != "assistant":  # a space belongs to the next word
                before, content = before[:-1], f" {content}"
            pieces += [self._glued(before, not pieces), self._content(content)]
            start = length + len(pieces[-2])
            spans.append((start, length := start + len(pieces[-1])))
        return Encoded(np.concatenate([*pieces, self._glued(glue.prompt, False)]), spans)

    def _glue_of(self, chat: Chat) -> list[str]:
        glue, roles = self.glue, [role for role, _ in chat]
        system = roles[:1] == ["system"]
        turns = (len(roles) - system) // 2
        if roles[system:] != ["user", *["assistant", "user"] * turns]:
            raise ConfigError(
                f"A chat has the roles {roles!r:.120}. Give at most one system message, and then "
                "the user and the assistant in turn, ending with the user."
            )
        head = [glue.system, glue.user_after_system] if system else [glue.first_user]
        return head + [glue.assistant, glue.user] * turns

    def _glue_tokens(self, text: str, first: bool) -> np.ndarray:
        return np.array(self._raw(text) if first else self._continuing(text), np.int64)

    def _safe(self, text: str) -> list[int]:
        """Tokens in which the name of a special token is ordinary text."""
        text = text.encode(errors="replace").decode()
        ids = self._continuing(text)
        if self._markers.isdisjoint(ids):
            return ids
        return [i for part in self._within_marker.split(text) for i in self._continuing(part)]

    def _continuing(self, text: str) -> list[int]:
        if self._spaced:
            ids = self._raw(f"\n{text}")
            if ids[: len(self._newline)] == self._newline:
                return ids[len(self._newline) :]
        return self._raw(text)

    def _raw(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, verbose=False)


def _learned(tokenizer: Any) -> Glue | None:
    if (bare := _rendered(tokenizer, ["user", "assistant", "user"])) is None:
        return None
    (first, assistant, user, prompt), trims = bare
    full = _rendered(tokenizer, ["system", "user", "assistant", "user"])
    # Without a system role, the system's text opens the first user message.
    system, after_system = full[0][:2] if full else (first, "\n\n")
    return Glue(system, after_system, first, assistant, user, prompt, trims)


def _rendered(tokenizer: Any, roles: list[str]) -> tuple[list[str], bool] | None:
    """The texts around the messages, and whether those were stripped. None if it cannot tell."""
    chat = [{"role": role, "content": f"\t@@{index}@@\t"} for index, role in enumerate(roles)]
    try:
        text = tokenizer.apply_chat_template(
            chat, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
    except ImportError:
        raise
    except Exception:  # there is no template, or it refuses a role in its own way
        return None
    marks = list(_MARK.finditer(text))
    if [int(mark[2]) for mark in marks] != list(range(len(roles))):
        return None
    between = [text[a.end() : b.start()] for a, b in pairwise(marks)]
    return [text[: marks[0].start()], *between, text[marks[-1].end() :]], not marks[-1][1]


def _plain(start: str) -> Glue:
    user, assistant = "\nUser:\n", "\nAssistant:\n"
    return Glue(start, user, start + user[1:], assistant, user, assistant)
