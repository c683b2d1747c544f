import copy
import random
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

import rlkit
from rlkit import Callback, Linear
from rlkit.agent import DQN, PPO, SAC
from rlkit.common.errors import CheckpointError, ConfigError, EnvError, SpaceError, TrainingError
from rlkit.kernels import references
from rlkit.run import read_metrics
from rlkit.xploit.encoder import MlpEncoder
from tests.agent.helpers import AGENTS, same, small
from tests.envs import Counter, Spaces


@pytest.mark.parametrize("cls", AGENTS)
def test_splitting_a_run_and_looking_at_it_changes_nothing(cls, backend):
    options = {"num_envs": 2, "normalize_obs": True, "normalize_reward": True}
    whole, split = (small(cls, lr=Linear(1e-2, 0, 200), **options) for _ in range(2))
    whole.train(100)
    for steps in (2, 24, 0, 74):
        split.train(steps)
        split.eval(1, deterministic=False)
        split.act(np.zeros(split.observation_space.shape), deterministic=False)
    assert whole.updates == split.updates > 0
    assert same(whole, split)


@pytest.mark.parametrize("cls", AGENTS)
def test_another_seed_gives_another_run(cls):
    assert not same(small(cls, seed=1), small(cls, seed=2))


@pytest.mark.parametrize("encoder", ["identity", "mlp"])
@pytest.mark.parametrize("cls", AGENTS)
def test_native_training_follows_the_reference(cls, encoder):
    native = small(cls, encoder=encoder, num_envs=2)
    start = native.state_dict()
    native.train(32)
    with references():
        reference = small(cls, encoder=encoder, num_envs=2)
        reference.train(32)
    assert not same(start, native)
    torch.testing.assert_close(native.state_dict(), reference.state_dict(), atol=2e-4, rtol=0)


def test_steps_round_up_to_the_number_of_envs():
    agent = small(PPO, num_envs=4)
    assert agent.train(33)["steps"] == agent.steps == 36
    assert agent.updates == 2 * (32 // 8)


@pytest.mark.parametrize("num_envs", [1, 4, 10])
def test_the_update_count_does_not_depend_on_the_number_of_envs(num_envs):
    agent = small(DQN, num_envs=num_envs, learning_starts=20, train_every=4, gradient_steps=3)
    agent.train(60)
    assert agent.updates == (60 - 20) // 4 * 3


def test_the_target_is_copied_every_target_every_steps():
    agent = small(DQN, target_every=30)
    agent.train(29)
    assert not same(agent.policy, agent.target.policy)
    agent.train(1)
    assert same(agent.policy, agent.target.policy)


def test_training_leaves_global_state_alone(tmp_path, monkeypatch):
    def globals_now():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
        return *generators, random.getstate(), torch.get_num_threads(), handlers, Path.cwd()

    monkeypatch.chdir(tmp_path)
    encoder = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.5))
    before = globals_now()
    agent = small(PPO, encoder=encoder)
    agent.train(128)
    agent.eval(1)
    assert globals_now() == before
    assert list(tmp_path.iterdir()) == []


def test_dropout_and_batch_norm_are_on_in_updates_alone():
    encoder = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.5))
    agent = small(PPO, encoder=encoder)
    agent.train(128)
    assert encoder[1].num_batches_tracked == agent.updates
    assert agent.value(np.ones(4)) == agent.value(np.ones(4))
    assert encoder.training


def test_a_layer_can_be_frozen_and_thawed_during_training():
    encoder = nn.Linear(4, 8).requires_grad_(False)
    start, agent = copy.deepcopy(encoder), small(DQN, encoder=encoder)
    agent.train(30)
    assert same(encoder, start)
    agent.train(5, callbacks=[lambda agent: encoder.requires_grad_(True)])
    assert not same(encoder, start)


def test_a_subclass_or_a_hook_is_not_bypassed_by_a_kernel():
    class Blind(MlpEncoder):
        def forward(self, obs):
            return super().forward(0 * obs)

    obs = np.random.default_rng(0).normal(size=(2, 3))
    first, second = small(SAC, encoder=Blind()).act(obs)
    assert first == second
    agent = small(SAC)
    agent.act(obs)
    agent.policy.actor.layers[-1].register_forward_hook(lambda layer, x, y: 0 * y)
    assert agent.act(obs).tolist() == [[0], [0]]


def test_describe_says_which_pieces_are_native_and_why_not(backend):
    description = small(PPO, encoder=nn.LayerNorm(4)).describe()
    assert description.parameters["policy"] == 2 * (4 * 16 + 16) + 17 * 2 + 17
    assert "LayerNorm" in description
    assert description.native["policy"] == description.native["adam"] == (backend == "native")
    assert ("no kernel" if backend == "native" else "") in description.reasons["encoder"]


