"""From a question to passages, and with a model to an answer."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rlkit.common.dialogue import Message
from rlkit.common.errors import BackboneError, ConfigError, RlkitWarning
from rlkit.common.options import check_value
from rlkit.copilot.answer import Answer
from rlkit.copilot.library import read_library
from rlkit.copilot.passages import Passage
from rlkit.copilot.plain import plain
from rlkit.copilot.review import Proposal, review
from rlkit.copilot.search import Index
from rlkit.plugin.specs import make_module

if TYPE_CHECKING:
    from rlkit.copilot.prompting import Reply
    from rlkit.xploit.backbone import Backbone

LONGEST_QUESTION = 2000
_CITATION = re.compile(r"(?<![\w=\]])\[(\d{1,2})\]")
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)


def ask(question: str, backbone: "Backbone | str | Mapping[str, Any] | None" = None) -> Answer:
    """Searches the manual and the registry. With a backbone, its model answers from what is found.

    `backbone` is a module, its name, or a dict of a name and options. It is not asked if no
    passage fits.
    """
    question = _checked(question)
    with _opened(backbone) as model:
        with closing(Index(read_library())) as index:
            passages = tuple(index.search(question))
        if model is None or not passages:
            return Answer(question, passages)
        return _answer(model, question, passages)


def _checked(question: str) -> str:
    question = check_value("The question", question, str)
    if len(question) > LONGEST_QUESTION:  # a pasted traceback has its point at the end
        half = LONGEST_QUESTION // 2
        message = f"Only the first and the last {half:,} characters of the question are read."
        warnings.warn(message, RlkitWarning, stacklevel=3)
        question = f"{question[:half]}\n{question[-half:]}"
    if not (question := plain(question).strip()):
        raise ConfigError('The question is empty. Ask one, such as "what does a planner do?".')
    return question


@contextmanager
def _opened(given: Any) -> Iterator["Backbone | None"]:
    """Closes only a backbone that is made here."""
    if given is None:
        yield None
    elif isinstance(given, str | Mapping):
        made: Any = make_module("backbone", given)
        with closing(made):
            yield made
    elif getattr(given, "kind", None) == "backbone" and not isinstance(given, type):
        yield given
    else:
        raise ConfigError(
            f"{given!r:.80} is not a backbone. Give one such as LocalBackbone(), or a dict such as "
            "{'name': 'local', 'model': ...}."
        )


@dataclass(frozen=True)
class _Attempt:
    reply: "Reply"
    shown: str
    proposals: list[Proposal]

    @property
    def faults(self) -> list[str]:
        return [proposal.reason for proposal in self.proposals if proposal.status != "built"]

    @property
    def merit(self) -> tuple[int, int]:
        built = len(self.proposals) - len(self.faults)
        return built, -len(self.faults) if built else 0


def _answer(backbone: "Backbone", question: str, passages: tuple[Passage, ...]) -> Answer:
    from rlkit.copilot.prompting import reply_from  # it imports torch

    def attempt(*then: Message) -> _Attempt:
        reply = reply_from(backbone, question, passages, then)
        return _Attempt(reply, *review(reply.text, question))

    best, notes = attempt(), []
    if best.faults:
        faults = "\n".join(best.faults)
        request = f"That cannot be built:\n{faults}\nWrite the whole answer again, corrected."
        try:
            second = attempt(Message("assistant", best.reply.text), Message("user", request))
        except BackboneError as error:
            notes.append(f"The model could not be asked for a repair. {plain(str(error))}")
        else:
            if second.merit > best.merit:
                notes.append(f"This is the model's second answer. In its first: {best.faults[0]}")
                best = second
            else:
                notes.append("The model was given the reason, and did no better.")
    notes += _remarks(best)
    return Answer(question, best.reply.sources, best.shown, tuple(best.proposals), tuple(notes))


def _remarks(attempt: _Attempt) -> Iterator[str]:
    cited = {int(number) for number in _CITATION.findall(_CODE.sub("", attempt.shown))}
    for number in sorted(cited - set(range(1, len(attempt.reply.sources) + 1))):
        yield f"The model cites [{number}], but was given no such passage."
    if attempt.reply.cut_off:
        yield "The answer stops at its limit of tokens."
    if not attempt.shown:
        yield "The model wrote no answer."
