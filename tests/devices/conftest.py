"""A test that takes `device` runs on the stand-in, and on CUDA where there is one."""

import inspect
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from tests.devices import worker
from tests.devices.stand_in import NAME

_WORKER = pytest.StashKey[ProcessPoolExecutor]()


@pytest.fixture(scope="package")
def stand_in(pytestconfig):
    """The stand-in's name. A test that gets it runs in the one process that has that device."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, worker.start) as pytestconfig.stash[_WORKER]:
        yield NAME


@pytest.fixture(params=["stand_in", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return "cuda" if request.param == "cuda" else request.getfixturevalue("stand_in")


def pytest_pyfunc_call(pyfuncitem):
    test = pyfuncitem.function
    given = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    if NAME not in (given.get("device"), given.get("stand_in")):
        return None
    module = f"tests.devices.{pyfuncitem.path.stem}"
    pool = pyfuncitem.config.stash[_WORKER]
    if failure := pool.submit(worker.call, module, test.__name__, given).result():
        pytest.fail(failure, pytrace=False)
    return True
