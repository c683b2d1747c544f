import pytest

from rlkit.language import LocalBackbone
from tests.language.models import tiny_model
from tests.language.server import llama_server


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def tiny(folder):
    """Makes a backbone with two random layers."""
    return lambda **options: LocalBackbone(folder, **options)


@pytest.fixture(scope="module")
def server():
    with llama_server() as running:
        yield running
