import subprocess
import sys

import pytest

from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.plugin import Registry, registry

HOOK = """
import rlkit

@rlkit.hookimpl
def rlkit_register(registry):
    registry.add("encoder", "{name}", "rlkit.xploit.encoder:MlpEncoder")
    {then}
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package out as pip would, with a real entry point."""
    monkeypatch.syspath_prepend(tmp_path)

    def install(package, source):
        (tmp_path / f"{package}.py").write_text(source)
        info = tmp_path / f"{package}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[rlkit]\n{package} = {package}\n")
        monkeypatch.delitem(sys.modules, package, raising=False)

    return install


def test_an_installed_plugin_is_discovered(install):
    install("good", HOOK.format(name="mine", then=""))
    found = Registry()
    assert {"mine", "mlp"} <= set(found.names("encoder"))
    assert found.get("encoder", "Mine") is registry.get("encoder", "mlp")


@pytest.mark.parametrize(
    "source", ["import not_there", "x = 1", HOOK.format(name="half", then="1 / 0")]
)
def test_a_broken_plugin_is_named_and_the_rest_works(install, source):
    install("broken", source)
    install("good", HOOK.format(name="mine", then=""))
    found = Registry()
    with pytest.warns(RlkitWarning, match="broken"):
        names = found.names("encoder")
    assert "mine" in names
    assert "half" not in names
    with pytest.raises(ConfigError, match="The plugin broken failed"):
        found.get("encoder", "half")


def test_a_name_claimed_twice_needs_its_plugin(install):
    install("one", HOOK.format(name="same", then=""))
    install("two", HOOK.format(name="same", then=""))
    found = Registry()
    with pytest.raises(ConfigError, match="'one:same' or 'two:same'"):
        found.get("encoder", "same")
    assert found.get("encoder", "two:same").__name__ == "MlpEncoder"


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(ConfigError, match="Did you mean 'hot_cold'"):
        registry.get("storage", "hotcold")
    with pytest.raises(ConfigError, match="Did you mean 'encoder'"):
        registry.names("encoders")


@pytest.mark.parametrize("kind", registry.kinds)
def test_every_builtin_loads_and_is_found_by_its_class(kind):
    entries = registry.entries(kind)
    assert [registry.find(kind, entry.load()) for entry in entries] == entries


def test_the_package_the_codec_and_the_registry_import_no_torch():
    code = (
        "import sys, rlkit, rlkit.common.actions;"
        "assert 'ppo' in rlkit.registry.names('agent'); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
