"""`rlkit plugins new`. With RLKIT_MATRIX=all, every kind's own tests run, and mypy too."""

import json
import os
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from rlkit.cli.scaffold.naming import LONGEST
from rlkit.plugin import registry
from rlkit.testing import check, private_uses

EVERYTHING = os.environ.get("RLKIT_MATRIX") == "all"
ROOT = Path(__file__).parents[2]


@pytest.fixture
def new(cli, install):
    """Writes a plugin and installs it. Returns its folder and what was printed."""

    def new(name, kind):
        status, out, err = cli("plugins new", name, "--kind", kind)
        assert status == 0, err
        folder = Path(out.split()[1].rstrip(",")).absolute()
        project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        (module,) = project["entry-points"]["rlkit"].values()
        texts = {file.name: file.read_text() for file in (folder / "src" / module).iterdir()}
        hook = texts.pop("__init__.py")
        install(project["name"], hook, **{file.replace(".", "_"): t for file, t in texts.items()})
        return folder, out

    return new


def run(*arguments, **how):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **how)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.mark.parametrize("kind", registry.kinds)
def test_each_kind_registers_and_builds_from_public_names(new, cli, kind):
    folder, _ = new("My-Thing", kind)
    status, out, _ = cli("plugins --check --json")
    (added,) = [a for plugin in json.loads(out)["plugins"] for a in plugin["adds"]]
    assert (status, added["kind"], added["name"]) == (0, kind, "my_thing")
    assert check(kind, "my_thing", only="builds").passed == ["builds"]
    assert private_uses(folder) == []
    assert "author" not in (folder / "pyproject.toml").read_text()


def test_the_generated_tests_pass(new):
    kinds = registry.kinds if EVERYTHING else ["env", "backbone"]
    folders = [new(f"my-{kind}", kind)[0] for kind in kinds]
    out = run("-m", "pytest", "-q", "--import-mode=importlib", "--rootdir=.", *folders)
    assert f"{3 * len(kinds)} passed" in out


@pytest.mark.parametrize("kind", registry.kinds if EVERYTHING else ["planner"])
def test_the_printed_commands_work_and_are_in_the_readme(new, cli, kind):
    folder, out = new("thing", kind)
    enter, *steps = [line.strip() for line in out.splitlines() if line.startswith("  ")]
    assert enter == "cd rlkit-thing"
    assert "\n".join(steps) in (folder / "README.md").read_text()
    commands = [shlex.split(line)[1:] for line in steps if line.startswith("rlkit ")]
    assert {cli("", *command).status for command in commands} == {0}


def test_the_code_passes_ruff_whatever_the_length_of_its_name(cli):
    for kind in registry.kinds:
        for name in ("x", "x" * LONGEST):
            assert cli(f"plugins new {name} --kind {kind} --out made/{kind}-{name}").status == 0
    rules = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["ruff"]["lint"]
    chosen = [f"--{key}={','.join(rules[key])}" for key in ("select", "ignore")]
    run("-m", "ruff", "check", "made")
    run("-m", "ruff", "check", *chosen, "made")
    run("-m", "ruff", "format", "--diff", "made")


@pytest.mark.skipif(not EVERYTHING, reason="takes a minute: set RLKIT_MATRIX=all")
def test_the_code_passes_strict_mypy(new):
    folders = [new(f"my-{kind}", kind)[0] for kind in registry.kinds]
    config = f"--config-file={folders[0] / 'pyproject.toml'}"
    sources = [folder / "src" for folder in folders]
    run("-m", "mypy", config, "--follow-imports=silent", *sources, env={"MYPYPATH": str(ROOT)})


def test_neither_writing_nor_listing_imports_torch(new):
    new("first", "encoder")
    code = """if True:
        import sys, rlkit.cli
        for line in ("plugins new second --kind planner", "plugins"):
            rlkit.cli.app(line.split(), standalone_mode=False)
        assert "torch" not in sys.modules
    """
    assert "rlkit-first 1.0" in run("-c", code)
    assert Path("rlkit-second/src/rlkit_second/planner.py").exists()


@pytest.mark.parametrize(
    ("typed", "name", "cls"),
    [
        ("MyThing", "my_thing", "MyThingEncoder"),
        (" my  thing.2 ", "my_thing_2", "MyThing2Encoder"),
        ("rlkit-foo", "foo", "FooEncoder"),
        ("RLKit_Foo", "foo", "FooEncoder"),
        ("rlkitchen", "rlkitchen", "RlkitchenEncoder"),
        ("Café", "cafe", "CafeEncoder"),
        ("class", "class", "ClassEncoder"),
        ("torch", "torch", "TorchEncoder"),
        ("latent", "latent", "LatentEncoder"),  # only a planner has that name
        ("wave-encoder", "wave_encoder", "WaveEncoder"),
        ("encoder", "encoder", "MyEncoder"),
    ],
)
def test_a_name_is_taken_as_people_type_it(new, typed, name, cls):
    folder, _ = new(typed, "Encoder")
    assert folder.name == f"rlkit-{name.replace('_', '-')}"
    assert registry.get("encoder", name).__name__ == cls


@pytest.mark.parametrize(
    ("typed", "kind", "message"),
    [
        ("3d-conv", "encoder", "starts with a letter. Try my-3d-conv"),
        ("", "encoder", "nothing would follow"),
        ("rlkit", "encoder", "nothing would follow"),
        ("../thing", "encoder", "Give its folder as --out"),
        ("记忆", "encoder", "Use a to z"),
        ("x" * (LONGEST + 1), "encoder", "Shorten it"),
        ("None", "encoder", "--set reads it as a value"),
        ("nan", "encoder", "--set reads it as a value"),
        ("MLP", "encoder", "rlkit already has the encoder 'mlp'"),
        ("core", "encoder", "package named rlkit-core is already installed"),
        ("thing", "planer", "Did you mean 'planner'"),
    ],
)
def test_what_cannot_work_is_refused_and_nothing_is_written(cli, typed, kind, message):
    status, out, err = cli("plugins new", typed, "--kind", kind)
    assert (status, out, contents(".")) == (2, "", {})
    assert message in err


def test_what_is_installed_keeps_its_names(new, cli, install):
    new("thing", "planner")
    (install.site / "rlkit_loose.py").touch()
    install.only("rlkit-thing")
    assert "rlkit-thing already has the planner" in cli("plugins new thing --kind planner").err
    assert "rlkit-thing is already installed" in cli("plugins new thing --kind env").err
    assert "rlkit_loose is already installed" in cli("plugins new loose --kind env").err


def test_it_writes_beside_other_files_but_never_over_one(cli):
    Path("notes.txt").write_text("mine")
    status, out, _ = cli("plugins new thing --kind env --out .")
    assert (status, "  cd " in out, Path("notes.txt").read_text()) == (0, False, "mine")
    before = contents(".")
    status, _, err = cli("plugins new other --kind planner --out .")
    assert (status, contents(".")) == (2, before)
    assert "already has pyproject.toml, README.md" in err


@pytest.mark.parametrize("obstacle", ["my folder", "my folder/tests"])
def test_a_fault_midway_leaves_nothing_behind(cli, obstacle):
    Path(obstacle).parent.mkdir(exist_ok=True)
    Path(obstacle).write_text("a file, where a folder must go")
    before = contents(".")
    status, _, err = cli("plugins new thing --kind env --out", "my folder")
    assert (status, "Cannot write to" in err, contents(".")) == (2, True, before)


def test_the_flags_of_the_list_are_refused(cli):
    assert cli("plugins --json new thing --kind env").status == 2
