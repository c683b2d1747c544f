"""This installation, and copies of it with a piece absent or broken."""

import json
import subprocess
import sys

import pytest

from rlkit.doctor import check_installation, installation
from rlkit.doctor.native import check_kernels
from rlkit.kernels import backend as kernels
from tests.doctor.support import codes, the

PLUGIN = """
import rlkit

@rlkit.hookimpl
def rlkit_register(registry):
    registry.add("encoder", "lost", "no_such_module:Encoder")
"""
native_only = pytest.mark.skipif(not kernels.kernels_available(), reason="RLKIT_NATIVE=0")


@pytest.fixture
def quick(monkeypatch):
    """Leaves out the building of an engine, which takes a second."""
    monkeypatch.setattr(installation, "check_tensorrt", lambda: iter(()))


def doctor_without(*modules, prelude=""):
    absent = f"import sys; sys.modules.update(dict.fromkeys({modules!r}))"
    script = f"{absent}; {prelude or 'pass'}; import rlkit.cli; rlkit.cli.main()"
    ran = subprocess.run([sys.executable, "-c", script, "doctor", "--json"], capture_output=True)
    assert ran.stdout, ran.stderr
    return ran.returncode, {f["code"]: f for f in json.loads(ran.stdout)["findings"]}


@native_only
def test_this_installation_is_sound():
    diagnosis = check_installation()
    assert diagnosis.problems == ()
    assert kernels.native.nn.instruction_set() in the(diagnosis, "native").seen
    installed, _ = the(diagnosis, "extras").seen.split("\n")
    assert "minigrid" in installed
    assert "runs a graph" in the(diagnosis, "onnxruntime").seen


def test_a_target_machine_without_torch_has_no_problem():
    lacks = "torch", "rlkit_native", "onnx", "tensorrt", "tensorrt_rtx", "psutil", "zstandard"
    status, found = doctor_without(*lacks)
    assert status == 0
    assert {"torch-absent", "native-missing", "tensorrt-absent", "onnxruntime"} <= found.keys()


def test_a_package_that_cannot_be_imported_is_a_problem_unlike_an_absent_one(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("raise OSError('libonnxruntime.so is missing')")
    prelude = f"sys.path.insert(0, {str(tmp_path)!r})"
    status, found = doctor_without("torch", "tensorrt", "tensorrt_rtx", prelude=prelude)
    assert status == 1
    assert [code for code, f in found.items() if f["level"] == "problem"] == ["onnxruntime-broken"]
    assert "libonnxruntime.so" in found["onnxruntime-broken"]["seen"]


@native_only
def test_a_kernel_that_is_off_or_gone_is_named(monkeypatch):
    right = kernels.native.nn.gae
    monkeypatch.setattr(kernels.native.nn, "gae", lambda *args: right(*args) * 1.01)
    monkeypatch.delattr(kernels.native.nn, "adam_step")
    (finding,) = check_kernels(has_torch=True)
    assert (finding.level, finding.code) == ("problem", "native-wrong")
    assert "GAE is off by 0.01 " in finding.seen
    assert "Adam raised AttributeError" in finding.seen


@pytest.mark.usefixtures("quick")
def test_a_broken_plugin_gets_the_verdict_of_plugins_check(install, cli):
    install("rlkit-lost", PLUGIN)
    diagnosis = check_installation()
    assert codes(diagnosis) == {"plugin-broken"}
    listed = json.loads(cli("plugins --check --json").out)["plugins"]
    (error,) = next(plugin["errors"] for plugin in listed if plugin["name"] == "rlkit-lost")
    assert error in the(diagnosis, "plugin-broken").seen


@pytest.mark.usefixtures("quick")
def test_a_dependency_of_another_version_is_a_problem(tmp_path, monkeypatch):
    (info := tmp_path / "pluggy-0.1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: pluggy\nVersion: 0.1\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "but 0.1 is installed" in the(check_installation(), "dependency").seen
