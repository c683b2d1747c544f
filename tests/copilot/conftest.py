import pytest

from tests.cli.conftest import cli
from tests.plugin.conftest import install

__all__ = ["cli", "install"]


@pytest.fixture(scope="session")
def cache_home(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def own_cache(cache_home, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_home))
    monkeypatch.delenv("RLKIT_MAX_COST", raising=False)
