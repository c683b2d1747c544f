"""The manual's links lead somewhere, and its example of an algorithm runs."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


@pytest.mark.parametrize("planner", [None, "latent"])
def test_the_example_algorithm_learns_with_or_without_a_planner(planner):
    example = runpy.run_path(str(ROOT / "docs" / "examples" / "own_algorithm.py"))
    encoder = example["FourierEncoder"]()
    agent = example["PolicyGradient"]("CartPole-v1", encoder=encoder, planner=planner)
    before = agent.state_dict()
    agent.train(256)
    moved = {name for name, now in agent.state_dict().items() if not now.equal(before[name])}
    assert moved == set(before)
