"""Has a model answer from passages, as many of them as its context holds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rlkit.common.dialogue import Message
from rlkit.common.errors import BackboneError
from rlkit.copilot.passages import Passage
from rlkit.copilot.plain import plain
from rlkit.language.local import LocalBackbone
from rlkit.xploit.backbone import Backbone

MAX_TOKENS = 400
_SHORTEST = 150  # characters, below which a passage is not cut
_RULES = (
    "You answer questions about rlkit, a reinforcement learning library. Use only the numbered "
    "passages, and cite them like [1]. If they do not hold the answer, say so. Be brief. Give "
    "settings as an `rlkit train` command with --set, and without --out."
)
_STOP = ("\nQuestion:",)  # a small model goes on to ask itself more
_THINKING = re.compile(r".*</think>|\A\s*<think>.*", re.DOTALL)


@dataclass(frozen=True)
class Reply:
    text: str
    sources: tuple[Passage, ...]  # exactly what the model read
    cut_off: bool


def reply_from(
    backbone: Backbone, question: str, passages: Sequence[Passage], then: Sequence[Message] = ()
) -> Reply:
    """`then` are further turns. A backbone cuts a chat that is too long without regard to its
    passages, so a reply to such a chat is dropped, and asked for again with fewer.
    """
    local = backbone if isinstance(backbone, LocalBackbone) else None
    length = max(min(MAX_TOKENS, local.max_context // 4), 1) if local else MAX_TOKENS
    for given in _fewer(tuple(passages), gently=local is not None):
        chat = [Message("system", _RULES), Message("user", _prompt(question, given)), *then]
        if local and len(local.template.encode(chat).ids) + length > local.max_context:
            continue
        before = replace(backbone.usage)
        (text,) = backbone.complete([chat], max_tokens=length, stop=_STOP)
        if not (used := backbone.usage - before).truncations:
            most = length + backbone.config.get("reasoning_tokens", 0)
            text = _THINKING.sub("", plain(text), count=1).strip()
            return Reply(text, given, used.output_tokens >= most)
    raise BackboneError(
        "The model's context does not hold the question and a part of one passage. Ask in fewer "
        "words, or give the model a longer context."
    )


def _prompt(question: str, passages: Sequence[Passage]) -> str:
    numbered = (f"[{n}] {passage}\n{passage.text}" for n, passage in enumerate(passages, 1))
    return "\n\n".join([*numbered, f"Question: {question}\nAnswer in a few sentences."])


def _fewer(passages: tuple[Passage, ...], *, gently: bool) -> Iterator[tuple[Passage, ...]]:
    """Without the worst, and then with less of the best. Where a try costs, each has half."""
    count = len(passages)
    while count:
        yield passages[:count]
        count = count - 1 if gently else count // 2
    text = passages[0].text
    while len(text := text[: len(text) // 2]) >= _SHORTEST:
        yield (replace(passages[0], text=text),)
