import shutil
from functools import partial

import minari
import numpy as np
import pytest
from gymnasium import spaces
from offline_support import SMALL, Anything, Untouchable, same_weights
from rlkit_offline import BC, IQL, TD3BC, record

import rlkit
from rlkit.common.errors import ConfigError, DataError
from rlkit.run import read_metrics

ROWS = 60  # in the fixture `pendulum`
SCALED = {"normalize_obs": True, "normalize_reward": True, **SMALL}
NESTED = spaces.Dict(
    [("z", spaces.Box(-1, 1, (2,))), ("a", spaces.Tuple([spaces.Discrete(3, start=1)]))]
)
ACTIONS = {
    "unbounded": spaces.Box(-np.inf, np.inf, (2,)),
    "choices": spaces.MultiDiscrete([2, 3]),
    "flags": spaces.MultiBinary(2),
    "nested": NESTED,
}


@pytest.mark.parametrize("cls", [BC, IQL, TD3BC])
def test_offline_a_step_is_an_update_and_no_env_is_played(cls):
    dataset = record("random", "some-v0", 2, env=Anything).id
    agent = cls(Untouchable, dataset=dataset, num_envs=2, **SMALL)
    agent.train(6)
    assert (agent.steps, agent.updates, len(agent.storage)) == (6, 6, 6)


@pytest.mark.parametrize("cls", [BC, IQL])
@pytest.mark.parametrize("name", ACTIONS)
def test_bc_and_iql_take_any_spaces(cls, name):
    env = partial(Anything, NESTED, ACTIONS[name])
    agent = cls(env, dataset=record("random", "some-v0", 2, env=env).id, **SMALL)
    agent.train(2)
    assert agent.eval(1).mean_return == 3


@pytest.mark.parametrize(
    "modules",
    [
        {"encoder": "mlp", "planner": "recurrent", "n_step": 2},
        {"planner": "latent", "storage": {"name": "hot_cold", "hot_capacity": 16}},
        {"storage": "prioritized", "reward": "re3", "augmentation": "gaussian_noise"},
    ],
    ids=lambda modules: "-".join(modules),
)
@pytest.mark.parametrize("cls", [BC, IQL, TD3BC])
def test_every_network_learns_with_other_modules(pendulum, cls, modules):
    if cls is BC:
        modules = {k: v for k, v in modules.items() if k not in ("reward", "n_step")}
    agent = cls(dataset=pendulum, **SMALL, **modules)
    before = agent.state_dict()
    agent.train(4)
    after = agent.state_dict()
    for name, _ in agent.actor.named_parameters():
        assert not after[name].equal(before[name]), name


@pytest.mark.parametrize("cls", [IQL, TD3BC])
def test_going_online_later_equals_having_planned_it(pendulum, tmp_path, cls):
    planned = cls(dataset=pendulum, offline_steps=10, **SCALED)
    planned.train(35)
    first = cls(dataset=pendulum, run_dir=tmp_path / "run", eval_every=5, **SCALED)
    first.train(10)
    rlkit.load(tmp_path / "run").go_online()
    later = rlkit.load(tmp_path / "run")
    later.train(25)
    assert same_weights(planned, later)
    assert (later.updates, len(later.storage)) == (35, ROWS + 25)
    rows = read_metrics(tmp_path / "run")
    assert [row["steps"] for row in rows if "eval_return" in row] == list(range(0, 36, 5))


def test_it_goes_online_with_workers_under_a_scheduler(pendulum):
    how = {"num_envs": 2, "num_workers": 1, "scheduler": "bandwidth_aware", "offline_steps": 4}
    with IQL(dataset=pendulum, **SMALL, **how) as agent:
        agent.train(12)
        assert (agent.updates, len(agent.storage)) == (12, ROWS + 8)


def test_a_checkpoint_trains_evaluates_and_exports_without_the_data_set(pendulum, root, tmp_path):
    agent = IQL(f"minari/{pendulum}", **SCALED)
    agent.train(4)
    agent.save(tmp_path / "whole")
    agent.save(tmp_path / "light", replay=False)
    shutil.rmtree(root)

    whole, light = rlkit.load(tmp_path / "whole"), rlkit.load(tmp_path / "light")
    light.export(tmp_path / "policy.onnx")
    with pytest.raises(DataError, match="There is no data set"):
        light.train(1)
    with rlkit.deploy.load(tmp_path / "policy.onnx") as policy:
        played = record(policy, "exported-v0", 1)[0]
    assert played.actions == pytest.approx(agent.act(played.observations[:-1]), abs=1e-5)
    assert len(played) == 20
    agent.train(4)
    whole.train(4)
    assert same_weights(agent, whole)


def test_the_normaliser_counts_the_data_once_however_often_it_is_read(pendulum, tmp_path):
    agent = IQL(dataset=pendulum, **SCALED)
    agent.train(1)
    agent = rlkit.load(agent.save(tmp_path / "light", replay=False))
    agent.train(1)
    seen = np.concatenate([episode.observations[:-1] for episode in minari.load_dataset(pendulum)])
    moments = agent.actor.inputs.moments["obs"]
    assert moments.count == len(agent.storage) == ROWS
    assert moments.mean == pytest.approx(seen.mean(0), abs=1e-5)


def test_finetune_takes_the_critics_to_another_data_set_or_online(pendulum):
    agent = IQL(dataset=pendulum, **SMALL)
    agent.train(4)
    other = agent.finetune(dataset=record(agent, "own-v0", 1).id)
    assert other.value(np.ones(3)) == agent.value(np.ones(3))
    other.train(2)
    online = agent.finetune(f"minari/{pendulum}", offline_steps=0)
    online.train(2)
    assert (len(other.storage), len(online.storage)) == (20, ROWS + 2)


def test_swapping_modules_keeps_the_data_and_the_phase(pendulum):
    agent = IQL(dataset=pendulum, **SMALL)
    agent.train(2)
    agent.go_online().set(storage="prioritized", encoder="mlp").train(3)
    assert len(agent.storage) == ROWS + 3


@pytest.mark.parametrize(
    ("cls", "options", "message"),
    [
        (IQL, {"dataset": None}, "was given none"),
        (IQL, {"dataset": "../up-v0"}, "not a Minari id"),
        (IQL, {"dataset": "no-version"}, "not a Minari id"),
        (IQL, {"expectile": 1}, "expectile=1"),
        (TD3BC, {"learning_starts": 5}, "starts from a data set"),
        (BC, {"gamma": 0.5}, "reads no rewards"),
        (BC, {"offline_steps": 0}, "cannot go online"),
        (BC, {"reward": "re3"}, "no use for a reward"),
    ],
)
def test_an_option_that_cannot_work_is_refused(cls, options, message):
    with pytest.raises(ConfigError, match=message):
        cls(Anything, **{"dataset": "some-v0"} | options)


def test_bc_refuses_to_go_online_and_stays_usable(pendulum):
    agent = BC(dataset=pendulum, **SMALL)
    with pytest.raises(ConfigError, match="cannot go online"):
        agent.go_online()
    agent.train(2)
    assert len(agent.storage) == ROWS
