"""The manual's links and versions are right, and its example of an algorithm runs."""

import re
import runpy
from importlib import import_module

import pytest

from tests.manual.blocks import PAGES, ROOT

#: The module that defines the version of each row in docs/formats.md.
FORMATS = {
    "Checkpoint": "run.manifest",
    "Replay": "xploit.storage.ring_replay",
    "Cold segment": "xploit.storage.segment",
    "Run folder": "run.run_config",
    "Run's error": "run.error_file",
    "Exported policy": "deploy.signature",
    "Benchmark": "benchmark.folder",
    "Results": "evaluation.results_file",
    "Report's ledger": "report.folder",
    "Diagnosis": "doctor.findings",
    "Answer": "copilot.answer",
    "Cache of options": "copilot.options",
    "Plugin API": "plugin.hookspecs",
}


def anchors(page):
    titles = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_its_target(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\]\(docs/(\w+\.md)", (ROOT / "README.md").read_text()))
    assert linked == {page.name for page in (ROOT / "docs").glob("*.md")}


def test_every_format_is_listed_with_its_version():
    page = (ROOT / "docs" / "formats.md").read_text()
    listed = dict(re.findall(r"^\| ([^|]+) \|[^|]+\| (\d+) \|", page, re.MULTILINE))
    assert listed.keys() == FORMATS.keys()
    for name, module in FORMATS.items():
        values = vars(import_module(f"rlkit.{module}"))
        constants = (
            values.get(k) for k in ("FORMAT_VERSION", "API_VERSION", "_VERSION", "_FORMAT")
        )
        assert int(listed[name]) == next(filter(None, constants)), name
    versioned = {
        ".".join(file.relative_to(ROOT / "rlkit").with_suffix("").parts)
        for file in (ROOT / "rlkit").rglob("*.py")
        if re.search(r"^[\w, ]*FORMAT_VERSION = ", file.read_text(), re.MULTILINE)
    }
    assert versioned <= set(FORMATS.values())


@pytest.mark.parametrize("planner", [None, "latent"])
def test_the_example_algorithm_learns_with_or_without_a_planner(planner):
    example = runpy.run_path(str(ROOT / "docs" / "examples" / "own_algorithm.py"))
    encoder = example["FourierEncoder"]()
    agent = example["PolicyGradient"]("CartPole-v1", encoder=encoder, planner=planner)
    before = agent.state_dict()
    agent.train(256)
    moved = {name for name, now in agent.state_dict().items() if not now.equal(before[name])}
    assert moved == set(before)
