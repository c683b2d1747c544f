"""Marks for the tests that AddressSanitizer's own allocator would fail."""

import os

import pytest

BUILD = os.environ.get("RLKIT_SANITIZED")

measures_memory = pytest.mark.skipif(bool(BUILD), reason="ASan holds on to freed memory")
forks_among_threads = pytest.mark.skipif(
    bool(BUILD), reason="ASan's allocator can stay locked in a forked child"
)
