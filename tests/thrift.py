"""A pytest plugin that spares work which no test can observe."""

import gc
import os
import sys
from functools import cache

import pytest

#: What torch's ONNX exporter works out afresh in every export, in half of that export's time.
REPEATED = [
    ("torch.onnx._internal.exporter._registration", "ONNXRegistry", "from_torchlib"),
    ("torch._export", "utils", "_materialize_cpp_cia_ops"),
]


def pytest_configure():
    gc.set_threshold(20_000)
    os.fsync = os.fstat  # which also refuses a bad descriptor; only a power cut would tell


@pytest.fixture(scope="module", autouse=True)
def _settled_heap():
    """With torch and transformers loaded, a full collection would walk a million objects."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _exporter_remembers():
    for module, owner_name, name in REPEATED:
        owner = getattr(sys.modules.get(module), owner_name, None)
        function = getattr(owner, name, None)
        if function and not hasattr(function, "cache_info"):
            setattr(
                owner,
                name,
                staticmethod(cache(function)) if isinstance(owner, type) else cache(function),
            )
