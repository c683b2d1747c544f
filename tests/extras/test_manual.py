"""The manual's examples that need the heavy suites."""

import pytest

from tests.manual.running import pages_to_run, run_page


@pytest.mark.parametrize("page", pages_to_run(with_extras=True))
def test_the_python_of_a_page_runs_in_order(page, tmp_path, monkeypatch):
    run_page(page, tmp_path, monkeypatch)
