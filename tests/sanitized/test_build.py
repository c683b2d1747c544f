"""`make test-sanitized` starts with these, to show that a fault in a kernel would fail it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from rlkit.kernels.backend import kernels_available, native
from tests.sanitized.marks import BUILD

pytestmark = pytest.mark.skipif(not BUILD, reason="make test-sanitized runs these")


def test_the_kernels_in_use_are_the_sanitized_ones():
    assert kernels_available()
    assert Path(native.__file__).parent.samefile(BUILD)
    mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    assert {file for file in mapped if "/rlkit_native." in file} == {
        os.path.realpath(native.__file__)
    }


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("overflow_heap", "AddressSanitizer: heap-buffer-overflow"),
        ("overflow_table", "AddressSanitizer: heap-buffer-overflow"),
        ("overflow_span", "Assertion '__idx < size()' failed"),
        ("overflow_integer", "signed integer overflow"),
    ],
)
def test_a_planted_fault_ends_the_process(fault, report):
    program = f"import rlkit_native; rlkit_native.planted.{fault}(8)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode
    assert report in done.stderr
