import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlkit
from rlkit.agent import DQN, PPO, SAC
from rlkit.agent.parts.windows import add_histories
from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.kernels.plans import mean_and_log_std
from rlkit.xploit.memory import Memory
from rlkit.xploit.pilot import Pilot
from rlkit.xploit.planner import History, LatentPlanner, Planner, RecurrentPlanner
from tests.agent.helpers import AGENTS, same, small
from tests.envs import Counter, Spaces


class Leaky(Planner):
    """The least that a planner can be: a decaying sum of its inputs."""

    plan_dim, span = 3, 5

    def setup(self, context):
        self.layer = torch.nn.Linear(self.input_dim, 3)
        self.memory_shapes = {"sum": (3,)}

    def step(self, x, memory):
        total = 0.5 * memory["sum"] + self.layer(x).tanh()
        return total, {"sum": total}


class Cue(gym.Env):
    """Shows a bit, then blanks, and pays for repeating the bit at the fourth step."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit, self.steps = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.bit - 1, 0]), {}

    def step(self, action):
        self.steps += 1
        done = self.steps == 4
        return np.float32([0, self.steps / 4]), float(done and action == self.bit), done, False, {}


PLANNERS = {
    "latent": lambda: LatentPlanner(window=3, plan_dim=4),
    "embedded": lambda: LatentPlanner(window=3, plan_dim=4, token_dim=2),
    "gru": lambda: RecurrentPlanner(plan_dim=4, span=3),
    "lstm": lambda: RecurrentPlanner("lstm", plan_dim=4, span=3),
    "own": Leaky,
}
MIXED = spaces.Dict(a=spaces.Discrete(3, start=-1), b=spaces.Box(2, 5, (2,)))
IMAGE = spaces.Box(0, 255, (36, 36, 1), np.uint8)
every_planner = pytest.mark.parametrize("make", PLANNERS.values(), ids=PLANNERS)


@every_planner
def test_acting_on_arrays_is_the_actors_own_step(make, backend):
    agent = small(PPO, lambda: Spaces(spaces.Box(-1, 1, (3,)), MIXED), planner=make())
    actor, rng = agent.actor, np.random.default_rng(0)
    pilot = Pilot(actor, Memory(actor, 5))
    memory = {name: torch.zeros(5, *shape) for name, shape in actor.memory_shapes.items()}
    for _ in range(6):
        obs, first = rng.random((5, 3), np.float32), rng.random(5) < 0.3
        noise = actor.distribution.noise(rng, 5)
        action = pilot.act([obs], noise, None, first)[0]
        with torch.no_grad():
            tensors = torch.tensor(obs), memory, torch.tensor(first), None, torch.tensor(noise)
            wanted, memory = actor.step(*tensors)
        np.testing.assert_array_equal(action[0], wanted["a"])
        np.testing.assert_allclose(action[1], wanted["b"], atol=1e-5)
        for name, tensor in memory.items():
            np.testing.assert_allclose(pilot.memory.arrays[name], tensor, atol=1e-5)
    assert memory["action"][:, :3].sum(1).tolist() == [1] * 5  # one-hot, then the Box in [-1, 1]
    np.testing.assert_allclose(memory["action"][:, 3:], (wanted["b"] - 3.5) / 1.5, atol=1e-5)


@every_planner
@pytest.mark.parametrize("encoder", ["identity", "mlp"])
def test_recomputed_log_probabilities_equal_the_stored_ones_before_each_update(make, encoder):
    gaps = []

    class Checked(PPO):
        def update(self, batch):
            params = self.policy(self.actor.features(batch.obs))
            log_prob = self.distribution.score(params, batch.action)[0]
            gaps.append((log_prob - batch.log_prob).abs().max().item())
            super().update(batch)

    # Episodes last about 20 steps, so rollouts of 13 start inside them and span their resets.
    options = {"num_steps": 13, "batch_size": 8 * 13, "lr": 0.03, "normalize_obs": True}
    small(Checked, "CartPole-v1", planner=make(), encoder=encoder, **options).train(8 * 13 * 5)
    assert max(gaps[0::2]) < 1e-5
    assert min(gaps[1::2]) > 1e-3  # the second epoch is the control


@every_planner
def test_the_value_at_a_cut_continues_the_episodes_memory(make):
    seen = []

    class Watched(PPO):
        def update(self, batch):
            seen.append(batch)

    env = lambda: Counter(5, "truncated")  # noqa: E731
    options = {"num_envs": 1, "num_steps": 5, "num_epochs": 1, "batch_size": 5, "gae_lambda": 1}
    agent = small(Watched, env, planner=make(), gamma=0.5, **options)
    torch.nn.init.ones_(agent.policy.critic.layers[-1].weight)
    agent.train(5)
    order = seen[0].obs.obs[:, 0].argsort()
    pilot = Pilot(agent.actor, Memory(agent.actor, 1))
    for step, action in enumerate(seen[0].action[order].numpy()):
        taken = agent.actor.action_codec.decode(action[None])
        pilot.act([np.float32([[step]])], None, None, False, instead=taken)
    last = agent.estimate_value(pilot.memory.history([np.float32([[5]])], slice(None), False), None)
    assert seen[0].returns[order][-1].item() == pytest.approx(1 + 0.5 * last.item(), abs=1e-5)


def test_a_latent_plan_depends_on_its_window_and_on_nothing_before_a_reset():
    agent = small(SAC, planner=LatentPlanner(window=3))
    planner, rng = agent.planner, np.random.default_rng(0)
    x = torch.tensor(rng.random((9, planner.input_dim), np.float32), requires_grad=True)
    plans = planner(x, History(None, x, np.array([5, 4]))).plan
    for row, window in [(4, [2, 3, 4]), (5, [5]), (6, [5, 6]), (8, [6, 7, 8])]:
        (grad,) = torch.autograd.grad(plans[row].sum(), x, retain_graph=True)
        assert grad.abs().sum(1).nonzero().flatten().tolist() == window


def test_the_plan_kl_is_the_mean_over_dimensions_and_skips_episode_starts():
    planner = small(SAC, planner=LatentPlanner(2, 4, prediction_weight=0, free_bits=0)).planner
    x = torch.tensor(np.random.default_rng(0).random((5, planner.input_dim), np.float32))
    history = History(None, x, np.array([3, 2]), action=x[:, -1:], reward=torch.ones(5))
    plans = planner(x, history)
    mean, log_std = mean_and_log_std(planner._gaussians(x, history, np.arange(5)))
    p = [torch.distributions.Normal(m, s.exp()) for m, s in zip(mean, log_std, strict=True)]
    kl = [torch.distributions.kl_divergence(p[t + 1], p[t]).mean().item() for t in (0, 1, 3)]
    assert plans.figures["plan_kl"] == pytest.approx(np.mean(kl), rel=1e-4)
    assert plans.loss.item() == pytest.approx(0.1 * sum(kl) / 5, rel=1e-4)
    planner.free_bits = max(kl) + 0.01
    assert planner(x, history).loss.item() == 0


@pytest.mark.parametrize("storage", ["uniform", {"name": "hot_cold", "hot_capacity": 40}])
@pytest.mark.parametrize("n_step", [1, 3])
def test_windows_from_replay_give_the_plans_that_acting_had(storage, n_step):
    options = {"num_envs": 3, "learning_starts": 999, "n_step": n_step, "storage": storage}
    agent = small(DQN, lambda: Counter(7, "truncated"), planner=PLANNERS["latent"](), **options)
    agent.train(120)
    actor, acted = agent.actor, {}
    pilot = Pilot(actor, Memory(actor, 3))
    rows = [piece[i : i + 1] for piece in agent.storage.contents() for i in range(len(piece))]
    for row in rows:
        env, value = row.env.item(), row.obs[0].item()
        acted[env, value] = actor.plans(pilot.memory.history(row.obs, row.env, row.first))[0]
        pilot.act(row.obs, None, None, row.first, row.env, instead=row.action)
        acted[env, value + 1] = actor.plans(pilot.memory.history(row.next_obs, row.env, False))[0]
    batch = agent.storage.sample(200)
    envs, raw = [rows[i].env.item() for i in batch.index], (batch.obs, batch.next_obs)
    add_histories(batch, actor, agent.storage)
    for values, history in zip(raw, (batch.obs, batch.next_obs), strict=True):
        wanted = [acted[env, value.item()] for env, value in zip(envs, values, strict=True)]
        torch.testing.assert_close(actor.plans(history), torch.stack(wanted), atol=1e-5, rtol=0)


@pytest.mark.parametrize("cls", AGENTS)
@pytest.mark.parametrize("planner", ["latent", "lstm"])
@pytest.mark.parametrize("storage", [{}, {"storage": {"name": "hot_cold", "hot_capacity": 48}}])
def test_a_run_with_a_planner_resumes_exactly(cls, planner, storage, tmp_path):
    def make():
        return small(cls, planner=PLANNERS[planner](), num_envs=4, **storage)

    whole, half, start = make(), make(), make().state_dict()
    whole.train(144)
    half.train(76)
    half.eval(1)
    half.act(half.observation_space.sample())
    resumed = rlkit.load(half.save(tmp_path))
    resumed.train(68)
    assert same(whole, resumed)
    learned = [k for k, v in whole.state_dict().items() if not torch.equal(v, start[k])]
    assert set(learned) >= {name for name in start if name.startswith("planner.")}


@pytest.mark.parametrize("cls", AGENTS)
@pytest.mark.parametrize("obs", [IMAGE, spaces.Dict(image=IMAGE, n=spaces.Discrete(3))])
def test_a_latent_planner_learns_from_images_and_dicts(cls, obs):
    action = spaces.Box(-1, 1, (2,)) if cls is SAC else spaces.Discrete(3)
    agent = small(cls, lambda: Spaces(obs, action), planner="latent", num_envs=2)
    metrics = agent.train(20)
    assert metrics["plan_kl"] > 0
    assert metrics["plan_error"] > 0
    assert action.contains(agent.act(obs.sample(), first=True))


@pytest.mark.parametrize(
    ("cls", "planner", "steps"),
    [(PPO, "latent", 4_000), (PPO, "recurrent", 8_000), (DQN, "latent", 800), (PPO, None, 8_000)],
)
def test_only_an_agent_with_a_planner_remembers_a_cue(cls, planner, steps):
    options = {"num_steps": 32, "num_epochs": 4} if cls is PPO else {"target_every": 50}
    agent = small(cls, Cue, planner=planner, lr=3e-3, batch_size=64, **options)
    agent.train(steps)
    assert agent.eval(40).mean_return == (1 if planner else pytest.approx(0.5, abs=0.25))


def test_first_clears_the_memory_of_its_rows_and_value_only_reads_it():
    agent = small(SAC, planner="recurrent")
    obs = np.float32([[1, 0, 2], [1, 0, 2]])
    opening, fresh = agent.act(obs, first=True), agent.value(obs)
    assert (agent.value(obs, first=False) != fresh).all()
    second = agent.act(obs, first=[True, False])
    assert second[0] == opening[0]
    assert second[1] != opening[1]
    agent.act(obs, first=True)
    assert agent.act(obs)[1] == second[1]
    with pytest.warns(RlkitWarning, match="starts afresh"):
        assert agent.act(obs[0]) == pytest.approx(opening[0], abs=1e-6)


@pytest.mark.parametrize("cls", AGENTS)
def test_a_planner_comes_and_goes_between_train_calls(cls):
    agent = small(cls, encoder="mlp", num_envs=2)
    agent.train(30)
    encoder, width = agent.encoder, agent.encoder.feature_dim
    agent.set(planner="latent").train(30)
    assert agent.encoder is encoder
    assert agent.policy.context.feature_dim == width + agent.planner.plan_dim
    agent.set(encoder="identity").train(30)
    assert agent.planner.context.feature_dim == agent.encoder.feature_dim
    agent.set(planner=None).train(30)
    assert (agent.planner, agent.steps) == (None, 120)
    with pytest.raises(ConfigError, match="Name one too: latent"):
        agent.set(planner={"window": 4})
