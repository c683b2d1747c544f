"""The fenced blocks of the README and the manual.

A comment on the line above a Python block says why it cannot always run:

    <!-- not run: needs a server -->
    <!-- needs the webshop data -->
    <!-- needs the atari extra -->     (its page then runs in make test-extras)
"""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
MARK = re.compile(r"<!-- (not run: .+|needs the \w+ (extra|data)( and the \w+ (extra|data))?) -->")


class Block(NamedTuple):
    page: Path
    line: int
    info: str
    text: str
    mark: str

    @property
    def language(self):
        return self.info.partition(" ")[0]

    @property
    def runs(self):
        """A block with a title is a file of the tutorial, which .ci/plugin-smoke follows."""
        return self.info == "python" and "not run" not in self.mark

    def source(self):
        """Padded, so that a traceback names the page's own line."""
        return "\n" * self.line + self.text

    def commands(self):
        """The arguments of each `rlkit` command."""
        if self.language not in ("", "sh", "bash"):
            return []
        joined = re.sub(r"\\\n|\n +(?=\[)", " ", self.text)
        lines = re.findall(r"^(?: *|.* -m )rlkit (.*)", joined, re.MULTILINE)
        return [shlex.split(line, comments=True) for line in lines]


def blocks(page):
    text = page.read_text("utf-8")
    lines = ["", *text.splitlines()]
    found = []
    for token in MarkdownIt().parse(text):
        if token.type == "fence":
            above = lines[token.map[0]]
            mark = above if above.startswith("<!--") else ""
            assert not mark or MARK.fullmatch(mark), f"{page.name} has an unknown mark: {mark}"
            found.append(Block(page, token.map[0] + 1, token.info, token.content, mark))
    return found


def needs(page, kind):
    marks = " ".join(block.mark for block in blocks(page))
    return re.findall(rf"the (\w+) {kind}", marks)
