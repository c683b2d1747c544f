import os
import sys
import textwrap

import pytest

from rlkit.plugin import registry
from tests.cli.conftest import cli  # noqa: F401


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package out as pip would, with a real entry point, for a registry that starts anew."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site))
    modules = []

    def install(package, source, version="1.0", **files):
        module = package.replace("-", "_")
        (site / module).mkdir()
        (site / module / "__init__.py").write_text(textwrap.dedent(source))
        for name, text in files.items():
            (site / module / name.replace("_", ".")).write_text(textwrap.dedent(text))
        info = site / f"{module}-{version}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n")
        (info / "entry_points.txt").write_text(f"[rlkit]\n{module} = {module}\n")
        modules.append(module)
        install.only(f"{os.environ['RLKIT_PLUGINS']},{package}")

    def only(names):
        monkeypatch.setenv("RLKIT_PLUGINS", names)
        monkeypatch.setattr(registry, "_entries", [])
        monkeypatch.setattr(registry, "_plugins", None)
        sys.path_importer_cache.pop(str(site), None)

    install.only, install.site = only, site
    yield install
    for name in [name for name in sys.modules if name.partition(".")[0] in modules]:
        del sys.modules[name]
