import os
import signal

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["RLKIT_PLUGINS"] = "none"  # whatever else is installed

import pytest
import torch
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.thrift"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")
torch.set_num_threads(1)
# A shell's background job ignores Ctrl-C, and so would the scripts that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=["native", "reference"])
def backend(request):
    """Runs the test once on the C++ kernels and once on their references."""
    from rlkit.kernels import kernels_available, references

    if request.param == "reference":
        with references():
            yield request.param
    elif kernels_available():
        yield request.param
    elif os.environ.get("RLKIT_NATIVE") == "0":
        pytest.skip("RLKIT_NATIVE=0")
    else:
        pytest.fail("rlkit_native is not built")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture
def nothing_is_left():
    """No worker outlives the test."""
    from tests.rollout.support import leftovers

    yield
    assert not leftovers()
