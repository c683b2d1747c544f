"""`rlkit data`, with a loopback server in place of the publishers."""

import errno
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import filelock
import pytest

from rlkit.language.tasks import data_sets, downloads
from rlkit.language.tasks.data_sets import DATA_SETS
from tests.language.support import needs_data

REAL = Path(os.environ.get("RLKIT_DATA", "")).absolute()
SPLITS = ("train", "valid_train", "valid_seen", "valid_unseen")
GAME = json.dumps({"pddl_domain": "d", "pddl_problem": "p", "grammar": "g", "solvable": True})


def game_path(split, number):
    return f"json_2.1.1/{split}/pick_and_place_simple-Mug-None-Desk-1/trial_{number}/game.tw-pddl"


GAMES = {game_path(split, number): GAME for split in SPLITS for number in range(2)}


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


class Publisher(BaseHTTPRequestHandler):
    """Redirects first, as the real hosts do. A `fault` sends only half of the file."""

    def do_GET(self):
        server = self.server
        if not self.path.startswith("/moved/"):
            self.send_response(302)
            self.send_header("Location", f"/moved{self.path}")
            self.end_headers()
            return
        server.requests += 1
        if (body := server.files.get(self.path.removeprefix("/moved/"))) is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if server.fault else body)
        if server.fault == "stall":
            server.stalled.set()
            server.released.wait()

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """Serves `files["<set>/<number of the source>"]`. ALFWorld has two games a split."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.files, server.requests, server.fault = {"alfworld/0": zipped(GAMES)}, 0, None
        server.stalled, server.released = threading.Event(), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        for name, data_set in DATA_SETS.items():
            sources = enumerate(data_set.sources)
            local = tuple(s._replace(url=f"{server.url}/{name}/{n}") for n, s in sources)
            monkeypatch.setitem(DATA_SETS, name, replace(data_set, sources=local))
        monkeypatch.setattr(data_sets, "_ALFWORLD_GAMES", dict.fromkeys(SPLITS, 2))
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("RLKIT_DATA", str(tmp_path / "data"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


def states(outcome):
    return dict(line.split()[:2] for line in outcome.out.splitlines())


def test_the_list_tells_missing_from_incomplete_and_changes_nothing(cli, server, root):
    assert states(cli("data")) == dict.fromkeys(DATA_SETS, "missing")
    assert not root.exists()
    (root / "arc").mkdir(parents=True)
    outcome = cli("data")
    assert (outcome.status, states(outcome)["arc"], server.requests) == (0, "incomplete", 0)
    assert "training/ has 0 tasks, not 400" in outcome.out


def test_a_set_is_downloaded_once_and_says_that_it_has_no_checksum(cli, server, root):
    server.files["alfworld/0"] = zipped(GAMES | {"json_2.1.1/notes.txt": "not wanted"})
    outcome = cli("data alfworld ALFWorld")
    assert (outcome.status, outcome.err, states(outcome)) == (0, "", {"alfworld": "whole"})
    assert "no checksum" in outcome.out
    assert files_in(root) == {f"alfworld/{name}": GAME.encode() for name in GAMES}
    assert "there already" in cli("data alfworld").err
    assert cli("data alfworld --verify").status == 0
    assert server.requests == 1


def test_another_folder_comes_with_the_setting_that_tasks_need(cli, root, tmp_path):
    assert "RLKIT_DATA=" in cli("data alfworld --dir other").err
    assert states(cli("data --dir other"))["alfworld"] == "whole"
    assert not root.exists()


def test_a_terminal_shows_progress(cli, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "alfworld.zip" in cli("data alfworld").err


def test_verifying_fails_without_downloading(cli, server):
    outcome = cli("data --verify arc cruxeval")
    assert (outcome.status, server.requests) == (2, 0)
    assert "Run `rlkit data arc cruxeval`" in outcome.err


def test_an_unknown_name_stops_everything(cli, server):
    outcome = cli("data alfworld webshops")
    assert (outcome.status, server.requests) == (2, 0)
    assert "Did you mean 'webshop'?" in outcome.err


def published(name):
    """The real data, packed as its publisher does."""
    folder = REAL / name
    if name == "arc":
        tasks = {k: v for k, v in files_in(folder).items() if k.endswith(".json")}
        packed = {f"ARC-AGI-commit/data/{path}": task for path, task in tasks.items()}
        return [zipped(packed | {"ARC-AGI-commit/README.md": ""})]
    files = [folder / source.name for source in DATA_SETS[name].sources]
    return [(f if f.exists() else folder / "products_1000.json").read_bytes() for f in files]


@pytest.mark.parametrize(
    ("name", "victim"),
    [
        pytest.param(name, victim, marks=needs_data(name), id=name)
        for name, victim in [
            ("arc", "evaluation/*.json"),
            ("cruxeval", "cruxeval.jsonl"),
        ]
    ],
)
def test_real_data_passes_until_one_byte_is_added(cli, server, root, name, victim):
    server.files = {f"{name}/{number}": body for number, body in enumerate(published(name))}
    assert states(cli(f"data {name}")) == {name: "whole"}
    assert cli(f"data {name} --verify --dir", REAL).status == 0
    with max((root / name).glob(victim)).open("ab") as file:
        file.write(b" ")
    outcome = cli(f"data {name} --verify")
    assert outcome.status == 2
    assert "does not have the SHA-256" in outcome.out


@needs_data("webshop")
@pytest.mark.parametrize(
    ("source", "body", "said"),
    [
        (0, b"<html>Quota exceeded</html>", "items_shuffle_1000.json is not JSON"),
        (0, b'[{"asin": "B0"}]', "not a list of 1,000 products"),
        (1, b"[]", "holds a list, not a dict"),
        (1, b"{}", "has no entry for the product"),
    ],
)
def test_files_without_a_checksum_are_checked_by_structure(cli, server, root, source, body, said):
    server.files = {f"webshop/{number}": b for number, b in enumerate(published("webshop"))}
    server.files[f"webshop/{source}"] = body
    outcome = cli("data webshop")
    assert (outcome.status, files_in(root)) == (2, {})
    assert said in outcome.err


def test_an_incomplete_copy_is_set_aside_and_never_deleted(cli, root):
    for number in (1, 2):
        shutil.rmtree(root / "alfworld", ignore_errors=True)
        (root / "alfworld").mkdir(parents=True)
        (root / "alfworld" / "mine").write_text(str(number))
        assert f"alfworld.old-{number}" in cli("data alfworld").err
    assert [(root / f"alfworld.old-{n}" / "mine").read_text() for n in (1, 2)] == ["1", "2"]


FIRST = next(iter(GAMES))
FAULTS = {
    "absent": (None, None, "404"),
    "cut": (zipped(GAMES), "cut", "it ended after"),
    "stalled": (zipped(GAMES), "stall", "timed out"),
    "a web page": (b"<html>", None, "not a zip file"),
    "too few games": (zipped({FIRST: GAME}), None, "train has 1 of its 2 games"),
    "a broken game": (zipped(GAMES | {FIRST: "{}"}), None, "it has no pddl_domain"),
    "a parent path": (zipped(GAMES | {"json_2.1.1/../../../game.tw-pddl": ""}), None, "outside"),
    "an absolute path": (zipped(GAMES | {"/game.tw-pddl": ""}), None, "outside"),
    "too much inside": (zipped(GAMES | {"zeros": bytes(10**6)}), None, "holds over"),
    "too long": (bytes(10**6), None, "it is over"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_download_is_named_and_changes_nothing(cli, server, root, monkeypatch, fault):
    server.files["alfworld/0"], server.fault, said = FAULTS[fault]
    monkeypatch.setattr(downloads, "_MOST_BYTES", 10**5)
    if server.fault == "stall":
        monkeypatch.setattr(downloads, "_TIMEOUT", 0.2)
    (root / "alfworld").mkdir(parents=True)
    (root / "alfworld" / "mine").write_text("kept")
    outcome = cli("data alfworld")
    assert (outcome.status, files_in(root.parent)) == (2, {"data/alfworld/mine": b"kept"})
    assert said in outcome.err


def test_a_link_in_an_archive_is_never_made(cli, server, root):
    link = zipfile.ZipInfo(game_path("train", 9))
    link.external_attr = 0o120777 << 16
    server.files["alfworld/0"] = zipped(GAMES | {link: GAME})
    assert cli("data alfworld").status == 0
    assert (root / "alfworld" / link.filename).read_text() == GAME


def test_a_full_disk_is_not_blamed_on_the_network(cli, root, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", full)
    outcome = cli("data alfworld")
    assert (outcome.status, files_in(root)) == (2, {})
    assert "could not be written" in outcome.err


def test_two_downloads_of_one_set_do_not_mix(cli, root):
    root.mkdir()
    with filelock.FileLock(root / ".alfworld.lock"):
        assert "Another process is downloading" in cli("data alfworld").err


SCRIPT = """
import sys
from dataclasses import replace
sys.modules["torch"] = None  # importing it fails
from rlkit.cli import main
from rlkit.language.tasks.data_sets import DATA_SETS
real = DATA_SETS["alfworld"]
DATA_SETS["alfworld"] = replace(real, sources=(real.sources[0]._replace(url=sys.argv[1]),))
main(["data", "alfworld"])
"""


def test_it_needs_no_torch_and_a_kill_leaves_no_half_set(cli, server, root):
    server.fault = "stall"
    with subprocess.Popen([sys.executable, "-c", SCRIPT, f"{server.url}/alfworld/0"]) as process:
        while process.poll() is None and not server.stalled.wait(0.05):
            pass
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert states(cli("data"))["alfworld"] == "missing"
    server.fault = None
    assert cli("data alfworld").status == 0
    assert files_in(root).keys() == {f"alfworld/{name}" for name in GAMES}
