import time
from contextlib import contextmanager

CPUS = 8  # that each node declares


@contextmanager
def two_nodes():
    import ray
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        add_node(cluster, include_dashboard=False)
        add_node(cluster)
        ray.init(cluster.address, logging_level="ERROR")
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()


def add_node(cluster, **options):
    return cluster.add_node(
        num_cpus=CPUS, node_ip_address="127.0.0.1", object_store_memory=2**28, **options
    )


def alive_actors(kind=""):
    """Ray's records of the living actors whose class's name has `kind` in it."""
    from ray._private.state import actors

    return [a for a in actors().values() if a["State"] != "DEAD" and kind in a["ActorClassName"]]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return result
