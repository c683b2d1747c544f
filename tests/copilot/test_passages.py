import re

import pytest

from rlkit.common.bundled import bundled
from rlkit.copilot.passages import LINK, SIZE, split
from rlkit.copilot.plain import plain


def test_a_passage_has_the_headings_above_it_and_a_comment_in_code_is_none():
    page = "# A\n\none\n\n## B\n\n```sh\n# two\n```\n\n### C\n\n[three](x.md)\n\n## D\n\nfour\n"
    found = [(passage.heading, passage.text) for passage in split("a.md", page)]
    assert found == [
        ("A", "one"),
        ("A > B", "```sh\n# two\n```"),
        ("A > B > C", "three"),
        ("A > D", "four"),
    ]


def test_each_part_of_a_long_table_has_its_header_and_whole_rows():
    header, rows = ["| Name | Use |", "|---|---|"], [f"| n{n} | {'x' * 90} |" for n in range(40)]
    parts = [passage.text.split("\n") for passage in split("a.md", "\n".join(header + rows))]
    assert len(parts) > 1
    assert all(part[:2] == header for part in parts)
    assert [row for part in parts for row in part[2:]] == rows


def test_each_part_of_long_code_has_its_fence():
    lines = [f"value_{n} = {n}" for n in range(600)]
    page = "\n".join(["```python", *lines, "```"])
    parts = [passage.text.split("\n") for passage in split("a.md", page)]
    assert len(parts) > 1
    assert {(part[0], part[-1]) for part in parts} == {("```python", "```")}
    assert [line for part in parts for line in part[1:-1]] == lines


def test_no_word_of_the_manual_is_lost():
    for file in bundled("docs").glob("*.md"):
        markdown = file.read_text()
        passages = split(file.name, markdown)
        kept = set(re.findall(r"\w+", " ".join(f"{p.heading} {p.text}" for p in passages)))
        visible = LINK.sub(r"\1", re.sub(r"<!--.*?-->", "", markdown))
        assert set(re.findall(r"\w+", visible)) <= kept, file.name
        assert max(len(passage.text) for passage in passages) < 3 * SIZE


@pytest.mark.parametrize(
    "escape",
    [
        "\x1b[31m",
        "\x1b[2J",
        "\x9b1A",
        "\x1b]0;title\x07",
        "\x1b]8;;x\x1b\\",
        "\x1bc",
        "\b\x00\x7f",
        "\u202e",
        "\ud800",
    ],
    ids=ascii,
)
def test_escapes_and_hidden_characters_are_removed(escape):
    assert plain(f"τ\t{escape}é\r\nb") == "τ\té\nb"