def test_a_run_folder_gets_metrics_evaluations_and_checkpoints_from_step_0(tmp_path):
    agent = small(DQN, run_dir=tmp_path, log_every=20, eval_every=40, save_every=30)
    saved = set()
    agent.train(90, callbacks=[lambda agent: saved.add(rlkit.load(tmp_path).steps)])
    rows = read_metrics(tmp_path)
    assert [row["steps"] for row in rows] == [0, 20, 40, 60, 80, 90]
    assert [row["steps"] for row in rows if "eval_return" in row] == [0, 40, 80]
    assert {"q_loss", "epsilon", "episode_return", "steps_per_second"} <= rows[-1].keys()
    assert (saved, rlkit.load(tmp_path).steps) == ({0, 30, 60}, 90)
    with pytest.raises(CheckpointError, match="holds another run"):
        small(DQN, run_dir=tmp_path)


def test_callbacks_see_each_event_and_can_stop_training():
    class Watch(Callback):
        def __init__(self):
            self.events = []

        def on_train_start(self, agent):
            self.events.append("start")

        def on_episode(self, agent, episode):
            self.events.append((agent.steps, episode.total_reward))
            return np.int64(agent.steps) < 6

        def on_train_end(self, agent, metrics):
            self.events.append(metrics["steps"])

    watch = Watch()
    small(DQN, Counter(3)).train(100, callbacks=[watch])
    assert watch.events == ["start", (3, 3), (6, 3), 6]


def test_a_misspelt_event_is_refused():
    class Typo(Callback):
        def on_episodes(self, agent, episode): ...

    with pytest.raises(ConfigError, match="Did you mean 'on_episode'"):
        small(DQN).train(1, callbacks=[Typo()])


def test_the_live_view_shows_when_asked(capsys):
    agent = small(DQN)
    agent.train(10)
    assert capsys.readouterr() == ("", "")
    agent.train(10, progress=True)
    assert "20/20" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_in_the_middle_of_a_step_leaves_an_exact_checkpoint(number, raised, tmp_path):
    class Signalling(gym.Wrapper):
        steps = 0

        def step(self, action):
            Signalling.steps += 1
            if Signalling.steps == 41:
                signal.raise_signal(number)
                signal.raise_signal(signal.SIGTERM)  # as from a launcher that was signalled too
            return self.env.step(action)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may ignore it
    try:
        with pytest.raises(raised):
            small(DQN, num_envs=2, wrappers=[Signalling], run_dir=tmp_path).train(100)
    finally:
        signal.signal(signal.SIGINT, previous)
    resumed, whole = (
        rlkit.load(tmp_path, "CartPole-v1", wrappers=[Signalling]),
        small(DQN, num_envs=2),
    )
    assert (resumed.steps, resumed.target_steps) == (42, 100)
    resumed.train(58)
    whole.train(100)
    assert same(resumed, whole)


@pytest.mark.parametrize("cls", [PPO, DQN])
def test_a_nan_from_the_env_is_named_and_what_came_before_is_saved(cls, tmp_path):
    def poison(obs):
        return obs * np.nan if obs[0] == 3 else obs

    env = gym.wrappers.TransformObservation(Counter(9), poison, None)
    agent = small(cls, env, run_dir=tmp_path, normalize_obs=True)
    with pytest.raises(EnvError, match=r"(?is)env 0.*step 3.*obs"):
        agent.train(10)
    assert len(agent.storage) == rlkit.load(tmp_path).steps == 2


def test_an_update_that_is_not_finite_is_not_applied(backend):
    agent = small(PPO, gym.wrappers.TransformReward(Spaces(), lambda reward: 3e37))
    before = agent.state_dict()
    with pytest.raises(TrainingError, match=r"not finite.*normalize_reward"):
        agent.train(8)
    assert same(before, agent)


def test_diverged_weights_do_not_act(backend):
    agent = small(PPO)
    agent.policy.actor.layers[0].bias.data[0] = np.nan
    with pytest.raises(TrainingError, match="cannot choose an action"):
        agent.act(np.zeros(4))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: PPO("CartPol-v1"), "CartPole-v1"),
        (lambda: PPO("CartPole-v1", learning_rate=1e-3), "Did you mean 'lr'"),
        (lambda: PPO("CartPole-v1", gama=0.9), "Did you mean 'gamma'"),
        (lambda: PPO("CartPole-v1", tau=0.1), "PPO has no option 'tau'"),
        (lambda: PPO("CartPole-v1", gamma=1.5), "at most 1"),
        (lambda: PPO("CartPole-v1", hidden=(10**15,)), "does not fit in memory"),
        (lambda: PPO("CartPole-v1", num_envs=10**9), "at most"),
        (lambda: PPO("CartPole-v1", seed=-1), "seed must be"),
        (lambda: PPO("CartPole-v1", save_every=10), "run_dir"),
        (lambda: PPO("CartPole-v1", device="cuda:99"), "not available"),
        (lambda: PPO("FrozenLake-v1", normalize_obs=True), "would do nothing"),
        (lambda: PPO("CartPole-v1", pretraining=True).train(1), "reward module"),
        (lambda: PPO("CartPole-v1").train(-1), "num_train_steps"),
        (lambda: PPO("CartPole-v1").train(8, callbacks=[lambda a: a.reset()]), "during train"),
        (lambda: PPO("CartPole-v1", eval_env="Acrobot-v1"), r"observes Box\(6,\)"),
        (lambda: SAC("Pendulum-v1", ent_coef=0.1, target_entropy=-1), "ent_coef='auto'"),
    ],
)
def test_a_mistake_is_refused_with_the_reason(make, message):
    with pytest.raises(ConfigError, match=message):
        make()


