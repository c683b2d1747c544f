"""The examples of the README and the manual work."""

import ast
import json
import re
import tomllib

import pytest
import typer

from rlkit.cli import app
from tests.manual.blocks import PAGES, blocks
from tests.manual.running import pages_to_run, run_page

BLOCKS = [block for page in PAGES for block in blocks(page)]
COMMAND = typer.main.get_command(app)


def name_of(block):
    return f"{block.page.name}:{block.line}"


@pytest.mark.slow
@pytest.mark.parametrize("page", pages_to_run(with_extras=False))
def test_the_python_of_a_page_runs_in_order(page, tmp_path, monkeypatch):
    run_page(page, tmp_path, monkeypatch)


@pytest.mark.parametrize("block", [b for b in BLOCKS if b.language == "python"], ids=name_of)
def test_python_compiles_and_imports_what_rlkit_has_even_if_it_cannot_run(block):
    compile(block.source(), block.page, "exec")
    for node in ast.walk(ast.parse(block.text)):
        if re.match(r"(from|import) rlkit\b", line := ast.unparse(node)):
            exec(line.partition("\n")[0], {})


@pytest.mark.parametrize("block", [b for b in BLOCKS if b.commands()], ids=name_of)
def test_the_command_line_takes_each_command(block):
    for words in block.commands():
        command = COMMAND
        while words and words[0] in getattr(command, "commands", ()):
            command, words = command.commands[words[0]], words[1:]
        assert command is not COMMAND, words
        if any(word.startswith("[") for word in words):  # a synopsis
            known = {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}
            assert set(re.findall(r"--[\w-]+", " ".join(words))) <= known
        else:
            command.make_context("rlkit", list(words))
            if hasattr(command, "commands"):  # a word here would be an unknown subcommand
                assert all(word.startswith("-") for word in words)


@pytest.mark.parametrize("block", [b for b in BLOCKS if b.info in ("toml", "json")], ids=name_of)
def test_data_is_well_formed(block):
    read = tomllib.loads if block.info == "toml" else json.JSONDecoder().raw_decode
    assert read(block.text)
