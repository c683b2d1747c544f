"""Several learners against one, with real followers."""

import gc
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest
import torch
from torch import nn

import rlkit
from rlkit import agent as agents
from rlkit.agent import PPO
from rlkit.agent.learners import checks
from rlkit.agent.learners.splitting import divide, rows_of
from rlkit.agent.parts.minibatch import Minibatch
from rlkit.common.errors import ConfigError, RlkitWarning, TrainingError
from rlkit.run import read_metrics
from rlkit.xploit.planner import History
from tests.agent.learners_support import (
    OFF_POLICY,
    ON_POLICY,
    TOLERANCE,
    Centred,
    Mortal,
    Noisy,
    Normed,
    Pictures,
    Poisoned,
    WronglyCentred,
    counting_shares,
    distance,
    untimed,
)

pytestmark = pytest.mark.slow

CART, PENDULUM = "CartPole-v1", "Pendulum-v1"
NORMALIZED = {"normalize_obs": True, "normalize_reward": True}
IN_STEP = {"scheduler": None}  # under a scheduler, the order of the rows depends on timing
FALLING = {"lr": rlkit.Linear(2e-3, 1e-4, steps=70), "clip_range": rlkit.Linear(0.1, 0, steps=70)}
CASES = {
    "ppo": (PPO, PENDULUM, NORMALIZED | FALLING),
    "ppo with target_kl": (PPO, CART, {"target_kl": 1e-4, "lr": 3e-3}),
    "ppo with a GRU": (PPO, CART, {"planner": {"name": "recurrent", "span": 3, "plan_dim": 4}}),
    "a2c": (agents.A2C, CART, {"normalize_advantage": True}),
    "impala": (agents.IMPALA, CART, IN_STEP | {"storage": "uniform"}),
    "echorl": (agents.EchoRL, CART, IN_STEP | NORMALIZED | {"planner": {"window": 3}}),
    "ppg": (agents.PPG, CART, {"aux_every": 2, "aux_epochs": 1}),
    "drac": (agents.DrAC, CART, {"augmentation": {"name": "gaussian_noise", "sigma": 0.5}}),
    "drdaac": (agents.DrDAAC, CART, {"value_epochs": 1}),
    "grpo": (agents.GRPO, CART, {"group_size": 2, "num_steps": 39}),
    "dqn": (agents.DQN, CART, {"storage": "prioritized", "target_every": 7, "lr": 1e-3}),
    "dqn with a planner": (
        agents.DQN,
        CART,
        {"storage": "hot_cold", "planner": "latent", "augmentation": "amplitude_scaling"},
    ),
    "sac": (agents.SAC, PENDULUM, NORMALIZED),
    "discrete sac": (agents.SACDiscrete, CART, {}),
    "ddpg": (agents.DDPG, PENDULUM, {}),
    "td3": (agents.TD3, PENDULUM, {"tau": 0.3}),
    "drqv2": (agents.DrQv2, Pictures, {"augmentation": "shift", "lr": 1e-3}),
    # The critic's bias has no gradient but rounding, which a small eps would make a whole step.
    "a user's own": (Centred, CART, {"vf_coef": 0, "adam_eps": 1e-2}),
}


def make(cls, env=CART, **options):
    return cls(env, **(ON_POLICY if "num_epochs" in dir(cls.Options) else OFF_POLICY) | options)


@pytest.fixture(scope="module")
def lend():
    """Makes agents with three learners. To save time, they take turns with the same followers."""
    spare = []

    @contextmanager
    def lent(cls, env=CART, **options):
        agent = make(cls, env, num_learners=3, **options)
        if spare:
            with spare.pop() as last:
                agent._crew.link = last._crew.link
                agent._crew._followers.enter_context(last._crew._followers.pop_all())
        spare.append(agent)
        yield agent

    yield lent
    for agent in spare:
        agent.close()


@pytest.mark.parametrize("case", CASES)
def test_three_learners_reach_the_weights_and_metrics_of_one(case, lend):
    cls, env, options = CASES[case]
    steps = 156 if case == "grpo" else 78 if "num_epochs" in dir(cls.Options) else 44
    with make(cls, env, **options) as one, lend(cls, env, **options) as three:
        start, expected = one.state_dict(), one.train(steps)
        with counting_shares(three) as rows:
            metrics = three.train(steps)
    assert len(rows) >= 0.9 * one.updates > 0
    assert distance(one, three) < TOLERANCE < distance(one, start) / 10
    assert untimed(metrics) == pytest.approx(untimed(expected), rel=2e-3, abs=1e-5)


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_learners_on_their_own_gpus_add_up_by_nccl():
    with make(PPO, device="cuda") as one, make(PPO, device="cuda", num_learners=2) as two:
        one.train(78), two.train(78)
        assert two._crew.link._nccl is not None
    assert distance(one, two) < 10 * TOLERANCE


