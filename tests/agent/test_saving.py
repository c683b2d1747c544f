import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import rlkit
from rlkit import Linear
from rlkit.agent import DQN, PPO, SAC
from rlkit.common.errors import ConfigError, RlkitError, RlkitWarning
from rlkit.kernels import references
from rlkit.run import read_metrics
from rlkit.xploit.encoder import MlpEncoder
from tests.agent.helpers import AGENTS, same, small
from tests.envs import Counter, Spaces

COLD = {"name": "hot_cold", "hot_capacity": 32}
RUNS = [
    (PPO, "CartPole-v1", {"encoder": "mlp"}),
    (PPO, "Pendulum-v1", {"num_workers": 2}),
    (PPO, "LunarLander-v3", {}),
    (DQN, "Taxi-v4", {"normalize_obs": False, "storage": "prioritized"}),
    (DQN, "CartPole-v1", {"storage": COLD, "target_every": 7}),
    (DQN, "CartPole-v1", {"wrappers": [{"name": "FrameStackObservation", "stack_size": 3}]}),
    (SAC, "Pendulum-v1", {"storage": COLD, "n_step": 3, "env_kwargs": {"g": 5.0}}),
]
RESUME = """
import sys, torch, rlkit
torch.set_num_threads(1)
for path in sys.argv[1:]:
    with rlkit.load(path) as agent:
        agent.train(90)
        agent.save(path)
"""


def test_resuming_in_a_new_process_is_exact(tmp_path):
    common = {"num_envs": 2, "normalize_obs": True, "normalize_reward": True}
    paths, expected = [tmp_path / str(n) for n in range(len(RUNS))], []
    for path, (cls, env, options) in zip(paths, RUNS, strict=True):
        with small(cls, env, lr=Linear(1e-2, 0, 500), **common | options) as agent:
            agent.train(90)
            agent.save(path)
            agent.train(90)
            expected.append(agent.state_dict())
    subprocess.run([sys.executable, "-c", RESUME, *paths], check=True)
    exact = [same(rlkit.load(path), state) for path, state in zip(paths, expected, strict=True)]
    assert exact == [True] * len(RUNS)


@pytest.mark.parametrize("cls", AGENTS)
def test_a_custom_encoder_with_dropout_resumes_exactly(cls, backend, tmp_path):
    def encoder():
        return nn.Sequential(nn.Linear(3 if cls is SAC else 4, 8), nn.Dropout(0.3))

    agent = small(cls, num_envs=2, encoder=encoder())
    agent.train(42)
    agent.save(tmp_path)
    with pytest.raises(ConfigError, match=r"Sequential.*rlkit\.load\(path, encoder="):
        rlkit.load(tmp_path)
    with pytest.raises(RlkitError, match="do not fit"):
        rlkit.load(tmp_path, encoder=nn.Identity())
    loaded = rlkit.load(tmp_path, encoder=encoder())
    agent.train(40)
    loaded.train(40)
    assert same(agent, loaded)


def test_a_checkpoint_moves_between_the_kernels_and_the_references(tmp_path):
    agent = small(DQN, storage="prioritized")
    agent.train(40)
    agent.save(tmp_path)
    agent.train(5)
    with references():
        loaded = rlkit.load(tmp_path)
        loaded.train(5)
    torch.testing.assert_close(loaded.state_dict(), agent.state_dict(), atol=1e-4, rtol=0)


def test_loading_needs_no_pickle_and_a_numpy_option_comes_back(tmp_path, monkeypatch):
    small(DQN, lr=np.float32(0.5), batch_size=np.int64(4)).save(tmp_path)
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.delattr(pickle, name)
    monkeypatch.delattr(torch, "load")
    options = rlkit.load(tmp_path).options
    assert (options.lr, options.batch_size, options.hidden) == (0.5, 4, (16,))


def test_what_cannot_be_saved_fails_at_save(tmp_path):
    class Mine(Linear):
        pass

    with pytest.raises(ConfigError, match="cannot be saved"):
        small(DQN, lr=Mine(1, 0, 10)).save(tmp_path / "saved")
    assert not (tmp_path / "saved").exists()


def test_normalisation_is_saved_and_evaluation_leaves_it_alone(tmp_path):
    env = Spaces(spaces.Box(980, 1020, (3,)), spaces.Box(-1, 1, (2,)))
    agent = small(SAC, env, normalize_obs=True)
    agent.train(60)
    before, obs = agent.state_dict(), np.float32([[990, 1000, 1010], [1010, 1000, 990]])
    agent.eval(2)
    assert same(before, agent)
    assert agent.actor.inputs(torch.from_numpy(obs)).abs().max() < 2
    np.testing.assert_array_equal(rlkit.load(agent.save(tmp_path)).act(obs), agent.act(obs))


