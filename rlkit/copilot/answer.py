"""What a question gets, as data and as text."""

import textwrap
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from rlkit.copilot.passages import Passage
from rlkit.copilot.review import Proposal

FORMAT_VERSION = 1
_NOTHING = "Nothing in the manual or the registry fits that. Try other words, in English."
_CAVEAT = "A model wrote this. No code was run, and only what is listed as built was checked."


@dataclass(frozen=True)
class Answer:
    """`text` is None unless a model was asked. It read `sources`, and cites the first as [1]."""

    question: str
    sources: tuple[Passage, ...]
    text: str | None = None
    proposals: tuple[Proposal, ...] = ()
    notes: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    def __str__(self) -> str:
        return "\n\n".join(filter(None, self._paragraphs())) or _NOTHING

    def _paragraphs(self) -> Iterator[str]:
        """Only rlkit's own lines start at the margin, so a model cannot pass as the checker."""
        numbered = list(enumerate(self.sources, 1))
        if self.text is None:
            yield from (f"[{n}] {source}\n{_indented(source.text)}" for n, source in numbered)
            return
        yield _indented(self.text)
        yield "\n".join(map(_verdict, self.proposals))
        yield "\n".join(" ".join(line.split()) for line in (*self.notes, _CAVEAT))
        yield "\n".join(["It was given:", *(f"[{n}] {source}" for n, source in numbered)])


def _verdict(proposal: Proposal) -> str:
    reason = " ".join(proposal.reason.split())
    if proposal.status == "built":
        return f"Built, not trained: {proposal.command}" + (f"\nWarning: {reason}" * bool(reason))
    how = "it does not build" if proposal.status == "failed" else "it was not checked"
    return f"Withheld, as {how}: {reason}"


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")
