import os

import pytest

from rlkit.language.remote import dispatch
from tests.language.remote.double import backbone_for, serving


@pytest.fixture(autouse=True)
def no_settings_from_this_machine(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "RLKIT_MAX_COST", "RLKIT_SEND_KEYS")):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that each back-off asked for. None of them passes."""
    asked = []

    async def record(seconds):
        asked.append(seconds)

    monkeypatch.setattr(dispatch, "sleep", record)
    return asked


@pytest.fixture(params=["openai", "anthropic"])
def protocol(request):
    return request.param


@pytest.fixture
def double():
    with serving() as double:
        yield double


@pytest.fixture
def make(protocol, double):
    """Makes backbones for each protocol, by default against the double."""
    made = []

    def make(url=double.url, **options):
        made.append(backbone_for(protocol, url, **options))
        return made[-1]

    yield make
    for backbone in made:
        backbone.close()
