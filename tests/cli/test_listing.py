import subprocess
import sys
from pathlib import Path

import pytest

import rlkit
from rlkit.common.options import check_options, declared_options
from rlkit.config.arguments import to_arguments
from rlkit.config.settings import parse_flag
from rlkit.plugin import registry

PLUGIN = """
import rlkit

@rlkit.hookimpl
def rlkit_register(registry):
    registry.add("encoder", "fancy", "absent:Fancy", summary="Takes [/bold] images")
"""


def test_the_installed_command_gives_the_version():
    command = Path(sys.executable).with_name("rlkit")
    printed = subprocess.check_output([command, "--version"], text=True)
    assert printed == f"rlkit {rlkit.__version__}\n"


@pytest.mark.parametrize(("argument", "word"), [("--help", "resume"), ("modules", "hot_cold")])
def test_looking_around_imports_no_torch(argument, word):
    command = [sys.executable, "-X", "importtime", "-m", "rlkit", argument]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert word in done.stdout
    assert "typer" in imported
    assert "torch" not in imported


def test_a_kind_lists_its_modules_one_a_line(cli):
    _heading, *rows = cli("modules storage").out.splitlines()
    assert [row.split()[1] for row in rows] == registry.names("storage")


@pytest.mark.parametrize("name", ["ppo", "dqn", "sac"])
def test_every_listed_default_can_be_typed_back(cli, name):
    options = registry.get("agent", name).Options
    _title, _heading, *rows = cli(f"modules {name}").out.splitlines()
    settings = [setting for row in rows for setting in parse_flag("=".join(row.split()))]
    arguments = to_arguments(settings, declared_options(options)[0])
    assert check_options(name, options, arguments) == vars(options())


def test_a_modules_options_are_listed_under_its_slot(cli):
    rows = [line.split() for line in cli("modules Prioritized").out.splitlines()]
    assert ["storage.alpha", str(registry.get("storage", "prioritized")().config["alpha"])] in rows


def test_an_unknown_name_gets_the_nearest(cli):
    status, out, err = cli("modules hotcold")
    assert (status, out) == (2, "")
    assert "Did you mean 'hot_cold'?" in err


def test_plugins_are_listed_and_a_broken_one_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("RLKIT_PLUGINS", "good,broken")
    (tmp_path / "good.py").write_text(PLUGIN)
    (tmp_path / "broken.py").write_text("raise RuntimeError('no licence')")
    for name in ("good", "broken"):
        info = tmp_path / f"{name}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[rlkit]\n{name} = {name}\n")
    command = [sys.executable, "-m", "rlkit", "modules"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Takes [/bold] images (from good)" in done.stdout
    assert done.stderr.startswith("Warning: The plugin broken")
    assert "no licence" in done.stderr
