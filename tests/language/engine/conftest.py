import pytest

from tests.language.models import tiny_model

SLOT_BYTES = (2 * 2 * 2 * 8 + 32) * 4  # layers, K and V, heads, their width; and the final state


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    pytest.importorskip("transformers")
    return tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def make(folder):
    """Makes backbones whose cache holds `slots` tokens. They share the slow-loading tokenizer."""
    from rlkit.language import LocalBackbone

    tokenizer = LocalBackbone(folder).tokenizer

    def make(slots=4096, **options):
        backbone = LocalBackbone(folder, cache_bytes=slots * SLOT_BYTES, device="cpu", **options)
        backbone._source.tokenizer = tokenizer
        return backbone

    return make


@pytest.fixture
def backbone(make):
    return make()