def test_act_and_value_take_one_observation_or_a_batch():
    agent, obs = small(SAC), np.random.default_rng(0).normal(size=(5, 3))
    np.testing.assert_allclose(agent.act(obs), [agent.act(row) for row in obs], atol=1e-6)
    np.testing.assert_allclose(agent.value(obs), [agent.value(row) for row in obs], atol=1e-6)
    with pytest.raises(SpaceError, match=r"shape \(4,\), but must be \(3,\)"):
        agent.act(np.zeros(4))
    with pytest.raises(SpaceError, match="mask needs Discrete"):
        agent.act(obs[0], mask=[1])


@pytest.mark.parametrize("cls", [PPO, DQN])
@pytest.mark.parametrize("move", [nn.Module.zero_grad, nn.Module.share_memory])
def test_acting_follows_weights_that_move_during_training(cls, move):
    moved, still = small(cls, lr=0.03), small(cls, lr=0.03)
    moved.train(400, callbacks=[lambda agent: move(agent.actor) and None])
    still.train(400)
    assert same(moved, still)


def test_a_gradient_hook_is_not_bypassed_by_a_kernel():
    agent = small(DQN)
    agent.train(20)
    layer, calls = agent.policy.q.layers[0], []
    layer.weight.register_hook(calls.append)
    agent.train(5)
    assert len(calls) == 5


def test_a_thawed_parameter_takes_steps_of_the_learning_rate():
    early, late = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1), requires_grad=False)
    optimizer = small(DQN).adam(early, late, lr=0.01)
    for step in range(320):
        late.requires_grad_(step >= 300)
        optimizer.minimize((early + 3 * late).sum())
    assert late.item() == pytest.approx(-20 * 0.01, rel=1e-3)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_module_works_as_an_encoder_with_a_target():
    agent = small(DQN, encoder=torch.jit.script(nn.Linear(4, 8)))
    start = agent.state_dict()
    agent.train(20)
    assert not torch.equal(agent.state_dict()["encoder.module.bias"], start["encoder.module.bias"])


class _Sb3Style(rlkit.Callback):
    def _on_step(self):
        return False


@pytest.mark.parametrize(
    ("habit", "answer"),
    [
        (lambda agent: agent.learn(100), r"Use agent\.train"),
        (lambda agent: agent.predict([0] * 4), r"Use agent\.act"),
        (lambda agent: type(agent).load("saved"), r"Use rlkit\.load"),
        (lambda agent: setattr(agent, "lr", 0.5), "would have no effect"),
        (copy.deepcopy, r"Use save\(path\)"),
        (lambda agent: DQN("CartPole-v1", buffer_size=10), "capacity="),
        (lambda agent: agent.train(8, callbacks=[_Sb3Style()]), "_on_step would never be called"),
    ],
)
def test_a_habit_from_another_library_gets_rlkits_way(habit, answer):
    with pytest.raises(rlkit.RlkitError, match=answer):
        habit(small(DQN))


def test_training_on_after_lr_has_reached_zero_draws_a_warning():
    agent = small(PPO, lr=rlkit.Linear(1e-3, 0, steps=8))
    with pytest.warns(rlkit.RlkitWarning, match="reaches 0 at step 8, so 16 of these 24"):
        agent.train(24)


def test_rlltes_log_interval_sets_the_rows_of_one_call(tmp_path):
    agent = small(PPO, num_envs=1, run_dir=tmp_path / "run")
    agent.train(6, log_interval=2)
    agent.train(6)
    assert [row["steps"] for row in read_metrics(tmp_path / "run")] == [0, 2, 4, 6, 12]


def test_target_kl_ends_the_epochs_at_the_first_update_that_finds_the_policy_too_far():
    def kls_of(**options):
        class Watched(PPO):
            def record(self, **figures):
                seen.extend([figures["approx_kl"]] if "approx_kl" in figures else [])
                super().record(**figures)

        seen = []
        agent = small(Watched, "CartPole-v1", lr=0.01, **options)
        assert agent.train(64)["updates"] == len(seen)
        return seen

    free = kls_of()
    limit = max(free) / 2
    first = next(n for n, kl in enumerate(free) if kl > limit)
    assert 0 < first < len(free) - 1
    assert kls_of(target_kl=limit / 1.5) == free[: first + 1]
    assert kls_of(target_kl=max(free)) == free


def test_target_kl_is_refused_by_an_update_that_does_not_measure_it():
    class Silent(PPO):
        def update(self, batch):
            self.optimizer.minimize(self.actor.value(batch.obs).square().mean())

    with pytest.raises(ConfigError, match="does not record"):
        small(Silent, "CartPole-v1", target_kl=0.01).train(64)
