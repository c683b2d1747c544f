"""The real client, in a process of its own as it reads HF_ENDPOINT once, and a loopback server."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from rlkit import hub
from rlkit.common.errors import ConfigError, MissingExtraError
from rlkit.hub.huggingface import Repository
from rlkit.run.checkpoint import read_checkpoint, write_checkpoint
from rlkit.run.manifest import Manifest
from tests.hub.support import contents, serving

LOCATE = """
import json, sys, rlkit
from rlkit.hub.loading import locate

def attempt(address):
    try:
        return str(locate(address))
    except rlkit.RlkitError as error:
        return f"Error: {error}"

print(json.dumps([attempt(address) for address in sys.argv[1:]]))
"""


@pytest.fixture
def server():
    with serving() as server:
        yield server


@pytest.fixture
def python(server, tmp_path):
    def run(code, *arguments, **variables):
        own = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGGING"))}
        own |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hf"), "no_proxy": "*"}
        own |= {"HF_HUB_DISABLE_TELEMETRY": "1", "NO_PROXY": "*", **variables}
        command = [sys.executable, "-c", code, *arguments]
        done = subprocess.run(command, env=own, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def locate(python):
    return lambda *addresses, **variables: json.loads(python(LOCATE, *addresses, **variables))


@pytest.fixture
def checkpoint(tmp_path):
    """Makes the files of a checkpoint that is told by its mark."""

    def make(mark, prefix="", **state):
        write_checkpoint(tmp_path / mark, {"mark": mark}, {"actor": {"mark": mark, **state}})
        return {prefix + name: data for name, data in contents(tmp_path / mark).items()}

    return make


def mark(folder):
    return read_checkpoint(folder).state["actor"]["mark"]


def test_a_packed_run_plays_from_a_repository_and_only_its_checkpoint_is_fetched(
    server, python, packed
):
    files = contents(packed.folder)
    others = {"model.pkl": b"pickle", "modeling.py": b"raise SystemExit", "big.safetensors": b"0"}
    server.push("me/pole", files | others)
    server.push("me/pole", {f"dqn/{name}": data for name, data in files.items()}, "v2")
    code = """
