from functools import partial
from itertools import cycle

import numpy as np
import pytest
from offline_support import LURE, Anything, Fork, by_minari
from rlkit_offline import BC, IQL, TD3BC, record

QUICK = {"hidden": (16,), "batch_size": 64, "lr": 1e-2}
GOES = 1 / 3  # the share of actions that go on, in each place


def mixed(continuous):
    """The data's policy earns less by going on than by stopping, and mostly stops."""
    go, stop = ([1.0], [-1.0]) if continuous else (1, 0)
    turns = [cycle([go, stop, stop]) for _ in range(2)]
    env = partial(Fork, continuous)
    return env, record(lambda place: next(turns[place]), "fork-v0", 18, env=env).id


@pytest.mark.parametrize("continuous", [False, True])
def test_on_mixed_data_iql_finds_the_best_return_and_bc_the_commonest(continuous):
    env, dataset = mixed(continuous)
    bc = BC(env, dataset=dataset, **QUICK)
    iql = IQL(env, dataset=dataset, expectile=0.9, beta=10, tau=0.1, gamma=0.9, **QUICK)
    bc.train(100)
    iql.train(250)
    assert bc.eval(1).mean_return == pytest.approx(LURE)
    assert iql.eval(1).mean_return == 1
    expectile = 0.9 * GOES / (0.9 * GOES + 0.1 * (1 - GOES))  # of a coin that pays 0 or 1
    assert iql.value(1) == pytest.approx(expectile, abs=0.05)


def test_td3_bc_improves_on_the_data_unless_alpha_is_0():
    env, dataset = mixed(continuous=True)
    free, tied = (TD3BC(env, dataset=dataset, alpha=a, tau=0.1, **QUICK) for a in (10, 0))
    free.train(250)
    tied.train(100)
    assert free.eval(1).mean_return == 1
    assert tied.act(0) == pytest.approx(GOES - (1 - GOES), abs=0.15)


@pytest.mark.parametrize(
    ("terminated", "truncated", "value"), [(True, False, 1), (False, True, 2), (False, False, 2)]
)
def test_only_a_termination_ends_the_return(terminated, truncated, value):
    """One state pays 1 and leads to itself, so with γ = 1/2 it is worth 2 if it goes on."""
    step = {"observations": np.ones((2, 2), np.float32), "actions": np.zeros((1, 1), np.float32)}
    step |= {"rewards": [1.0], "terminations": [terminated], "truncations": [truncated]}
    agent = IQL(Anything, dataset=by_minari("loop-v0", step), gamma=0.5, tau=0.5, **QUICK)
    agent.train(150)
    assert agent.value(np.ones(2)) == pytest.approx(value, abs=0.05)
