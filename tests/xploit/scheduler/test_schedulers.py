import heapq
import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import rlkit
from rlkit.common.errors import ConfigError, RlkitError, TrainingError
from rlkit.xploit.scheduler import (
    BandwidthAwareScheduler,
    BandwidthEfficiencyTracker,
    FifoScheduler,
)


def simulate(scheduler, costs, values=None, steps=4000):
    """Runs rollouts of fixed costs on a made-up clock. Returns their steps and the time taken."""
    worth = values and (lambda keys: [values[key] for key in keys])
    now, running, counts = 0.0, [], Counter()
    for key in range(len(costs)):
        scheduler.submit(key, now)
    for _ in range(steps):
        for key in scheduler.admit(now, worth=worth):
            heapq.heappush(running, (now + costs[key], key))
        assert len(running) == min(scheduler.max_concurrent, len(costs))
        now, key = heapq.heappop(running)
        scheduler.finish(key, costs[key])
        scheduler.submit(key, now)
        counts[key] += 1
    return [counts[key] for key in range(len(costs))], now


def queued(scheduler, keys="abc", **costs):
    for key in keys:
        scheduler.submit(key, 0.0, costs.get(key))
    return scheduler


def test_one_step_and_one_update_give_the_reference_efficiency():
    tracker = BandwidthEfficiencyTracker()
    assert tracker.snapshot().eta_bw == 0
    tracker.record_rollout_step(0.5, 64, 48)
    tracker.record_learner_update(-0.02)
    assert tracker.snapshot().eta_bw == pytest.approx(0.5 / (64 * 65 / 2 - 48 * 49 / 2 + 0.02))
    assert tracker.snapshot().total_bandwidth_saved == 48 * 49 / 2


def test_single_steps_add_up_as_arrays_of_them_do():
    reward, seq_len, reuse_len = np.random.default_rng(0).integers(0, 9, (3, 5000))
    single, whole = BandwidthEfficiencyTracker(), BandwidthEfficiencyTracker()
    for step in zip((reward / 2).tolist(), seq_len.tolist(), reuse_len.tolist(), strict=True):
        single.record_rollout_step(*step)
    whole.record_rollout_step(reward / 2, seq_len, reuse_len)
    reused = np.minimum(seq_len, reuse_len)
    assert single.snapshot() == whole.snapshot()
    assert whole.snapshot().total_bandwidth_saved == (reused * (reused + 1) / 2).sum()


@pytest.mark.parametrize("step", [(np.nan, 1, 0), (1.0, -1, 0), (1.0, 1.5, 0), ([1, 2], 3, 0)])
def test_a_bad_step_is_refused_and_changes_no_total(step):
    tracker = BandwidthEfficiencyTracker()
    with pytest.raises(RlkitError):
        tracker.record_rollout_step(*step)
    with pytest.raises(ConfigError, match="finite"):
        tracker.record_learner_update(np.inf)
    assert tracker.snapshot() == BandwidthEfficiencyTracker().snapshot()


def test_compute_priority_is_the_literal_formula():
    priority = BandwidthAwareScheduler().compute_priority(-2.0, 128, 400.0, 96)
    assert priority == pytest.approx(-2 / (3600 + 400 + 1e-6), rel=1e-12)


def test_fifo_shares_steps_equally_whatever_they_cost():
    counts, _ = simulate(FifoScheduler(1), [1, 2, 3, 10], values=[9, 0, 0, 0])
    assert counts == [1000] * 4


@pytest.mark.parametrize("floor", [0.1, 0.25, 0.5, 1.0])
def test_costly_rollouts_get_their_floor_share_and_cheap_ones_the_rest(floor):
    scheduler = BandwidthAwareScheduler(2, floor_share=floor, deadline=1e9)
    counts, _ = simulate(scheduler, [1] * 4 + [3] * 4)
    assert counts[4:] == pytest.approx([4000 * floor / 8] * 4, abs=3)
    assert scheduler.metrics()["min_env_share"] == min(counts) / 4000


@pytest.mark.parametrize("values", [(1, 2, 3), (-3e6, -2e6, -1e6), (-1e-9, 0, 1e-9)])
def test_higher_worth_goes_first_at_any_sign_and_scale(values):
    assert queued(BandwidthAwareScheduler(2)).admit(0.0, worth=lambda _: values) == ["c", "b"]