import rlkit, rlkit.cli
print(rlkit.hub.load_model("hf://me/pole").eval(5, seed=7).mean_return)
print(rlkit.hub.load_model("hf://me/pole", revision="v2", subfolder="dqn").steps)
rlkit.cli.main("eval hf://me/pole --episodes 5 --seed 7 --json".split())
"""
    score, steps, report = python(code).splitlines()
    assert float(score) == json.loads(report)["mean_return"] == packed.run.score
    assert int(steps) == 400
    needed = files.keys() - {"README.md", "results.jsonl"}
    assert {name.removeprefix("dqn/") for name in server.sent} == needed


def test_a_revision_and_a_subfolder_choose_the_model(server, locate, checkpoint):
    first = server.push("me/m", checkpoint("old"))
    server.push("me/m", checkpoint("new") | checkpoint("deep", "a/b/"))
    server.push("me/m", checkpoint("proposed"), "refs/pr/3")
    server.push("me/m", checkpoint("branch", "c/"), "try/this")
    ends = "", f"@{first}", "/a/b/", "@refs/pr/3", "@try%2Fthis/c"
    folders = locate(*(f"hf://me/m{end}" for end in ends))
    assert list(map(mark, folders)) == ["new", "old", "deep", "proposed", "branch"]


def test_a_file_that_a_part_names_is_fetched_too(server, locate, checkpoint, tmp_path):
    (tmp_path / "table.bin").write_bytes(b"rows")
    server.push("me/m", checkpoint("one", table=tmp_path / "table.bin"))
    [folder] = locate("hf://me/m")
    assert read_checkpoint(folder).state["actor"]["table"].read_bytes() == b"rows"


def test_a_push_during_a_download_does_not_mix_two_models(server, locate, checkpoint):
    server.push("me/m", checkpoint("old"))
    new = checkpoint("new")
    server.after_sending = lambda _: server.push("me/m", new)
    assert list(map(mark, locate("hf://me/m", "hf://me/m"))) == ["old", "new"]


def test_a_model_is_fetched_once_and_then_loads_offline(server, locate, checkpoint):
    server.push("me/m", files := checkpoint("one"))
    server.push("me/other", files)
    folder, again = locate("hf://me/m", "hf://me/m")
    assert (again, sorted(server.sent)) == (folder, sorted(files))
    server.fault = "drop"
    assert locate("hf://me/m") == [folder]
    cached, missing = locate("hf://me/m", "hf://me/other", HF_HUB_OFFLINE="1")
    assert cached == folder
    assert "hf://me/other is not in the cache, and HF_HUB_OFFLINE is set" in missing


def test_a_server_that_is_no_hub_is_reported(server, locate):
    server.fault = "portal"
    assert "hf://me/m is not in the cache, and could not be downloaded" in locate("hf://me/m")[0]


def test_each_wrong_repository_gets_its_own_message(server, locate, checkpoint):
    files = checkpoint("one")
    outside = {"actor": {"file": "../model.pkl", "size": 1, "sha256": ""}}
    server.push("me/m", files)
    server.push("me/bert", {"config.json": b"{}", "pytorch_model.bin": b"pickle"})
    server.push("me/app", {"manifest.json": b'{"name": "an app"}'})
    server.push("me/half", {"manifest.json": files["manifest.json"]})
    server.push("me/odd", {"manifest.json": Manifest("1", {}, outside).to_bytes()})
    later = files["manifest.json"].replace(b'"format_version": 1', b'"format_version": 99')
    server.push("me/later", {"manifest.json": later})
    server.gated.add("me/gated")
    expected = {
        "me/nothing": "There is no repository me/nothing",
        "me/gated": "is gated",
        "me/m@v9": "me/m has no revision 'v9'",
        "me/m/sub": "hf://me/m/sub holds no rlkit model: it has no manifest.json",
        "me/bert": "holds no rlkit model: it has no manifest.json",
        "me/app": "holds no rlkit model: its manifest.json is another program's",
        "me/half": "which its manifest names",
        "me/odd": "'../model.pkl', which is not a data file",
        "me/later": "Upgrade rlkit-core",
        "me/a--b": "does not name a repository",
    }
    messages = locate(*(f"hf://{name}" for name in expected))
    for words, message in zip(expected.values(), messages, strict=True):
        assert message.startswith("Error: ")
        assert words in message
    assert set(server.sent) == {"manifest.json"}


def test_a_download_that_was_damaged_on_the_way_is_not_kept(server, locate, checkpoint):
    server.push("me/m", files := checkpoint("one"))
    [name] = files.keys() - {"manifest.json"}
    whole = files[name]
    files[name] = whole[::-1]
    assert "does not match its checksum" in locate("hf://me/m")[0]
    files[name] = whole
    assert mark(Path(*locate("hf://me/m"))) == "one"


@pytest.mark.parametrize(
    ("address", "revision", "subfolder", "words"),
    [
        ("hf://alone", None, None, "hf://OWNER/NAME"),
        ("hf://me/m@", None, None, "hf://OWNER/NAME"),
        ("hf://me/m@a", "b", None, "revision is given as 'a' and as 'b'"),
        ("hf://me/m/a", None, "b", "subfolder is given as 'a' and as 'b'"),
        ("hf://me/m/../x", None, None, "Name it plainly"),
        ("hf://me/m", 3, None, "revision"),
    ],
)
def test_a_malformed_address_is_refused(address, revision, subfolder, words):
    with pytest.raises(ConfigError, match=words):
        Repository.parse(address, revision, subfolder)


def test_without_the_client_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(MissingExtraError, match=r"\[huggingface\]"):
        hub.load_model("hf://me/m")