def test_a_statistic_of_only_one_share_would_give_other_weights(lend, monkeypatch):
    monkeypatch.setattr(checks, "_PASSES", 0)
    with make(WronglyCentred, vf_coef=0) as one, lend(WronglyCentred, vf_coef=0) as three:
        one.train(78), three.train(78)
    assert distance(one, three) > 5 * TOLERANCE


def test_a_batch_with_fewer_rows_than_learners_is_learned_from_alone(lend):
    options = {"num_steps": 4, "batch_size": 3}  # so batches have 3, 3 and 2 rows
    with make(PPO, **options) as one, lend(PPO, **options) as three, counting_shares(three) as rows:
        one.train(24), three.train(24)
    assert len(rows) == one.updates * 2 // 3
    assert distance(one, three) < TOLERANCE


def test_followers_keep_up_with_callbacks_swaps_and_resets(lend):
    class Meddling(rlkit.Callback):
        def on_step(self, agent):
            weight = next(agent.policy.parameters())
            if agent.steps == 30:
                weight.data.mul_(0.5)
                agent.optimizer.lr = 5e-3
            weight.requires_grad_(not 50 < agent.steps < 60)

    def history(agent):
        agent.train(104, callbacks=[Meddling()])
        yield agent.state_dict()
        torch.manual_seed(0)
        agent.set(encoder=nn.Sequential(nn.Linear(4, 6), nn.LayerNorm(6))).train(52)
        yield agent.state_dict()
        agent.reset().train(52)
        yield agent.state_dict()

    with make(PPO) as one, lend(PPO) as three, counting_shares(three):
        assert max(map(distance, history(one), history(three))) < TOLERANCE


def test_a_layer_that_was_put_in_eval_mode_is_so_on_the_followers(lend):
    with make(PPO, encoder=Normed()) as one, lend(PPO, encoder=Normed()) as three:
        for agent in (one, three):
            agent.encoder.layers[1].eval()
            agent.train(52)
    assert distance(one, three) < TOLERANCE


def test_a_checkpoint_does_not_depend_on_the_number_of_learners(lend, tmp_path):
    with make(agents.SAC, PENDULUM) as one, lend(agents.SAC, PENDULUM) as three:
        one.train(44), three.train(30)
        three.save(tmp_path / "three")
    with rlkit.load(tmp_path / "three") as loaded:
        loaded.eval(1)
        assert loaded.options.num_learners == 3
        assert loaded._crew.link is None
    with rlkit.load(tmp_path / "three", num_learners=1) as loaded:
        loaded.train(14)
        assert distance(one, loaded) < TOLERANCE


def test_an_update_that_a_death_cuts_short_is_made_once_and_the_follower_is_replaced(lend):
    with make(Mortal, PENDULUM) as one, lend(Mortal, PENDULUM) as three:
        three.dies_in, expected = 5, one.train(36)
        with counting_shares(three) as rows, pytest.warns(RlkitWarning, match="was lost") as seen:
            metrics = three.train(36)
    assert len(seen) == 1
    assert len(rows) == one.updates
    assert three.critic_optimizer.steps == three.actor_optimizer.steps == one.updates
    assert distance(one, three) < TOLERANCE
    assert untimed(metrics) == pytest.approx(untimed(expected), rel=2e-3, abs=1e-5)


def test_a_gradient_that_is_not_finite_on_one_follower_is_not_applied(lend):
    with make(Poisoned) as one, lend(Poisoned) as three:
        for agent in (one, three):
            with pytest.raises(TrainingError, match="gradient is not finite"):
                agent.train(78)
    assert three.updates == 3
    assert distance(one, three) < TOLERANCE


def test_an_update_that_wrongly_claims_to_be_shareable_is_refused_and_does_no_harm():
    class Stop(Exception):
        pass

    def stop_after_two():
        if one.updates == 2:
            raise Stop

    with make(WronglyCentred) as one, make(WronglyCentred, num_learners=2) as two:
        with pytest.raises(ConfigError, match=r"WronglyCentred\.update does not give the update"):
            two.train(78)
        one._pump = stop_after_two
        with pytest.raises(Stop):
            one.train(78)
    assert two.updates == 2
    assert distance(one, two) == 0


