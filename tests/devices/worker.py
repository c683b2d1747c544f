"""The process that has the stand-in device."""

import importlib
import traceback

import pytest
import torch


def start():
    from tests.devices import stand_in, stand_in_cuda

    torch.set_num_threads(1)
    stand_in.install()
    stand_in_cuda.install()


def call(module, test, arguments):
    """The traceback of the test's failure, or None."""
    try:
        getattr(importlib.import_module(module), test)(**arguments)
    except (Exception, pytest.fail.Exception):
        return traceback.format_exc()
    return None