def test_an_env_made_by_code_is_needed_only_to_play(tmp_path):
    small(DQN, lambda: Counter(3)).save(tmp_path)
    loaded = rlkit.load(tmp_path)
    assert loaded.act(np.zeros(1)) in (0, 1)
    with pytest.raises(ConfigError, match=r"rlkit\.load\(path, env="):
        loaded.eval(1)
    assert rlkit.load(tmp_path, Counter(4)).eval(2).returns.tolist() == [4, 4]
    with pytest.raises(ConfigError, match=r"observes Box\(4,\)"):
        rlkit.load(tmp_path, "CartPole-v1")


def test_an_unknown_env_starts_new_episodes_and_says_so(tmp_path):
    agent = small(DQN, Counter(10))
    agent.train(4)
    loaded = rlkit.load(agent.save(tmp_path), Counter(10))
    with pytest.warns(RlkitWarning, match="new episodes"):
        loaded.train(2)
    (rows,) = loaded.storage.contents()
    assert rows.obs[0][:, 0].tolist() == [0, 1, 2, 3, 0, 1]


def test_one_env_can_evaluate_an_agent_that_trained_on_many(tmp_path):
    loaded = rlkit.load(small(PPO).save(tmp_path), gym.make("CartPole-v1"))
    assert len(loaded.eval(3).returns) == 3
    with pytest.raises(ConfigError, match="trains on 8 envs"):
        loaded.train(8)


def test_without_its_replay_an_agent_refills_before_it_learns(tmp_path):
    agent = small(DQN)
    agent.train(40)
    loaded = rlkit.load(agent.save(tmp_path, replay=False))
    assert same(agent, loaded)
    loaded.train(20)
    assert (len(loaded.storage), loaded.updates) == (20, agent.updates + 20 - 16)


def test_an_unregistered_agent_or_module_is_supplied_at_load(tmp_path):
    class MyPPO(PPO):
        pass

    class MyEncoder(MlpEncoder):
        pass

    agent = small(MyPPO, "CartPole-v1", encoder=MyEncoder())
    agent.train(64)
    agent.save(tmp_path)
    with pytest.raises(ConfigError, match="agent=MyPPO"):
        rlkit.load(tmp_path, encoder=MyEncoder())
    assert same(agent, rlkit.load(tmp_path, agent=MyPPO, encoder=MyEncoder()))


def test_a_run_that_died_goes_on_from_its_checkpoint_with_no_row_twice(tmp_path):
    def crash(agent):
        if agent.steps == 55:
            raise MemoryError

    with pytest.raises(MemoryError):
        small(DQN, run_dir=tmp_path, log_every=10, save_every=30).train(70, callbacks=[crash])
    resumed = rlkit.load(tmp_path)
    resumed.train(resumed.target_steps - resumed.steps)
    assert [row["steps"] for row in read_metrics(tmp_path)] == list(range(0, 71, 10))


def test_what_is_frozen_stays_frozen(tmp_path):
    agent = small(DQN, encoder="mlp")
    agent.train(20)
    agent.encoder.requires_grad_(False)
    loaded = rlkit.load(agent.save(tmp_path))
    agent.train(10)
    loaded.train(10)
    assert same(agent, loaded)


def test_a_supplied_encoder_with_other_layers_gets_a_warning(tmp_path):
    small(DQN, encoder=nn.Sequential(nn.Linear(4, 8), nn.ReLU())).save(tmp_path)
    with pytest.warns(UserWarning, match="Linear, ReLU, but now has Linear, Tanh"):
        rlkit.load(tmp_path, encoder=nn.Sequential(nn.Linear(4, 8), nn.Tanh()))


def test_another_runs_checkpoint_is_not_overwritten(tmp_path):
    small(DQN, run_dir=tmp_path).train(20)
    with pytest.raises(rlkit.RlkitError, match="belongs to the run"):
        small(PPO).save(tmp_path / "checkpoint")
    assert rlkit.load(tmp_path).steps == 20


def test_a_run_that_fails_at_its_first_step_leaves_its_folder_free(tmp_path):
    with pytest.raises(rlkit.RlkitError, match="step 1"):
        small(SAC, env_kwargs={"g": "abc"}, run_dir=tmp_path).train(5)
    small(SAC, run_dir=tmp_path).train(5)
    assert rlkit.load(tmp_path).steps == 5


def test_an_error_in_a_callback_leaves_a_checkpoint(tmp_path):
    with pytest.raises(ZeroDivisionError):
        small(DQN, run_dir=tmp_path).train(50, callbacks=[lambda agent: 1 / (30 - agent.steps)])
    assert rlkit.load(tmp_path).steps == 30