@pytest.mark.parametrize("value", [-1, 0, 1])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_at_equal_worth_the_cheapest_goes_first(value, unit):
    scheduler = queued(BandwidthAwareScheduler(2), a=3 * unit, b=unit, c=2 * unit)
    assert scheduler.admit(0.0, worth=lambda _: [value] * 3) == ["b", "c"]


def test_waiting_raises_priority_before_the_deadline():
    scheduler = queued(BandwidthAwareScheduler(1), "a", a=1.1)
    scheduler.submit("b", 0.5, cost=1.0)
    assert scheduler.admit(0.5) == ["a"]


def test_the_deadline_bounds_every_wait_without_a_floor():
    waits = []
    for deadline in (20.0, 1e9):
        scheduler = BandwidthAwareScheduler(1, deadline=deadline, floor_share=0)
        counts, _ = simulate(scheduler, [1] * 4, values=[100, 100, -100, -100])
        waits.append(scheduler.metrics()["max_wait"] if min(counts) else np.inf)
    assert waits[0] <= 20 + 3  # the other three may be overdue too
    assert waits[1] == np.inf


def test_worth_is_asked_only_for_a_choice_and_once_a_step():
    asked = []

    def worth(keys):
        asked.append(keys)
        return [0.0] * len(keys)

    assert queued(FifoScheduler(1)).admit(0.0, worth=worth) == ["a"]
    assert queued(BandwidthAwareScheduler(3)).admit(0.0, most=2, worth=worth) == ["a", "b"]
    assert not asked
    scheduler = queued(BandwidthAwareScheduler(1))
    scheduler.finish(*scheduler.admit(0.0, worth=worth))
    queued(scheduler, "a").admit(0.0, worth=worth)
    assert scheduler.admit(0.0, worth=worth) == []
    assert asked == [["a", "b", "c"], ["a"]]


def test_forgotten_requests_leave_nothing_behind():
    scheduler = queued(BandwidthAwareScheduler(1), a=1.0)
    scheduler.admit(0.0, worth=lambda keys: [1.0] * len(keys))
    for key in "abc":
        scheduler.forget(key)
    tables = {name: x for name, x in vars(scheduler).items() if isinstance(x, dict | set) and x}
    assert tables.keys() == {"config"}


def test_restarts_are_bounded_for_each_rollout():
    scheduler = FifoScheduler(max_restarts=2)
    assert [scheduler.allow_restart(key) for key in "aaba"] == [True, True, True, False]
    assert scheduler.metrics()["restarts"] == 3


def test_the_metrics_survive_json():
    scheduler, loaded = BandwidthAwareScheduler(1), BandwidthAwareScheduler(1)
    simulate(scheduler, [1, 1], steps=4)  # the waits are 0, 1, 1, 1
    scheduler.tracker.record_rollout_step(7.0, 3, 2)
    scheduler.record_update(0.5)
    loaded.load_state_dict(json.loads(json.dumps(scheduler.state_dict())))
    waits = {"mean_wait": 0.75, "max_wait": 1, "restarts": 0, "min_env_share": 0.5}
    assert loaded.metrics() == {"eta_bw": 7 / 3.5, "bandwidth_saved": 3, **waits}


class Greedy(FifoScheduler):
    def choose(self, count, now, worth):
        return list(self.waiting)


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda s: s.submit("a", 0.0), ConfigError, "already has a step"),
        (lambda s: s.submit("d", 0.0, cost=-1), ConfigError, "cost must be"),
        (lambda s: s.finish("a"), ConfigError, "no step running"),
        (lambda s: s.admit(0.0, worth=lambda _: [1]), ConfigError, "one number for each"),
        (lambda s: s.admit(0.0, worth=lambda _: [1, np.nan, 1]), TrainingError, "'b' is not"),
        (lambda _: queued(Greedy(1)).admit(0.0), ConfigError, "must return 1 different"),
        (lambda _: FifoScheduler(0), ConfigError, "max_concurrent must be"),
    ],
)
def test_misuse_is_refused_with_the_queue_unchanged(misuse, error, message):
    scheduler = queued(BandwidthAwareScheduler(1))
    with pytest.raises(error, match=message):
        misuse(scheduler)
    assert (list(scheduler.waiting), scheduler.running) == (list("abc"), set())


def test_schedulers_are_registered_and_need_no_torch():
    assert rlkit.registry.get("scheduler", "fifo") is FifoScheduler
    assert rlkit.registry.get("scheduler", "bandwidth_aware") is BandwidthAwareScheduler
    program = "import sys, rlkit.xploit.scheduler; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
