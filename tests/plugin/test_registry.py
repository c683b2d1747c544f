import json
import subprocess
import sys

import pytest

from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.plugin import API_VERSION, registry

HOOK = """
import rlkit

@rlkit.hookimpl
def rlkit_register(registry):
    registry.add("encoder", "{name}", "rlkit.xploit.encoder:MlpEncoder", summary="Some layers")
    {then}
"""
GOOD = HOOK.format(name="mine", then="")


def test_an_installed_plugin_is_discovered(install):
    install("good", GOOD)
    assert {"mine", "mlp"} <= set(registry.names("encoder"))
    assert registry.get("encoder", "Mine") is registry.get("encoder", "mlp")


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import not_there", "No module named 'not_there'"),
        ("x = 1", "no rlkit_register"),
        ("raise SystemExit('Bye.')", "Bye"),
        (HOOK.format(name="half", then="1 / 0"), "division by zero"),
        (HOOK.format(name="half", then="registry.add('encodr', 'x', int)"), "mean 'encoder'"),
        (HOOK.format(name="half", then="registry.add('encoder', 'half', int)"), "twice"),
        (HOOK.format(name="half", then="").replace("rlkit_register", "rlkit_add"), "rlkit_add"),
        (HOOK.format(name="half", then="") + f"RLKIT_API = {API_VERSION + 1}", "Upgrade rlkit"),
        (HOOK.format(name="half", then="") + "RLKIT_API = '1'", "whole number"),
    ],
)
def test_a_broken_plugin_is_named_and_the_rest_works(install, source, reason):
    install("broken", source)
    install("good", GOOD)
    with pytest.warns(RlkitWarning, match=f"broken is left out.*{reason}"):
        names = registry.names("encoder")
    assert "mine" in names
    assert "half" not in names
    with pytest.raises(ConfigError, match="The plugin broken failed"):
        registry.get("encoder", "half")


def test_a_name_claimed_twice_needs_its_plugin(install):
    install("plug-one", HOOK.format(name="same", then=""))
    install("plug-two", HOOK.format(name="same", then=""))
    with pytest.raises(ConfigError, match="'plug-one:same' or 'plug-two:same'"):
        registry.get("encoder", "same")
    assert registry.entry("encoder", "Plug_Two:same").plugin == "plug-two"


def test_the_variable_limits_which_plugins_are_imported(install):
    install("good", GOOD)
    install("never", "raise AssertionError('imported')")
    install.only(" Good ")
    status = {plugin.name: plugin.status for plugin in registry.plugins}
    assert (status["good"], status["never"]) == ("loaded", "disabled")
    install.only("")
    with pytest.raises(ConfigError, match=r"RLKIT_PLUGINS leaves out good, never"):
        registry.get("encoder", "mine")
    install.only("godo")
    with pytest.warns(RlkitWarning, match="names godo.*Did you mean 'good'"):
        assert "mine" not in registry.names("encoder")


def test_an_interrupted_discovery_starts_again(install):
    once = "import os\nif not os.environ.pop('CALM', None): raise KeyboardInterrupt\n"
    install("slow", once + GOOD)
    with pytest.raises(KeyboardInterrupt):
        registry.names("encoder")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CALM", "1")
        assert {"mine", "mlp"} <= set(registry.names("encoder"))


def test_a_class_of_another_kind_is_refused():
    with pytest.raises(ConfigError, match="added as storage, but MlpEncoder's kind is encoder"):
        registry.add("storage", "mine", registry.get("encoder", "mlp"))


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(ConfigError, match="Did you mean 'hot_cold'"):
        registry.get("storage", "hotcold")
    with pytest.raises(ConfigError, match="Did you mean 'encoder'"):
        registry.names("encoders")


@pytest.mark.parametrize("kind", sorted(set(registry.kinds) - {"recipe"}))
def test_every_builtin_loads_and_is_found_by_its_class(kind):
    entries = registry.entries(kind)
    assert [registry.find(kind, entry.load()) for entry in entries] == entries


def test_the_command_lists_each_plugin_with_what_it_adds(install, cli):
    install("good", HOOK.format(name="mlp", then=""), version="2.5")
    install("broken", "import not_there")
    status, out, err = cli("plugins")
    assert (status, err) == (0, "")
    assert "broken 1.0 (failed)\n  ModuleNotFoundError" in out
    assert "good 2.5\n  encoder       mlp  Some layers" in out
    assert "rlkit has it too, so say good:mlp" in out
    listed = json.loads(cli("plugins --json").out)
    good = next(plugin for plugin in listed["plugins"] if plugin["name"] == "good")
    assert listed["api_version"] == API_VERSION
    assert (good["version"], good["status"], good["errors"]) == ("2.5", "loaded", [])
    assert [(added["kind"], added["name"]) for added in good["adds"]] == [("encoder", "mlp")]


def test_only_the_check_imports_what_was_added_lazily(install, cli):
    install("lazy", HOOK.format(name="a", then="registry.add('storage', 'b', 'lazy.gone:B')"))
    assert cli("plugins").status == 0
    status, out, _ = cli("plugins --check")
    assert status == 1
    assert "The storage 'b' of lazy cannot be imported" in out


def test_the_package_the_codec_and_the_listings_import_no_torch(install):
    install("good", GOOD)
    code = """if True:
        import contextlib, sys, rlkit.cli, rlkit.common.actions
        for command in ("plugins", "modules"):
            with contextlib.suppress(SystemExit):
                rlkit.cli.main([command])
        assert "torch" not in sys.modules
    """
    done = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)
    assert "good 1.0" in done.stdout
    assert "(from good)" in done.stdout
