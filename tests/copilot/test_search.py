import json
import os
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rlkit import RlkitWarning, registry
from rlkit.common.errors import ConfigError
from rlkit.copilot import ask
from rlkit.copilot.library import Library, read_library
from rlkit.copilot.passages import Passage
from rlkit.copilot.search import Index
from rlkit.hub import recipes

PLUGIN = """
    import rlkit

    @rlkit.hookimpl
    def rlkit_register(registry):
        registry.add("encoder", "wavelet", "rlkit_waves.parts:Wavelet", summary="Haar features")
        registry.add("encoder", "ripple", "rlkit_waves.absent:Ripple", summary="Ripples")
        registry.add("recipe", "surf", "rlkit_waves:surf.toml", summary="Surfing")
"""
PARTS = """
    from rlkit.xploit.encoder import Encoder

    print("a plugin that talks")

    class Wavelet(Encoder):
        def __init__(self, octaves: int = 7): ...
"""


@pytest.fixture(scope="module")
def index():
    passages = [
        Passage("tea.md", "Tea > Brewing", "Steep the leaves, to normalise their colour."),
        Passage("cake.md", "Cake", "The `OvenTimer` rings. A replay of the recipe."),
        Passage("bread.md", "Bread", "Knead the dough, and leave it."),
    ]
    with closing(Index(Library(passages, {}))) as index:
        yield index


@pytest.mark.parametrize(
    ("question", "page"),
    [
        ("STEEPING?", "tea.md"),
        ("normalization", "tea.md"),
        ("colors", "tea.md"),
        ("oven timer", "cake.md"),
        ("buffers", "cake.md"),
        ('NOT "dough" OR knead*', "bread.md"),
    ],
)
def test_a_word_is_found_in_any_form(index, question, page):
    assert [passage.page for passage in index.search(question)] == [page]


@given(st.text(st.characters(max_codepoint=0x3100)) | st.text('"*^:(){}+-, ANDORNEAR\0tea'))
@example("heading : NEAR(tea cake) AND")
@example("'; DROP TABLE passages; --")
def test_no_text_is_read_as_a_query(index, question):
    assert len(index.search(question)) <= 3
    assert index.search("dough")


@pytest.mark.parametrize("question", ["如何训练", "sourdough croissants", "???", "what is it"])
def test_it_says_so_when_nothing_fits(question):
    answer = ask(question)
    assert answer.sources == ()
    assert str(answer).startswith("Nothing")


@pytest.mark.parametrize("question", ["", " \n", "\x1b[0m", None])
def test_an_empty_question_is_refused(question):
    with pytest.raises(ConfigError, match="The question"):
        ask(question)


def test_a_huge_question_is_read_at_both_ends():
    with pytest.warns(RlkitWarning, match="first and the last"):
        answer = ask("zzz " * 1_000_000 + "hindsight relabelling")
    assert answer.sources[0].page == "replay.md"


def test_all_that_is_registered_has_a_passage():
    texts = {p.heading: p.text for p in read_library().passages if p.page == "registry"}
    for kind in set(registry.kinds) - {"recipe"}:
        for entry in registry.entries(kind):
            assert entry.summary in texts[f"{kind} {entry.name}"]
    for recipe in recipes():
        assert f"steps={recipe.steps}" in texts[f"recipe {recipe.agent} on {recipe.env}"]
    assert f"gamma={registry.get('agent', 'ppo').Options().gamma}" in texts["agent ppo"]


def test_a_plugin_is_found_by_its_options_and_readme_whatever_is_broken(install, cli):
    install("rlkit-waves", PLUGIN, parts_py=PARTS, surf_toml="not toml")
    install("rlkit-sunk", "raise SystemExit('shipwreck')")
    with (install.site / "rlkit_waves-1.0.dist-info" / "METADATA").open("a") as file:
        file.write("\n# Waves\n\n## Tides\n\nThe moon \x1b[31mpulls them.\n")

    def best(question):
        status, out, _ = cli("ask --json", question)
        assert status == 0
        return json.loads(out)["sources"][0]

    assert "`encoder.octaves=7`" in best("how many octaves?")["text"]
    assert best("moon tides") == {
        "page": "rlkit-waves's README",
        "heading": "Waves > Tides",
        "text": "The moon pulls them.",
    }
    assert "cannot be imported" in best("ripple")["text"]
    assert "cannot be read" in best("surf")["text"]
    assert "shipwreck" in best("sunk")["text"]

    parts = install.site / "rlkit_waves" / "parts.py"
    parts.write_text(parts.read_text().replace("= 7", "= 12"))
    del sys.modules["rlkit_waves.parts"]
    assert "`encoder.octaves=12`" in best("octaves")["text"]


def test_a_damaged_or_unwritable_cache_changes_no_answer(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    expected = ask("hot_cold temperature")
    (file,) = tmp_path.rglob("*.json")
    for damage in ("", "[]", '{"format_version": 2}'):
        file.write_text(damage)
        assert ask("hot_cold temperature") == expected
    monkeypatch.setenv("XDG_CACHE_HOME", str(file))
    assert ask("hot_cold temperature") == expected


def test_once_options_are_cached_a_question_imports_no_torch_and_prints_in_ascii_too():
    answer = ask("latent planner window")
    script = "import sys, rlkit.cli\ntry: rlkit.cli.main()\nfinally: print('torch' in sys.modules)"
    command = [sys.executable, "-c", script, "ask", "latent", "planner", "window"]
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, capture_output=True, text=True, env=env, check=True)
    assert not str(answer).isascii()
    assert done.stdout == f"{str(answer).encode('ascii', 'backslashreplace').decode()}\nFalse\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--set lr=1", "only backbone"),
        ("--set backbone.model=m", "needs a backbone"),
        ("--set backbone=locl", "Did you mean 'local'"),
        ("--set backbone=local --set backbone.modle=m", "Did you mean 'model'"),
    ],
)
def test_a_wrong_setting_is_a_message(cli, flags, message):
    status, out, err = cli(f"ask planners {flags}")
    assert (status, out) == (2, "")
    assert message in err
