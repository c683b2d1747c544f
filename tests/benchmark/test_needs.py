import sys

import pytest

from rlkit.benchmark import Benchmark
from rlkit.benchmark.needs import Needs, Share, for_a_check, shortage
from rlkit.common.errors import ConfigError, MissingExtraError, RlkitWarning


@pytest.mark.parametrize(
    ("arguments", "shares"),
    [
        ({"device": "auto"}, [(2, 0)]),
        ({"device": "cuda", "num_workers": 3, "num_learners": 2}, [(2 + 3 + 1, 2)]),
        ({"num_actors": 2, "actor_cpus": 0}, [(2, 0)]),
        ({"num_actors": 1, "num_learners": 2, "device": "cuda"}, [(2, 1), (1, 0), (1, 1)]),
        (
            {"num_actors": 2, "num_inference_workers": 1, "inference_device": "cuda"},
            [(2, 0), (1, 0), (1, 0), (1, 1)],
        ),
    ],
)
def test_a_run_reserves_room_for_each_of_its_processes(arguments, shares):
    assert Needs.of(arguments).shares(threads=2) == shares


def test_room_is_counted_node_by_node():
    nodes = [Share(4), Share(4, 1)]
    assert shortage([Share(4), Share(3), Share(1, 1)], nodes) is None
    assert "reserves 5 CPUs, but" in shortage([Share(5)], nodes)
    assert "reserves 2 × 1 CPU and 1 GPU, but" in shortage([Share(1, 1)] * 2, nodes)


@pytest.mark.parametrize("setting", [{"device": "cuda:1"}, {"ray_address": "auto"}])
def test_a_run_cannot_choose_its_own_place_on_a_cluster(setting):
    with pytest.raises(ConfigError, match=next(iter(setting))):
        for_a_check(setting)


def test_local_runs_that_would_each_start_a_ray_say_so(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with pytest.warns(RlkitWarning, match="starts a Ray of its own"):
        Benchmark("ppo", "CartPole-v1", set={"num_actors": 2}, recipes=False).check()


def test_a_missing_ray_or_an_empty_address_is_named_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    benchmark = Benchmark("ppo", "CartPole-v1")
    with pytest.raises(MissingExtraError, match=r"\[ray\] extra"):
        benchmark.run(tmp_path / "b", ray_address="auto")
    with pytest.raises(ConfigError, match="address is empty"):
        benchmark.run(tmp_path / "b", ray_address="")
    assert not (tmp_path / "b").exists()