def test_draws_from_torchs_global_generator_are_refused():
    with make(Noisy, num_learners=2) as agent:
        start = agent.state_dict()
        with pytest.raises(ConfigError, match="torch's global generator"):
            agent.train(26)
    assert distance(agent, start) == 0
    assert agent._crew.link is None


def test_dropping_an_agent_ends_its_followers_without_the_garbage_collector():
    agent, others = make(PPO, num_learners=2), set(psutil.Process().children())
    agent.train(26)
    (follower,) = set(psutil.Process().children()) - others
    gc.disable()
    try:
        del agent
        assert not follower.is_running()
    finally:
        gc.enable()


def test_a_killed_chief_leaves_no_follower_and_its_run_resumes_with_nothing_counted_twice(tmp_path):
    options = ON_POLICY | {"log_every": 26, "save_every": 52}
    script = f"""
from rlkit import Callback
from rlkit.agent import PPO
class Waiting(Callback):
    def on_step(self, agent):
        if agent.steps == 80:
            print(flush=True)
            input()
PPO("{CART}", num_learners=2, run_dir="run", **{options}).train(104, callbacks=[Waiting()])
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as chief:
        assert chief.stdout.readline()
        (follower,) = psutil.Process(chief.pid).children()
        addresses = {connection.laddr.ip for connection in follower.net_connections()}
        addresses |= {c.laddr.ip for c in psutil.Process(chief.pid).net_connections()}
        chief.kill()
    assert addresses == {"127.0.0.1"}
    deadline = time.monotonic() + 60
    with suppress(psutil.NoSuchProcess):
        while follower.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)
    with make(PPO) as one, rlkit.load(tmp_path / "run", num_learners=1) as resumed:
        assert resumed.steps == 52
        one.train(104), resumed.train(52)
    assert distance(one, resumed) < TOLERANCE
    rows = [(row["steps"], row["updates"]) for row in read_metrics(tmp_path / "run")]
    assert rows == [(26 * rollouts, 4 * rollouts) for rollouts in range(5)]


def test_torchrun_and_num_learners_must_agree_unless_the_agents_are_to_be_separate(monkeypatch):
    ranks = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    for name, value in (ranks | {"TORCHELASTIC_RUN_ID": "none"}).items():
        monkeypatch.setenv(name, value)
    for options in ({}, {"num_learners": 3}):
        with pytest.raises(ConfigError, match=r"WORLD_SIZE=2, but .* Give num_learners=2"):
            make(PPO, **options).train(26)
    assert make(PPO, num_learners=1).train(26)["updates"] == 4


def test_a_class_with_methods_must_itself_say_that_it_can_share():
    class Changed(PPO):
        def loss(self, batch, params, value):
            return super().loss(batch, params, value) + value.sum()

    class OwnOptimizer(PPO):
        shares_updates = True

        def setup(self):
            self.optimizer = torch.optim.SGD(self.actor.parameters())

    with pytest.raises(ConfigError, match=r"Changed does not say.*shares_updates = True"):
        make(Changed, num_learners=2)
    with pytest.raises(ConfigError, match="optimizer is torch's SGD"):
        make(OwnOptimizer, num_learners=2)


@pytest.mark.parametrize("layer", [nn.BatchNorm1d(4), nn.Dropout(0.1)], ids=repr)
def test_layers_that_would_differ_are_refused_before_anything_is_written(layer, tmp_path):
    encoder = nn.Sequential(nn.Linear(4, 4), layer)
    with make(PPO, num_learners=2, encoder=encoder, run_dir=tmp_path / "run") as agent:
        with pytest.raises(ConfigError, match=f"the {type(layer).__name__} at actor.encoder"):
            agent.train(26)
        assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("lengths", [[1, 1, 9], [9, 1, 1], [4, 1, 2, 3, 1], [2] * 6])
def test_shares_of_a_history_hold_whole_runs_and_none_is_empty(lengths):
    step = torch.arange(sum(lengths))
    history = History({"x": step}, step, np.array(lengths), {"h": torch.arange(len(lengths))})
    batch = Minibatch(history, step, step, step, step)
    parts = [rows_of(batch, rows, len(step)) for rows in divide(batch, 3)]
    assert np.concatenate([part.obs.lengths for part in parts]).tolist() == lengths
    assert torch.cat([part.obs.memory["h"] for part in parts]).tolist() == [*range(len(lengths))]
    assert torch.equal(torch.cat([part.obs.obs["x"] for part in parts]), step)
    assert all(len(part.action) == part.obs.lengths.sum() > 0 for part in parts)
    assert divide(batch, len(lengths) + 1) is None
