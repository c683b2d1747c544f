import warnings

import pytest

from rlkit.report import write_report
from tests.cli.conftest import cli  # noqa: F401
from tests.report.support import awkward


@pytest.fixture(scope="session")
def awkward_report(tmp_path_factory):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # a missing glyph, or a layout that collapsed
        return write_report(awkward(), tmp_path_factory.mktemp("awkward"))
