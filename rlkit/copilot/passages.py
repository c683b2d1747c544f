"""Cuts a Markdown page into passages that can be read alone."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from rlkit.copilot.plain import plain

#: Characters in a passage. Code is kept whole up to twice that.
SIZE = 1200
LINK = re.compile(r"!?\[([^][]*)\]\(([^()\s]+)\)")
_PARSER = MarkdownIt("commonmark").enable("table").disable("inline")


@dataclass(frozen=True)
class Passage:
    """`page` is a file of the manual, a plugin's README or "registry". `text` is Markdown."""

    page: str
    heading: str  # with those above it, as in "Replay > HindsightReplay > Rewards"
    text: str

    def __str__(self) -> str:
        return f"{self.page}: {self.heading}"


def split(page: str, markdown: str) -> list[Passage]:
    """One passage for each heading, or several where its text is long."""
    lines = plain(markdown).split("\n")
    sections: list[tuple[str, list[str]]] = [(page, [])]
    above: dict[str, str] = {}
    for node in SyntaxTreeNode(_PARSER.parse("\n".join(lines))).children:
        if node.type == "heading":
            above = {tag: title for tag, title in above.items() if tag < node.tag}
            above[node.tag] = _unlinked(node.children[0].content)
            sections.append((" > ".join(above.values()), []))
        elif node.type != "html_block" or not node.content.startswith("<!--"):
            sections[-1][1].extend(_pieces(node, lines))
    return [
        Passage(page, heading, text)
        for heading, pieces in sections
        for text in packed(pieces, "\n\n")
    ]


def packed(pieces: Iterable[str], joint: str, size: int = SIZE) -> Iterator[str]:
    """Neighbouring pieces, joined while they fit."""
    held = ""
    for piece in pieces:
        if held and len(held) + len(joint) + len(piece) > size:
            yield held
            held = ""
        held += (joint if held else "") + piece
    if held:
        yield held


def _pieces(node: SyntaxTreeNode, lines: list[str]) -> list[str]:
    """A block, or its parts. Each part of a table has the header, and each of code its fence."""
    own = lines[slice(*node.map or (0, 0))]
    if node.type == "fence":
        parts = packed(_cut(node.content.rstrip("\n").split("\n")), "\n", 2 * SIZE)
        return [f"{node.markup}{node.info}\n{part}\n{node.markup}" for part in parts]
    if node.type == "table" and own[2:]:
        rows = packed(_cut(map(_unlinked, own[2:])), "\n")
        return ["\n".join([_unlinked(own[0]), own[1], part]) for part in rows]
    if node.type in ("bullet_list", "ordered_list"):
        own = ["\n".join(lines[slice(*item.map or (0, 0))]).rstrip() for item in node.children]
    return [_unlinked(part) for part in packed(_cut(own), "\n")]


def _cut(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        yield from (line[start : start + SIZE] for start in range(0, len(line) or 1, SIZE))


def _unlinked(text: str) -> str:
    return LINK.sub(lambda link: link[1], text)
