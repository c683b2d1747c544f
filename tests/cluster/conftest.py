"""These tests start Ray, so they run under .ci/loopback: make test-cluster."""

import os

import pytest

from tests.cluster.support import alive_actors, two_nodes, until

if not os.environ.get("RLKIT_LOOPBACK"):
    pytest.exit("Ray would reach beyond this machine. Run these with .ci/loopback.", 4)


@pytest.fixture(scope="module")
def nodes():
    """A real cluster of two nodes, which this process has joined."""
    with two_nodes() as cluster:
        yield cluster


@pytest.fixture
def address(nodes):
    """That cluster's address. No actor may outlive the test."""
    yield nodes.address
    assert until(lambda: not alive_actors()), alive_actors()
