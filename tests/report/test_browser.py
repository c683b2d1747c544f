import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.report.support import AWKWARD, awkward

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def visit(awkward_report, tmp_path_factory):
    """The page, moved away from its folder, with what it requested and complained of."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        stop = pytest.fail if os.environ.get("RLKIT_REQUIRE_BROWSER") == "1" else pytest.skip
        stop("chromium is not on PATH")
    alone = tmp_path_factory.mktemp("alone") / "report.html"
    shutil.copy(awkward_report.page, alone)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page, requests, complaints = browser.new_page(offline=True), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))  # as of what it blocks
        page.goto(alone.as_uri())
        yield page, requests, complaints
        browser.close()


def test_the_page_asks_for_nothing_but_itself(visit):
    page, requests, complaints = visit
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert not complaints


def test_names_errors_and_notes_stay_text(visit):
    page, results = visit[0], awkward()
    assert page.locator("#planted, script, iframe").count() == 0
    assert page.title() == page.inner_text("h1") == results.title
    assert AWKWARD[1] in page.locator("#final th .name").all_inner_texts()
    assert page.inner_text("#missing pre") == results.runs[-2].error
    assert page.locator("#missing b").all_inner_texts() == ["failed", "unfinished"]
    assert results.notes[0] in page.inner_text("#notes")


def test_every_figure_decodes_and_every_link_has_its_file(visit, awkward_report):
    page = visit[0]
    widths = page.evaluate(
        "Promise.all([...document.images].map(i => i.decode().then(() => i.naturalWidth)))"
    )
    assert len(widths) == sum(file.suffix == ".png" for file in awkward_report.files)
    assert min(widths) >= 3.25 * 300
    links = page.evaluate("[...document.links].map(a => a.getAttribute('href'))")
    assert {*links, "report.html"} == {file.name for file in awkward_report.files}


def test_the_verdict_comes_first_and_is_the_one_returned(visit, awkward_report):
    first = visit[0].locator("main > section").first
    lines = first.locator("p, li").all_text_contents()
    assert len(lines) > 4
    assert all(line in awkward_report.verdict for line in lines)


@pytest.mark.parametrize("width", [320, 390, 1280])
def test_the_page_never_scrolls_sideways(visit, width):
    page = visit[0]
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
