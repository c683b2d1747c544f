"""Each algorithm's update, against its paper's loss written out with torch.distributions."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import distributions as td

from rlkit.agent import (
    A2C,
    DAAC,
    DDPG,
    DQN,
    IMPALA,
    PPG,
    SAC,
    TD3,
    DrAC,
    DrDAAC,
    DrQv2,
    Minibatch,
    SACDiscrete,
)
from rlkit.agent.parts.archive import Review
from rlkit.common.batch import Batch
from rlkit.common.errors import RlkitWarning
from rlkit.kernels.adam import Adam
from rlkit.kernels.return_distributions import project, quantile_loss
from rlkit.xplore.augmentation import Augmentation
from tests.envs import Spaces

ROWS, BOX = 6, spaces.Box(-1, 1, (2,))


def numbers(seed, *shape):
    return torch.randn(ROWS, *shape, generator=torch.Generator().manual_seed(seed))


OBS, NEXT = numbers(0, 3), numbers(1, 3)
CHOICE = torch.tensor([0.0, 1, 2, 2, 1, 0])[:, None]
ADVANTAGE, RETURNS, OLD = numbers(2), numbers(3), numbers(4) / 4 - 1
ROLLOUT = Minibatch(OBS, CHOICE, OLD, ADVANTAGE, RETURNS)
DISCOUNT, WEIGHT = torch.tensor([0.9, 0.9, 0, 0.81, 0.9, 0.9]), numbers(5).sigmoid()


def replayed(action, next_mask=None):
    return Batch(OBS, action, RETURNS, NEXT, DISCOUNT, WEIGHT, torch.arange(ROWS), None, next_mask)


class Negate(Augmentation):
    def __call__(self, obs):
        return -obs


def make(cls, action=None, **options):
    """An agent in which all weights are random, and differ from their targets."""
    agent = cls(Spaces(action_space=action), hidden=(5,), **options)
    generator = torch.Generator().manual_seed(0)
    for part in (agent.actor, *agent._learners().values()):
        for weights in part.parameters() if isinstance(part, torch.nn.Module) else ():
            weights.data += 0.3 * torch.randn(weights.shape, generator=generator)
    return agent


@pytest.fixture
def losses(monkeypatch, backend):
    """The losses that updates minimise, in order. No step is taken."""
    seen = []
    monkeypatch.setattr(Adam, "minimize", lambda self, loss: seen.append(loss) or 0.0)
    return seen


def assert_same_gradient(loss, expected, *networks):
    weights = [w for network in networks for w in network.parameters()]
    ours, theirs = (
        torch.autograd.grad(x, weights, retain_graph=True, materialize_grads=True)
        for x in (loss, expected)
    )
    assert any(gradient.any() for gradient in theirs)
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)


def policy_at(agent, obs):
    return td.Categorical(logits=agent.policy(agent.encoder(obs)))


def clipped_surrogate(pi, advantage):
    ratio = (pi.log_prob(CHOICE[:, 0]) - OLD).exp()
    return -torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()


def own_value(agent, obs):
    return agent.policy.critic.head(agent.policy.critic.encoder(obs))[:, 0]


def constant(pi):
    return td.Categorical(logits=pi.logits.detach())


def test_a2c_follows_the_plain_policy_gradient(losses):
    agent = make(A2C, ent_coef=0.1)
    agent.update(ROLLOUT)
    pi, value = policy_at(agent, OBS), agent.policy.value(OBS)[:, 0]
    expected = -(pi.log_prob(CHOICE[:, 0]) * ADVANTAGE).mean() - 0.1 * pi.entropy().mean()
    assert_same_gradient(losses[0], expected + 0.5 * (value - RETURNS).square().mean(), agent.actor)


def test_impala_weights_each_rows_gradient_by_its_truncated_ratio(losses):
    agent, ratio = make(IMPALA, scheduler=None), numbers(6).exp().clamp(max=1)
    agent.update(replace(ROLLOUT, policy_weight=ratio))
    pi, value = policy_at(agent, OBS), agent.policy.value(OBS)[:, 0]
    expected = -(ratio * pi.log_prob(CHOICE[:, 0]) * ADVANTAGE).mean() - 0.01 * pi.entropy().mean()
    assert_same_gradient(losses[0], expected + 0.5 * (value - RETURNS).square().mean(), agent.actor)


def test_a2c_steps_as_rmsprop_does_once_warmed_up():
    agent = make(A2C, max_grad_norm=None)
    twin = copy.deepcopy(agent.actor.policy)
    peer = torch.optim.RMSprop(twin.parameters(), lr=7e-4, alpha=0.99, eps=1e-5)
    agent.optimizer.steps = 10_000  # where Adam's correction for starting at zero has faded
    for _ in range(3):
        agent.optimizer.minimize(agent.policy(OBS).square().sum())
        peer.zero_grad()
        twin(OBS).square().sum().backward()
        peer.step()
    torch.testing.assert_close(agent.policy.state_dict(), twin.state_dict())


def test_drac_adds_the_policys_and_the_values_change_under_augmentation(losses):
    agent = make(DrAC, augmentation=Negate(), aug_coef=0.3, normalize_advantage=False)
    agent.run_update(agent.update, ROLLOUT)
    pi, value = policy_at(agent, OBS), agent.policy.value(OBS)[:, 0]
    g_pi = td.kl_divergence(constant(pi), policy_at(agent, -OBS)).mean()
    g_v = (value.detach() - agent.policy.value(-OBS)[:, 0]).square().mean()
    ppo = clipped_surrogate(pi, ADVANTAGE) + 0.5 * (value - RETURNS).square().mean()
    assert_same_gradient(losses[0], ppo + 0.3 * (g_pi + g_v), agent.actor)


@pytest.mark.parametrize(("cls", "aug_coef"), [(DAAC, 0), (DrDAAC, 0.1)])
def test_daac_trains_the_actor_on_advantages_and_the_critic_apart(cls, aug_coef, losses):
    agent = make(cls, ent_coef=0.1, augmentation=Negate() if aug_coef else None)
    agent.run_update(agent.update, ROLLOUT)
    agent.run_update(agent.update_value, ROLLOUT)
    pi, advantage = policy_at(agent, OBS), (ADVANTAGE - ADVANTAGE.mean()) / ADVANTAGE.std()
    guess = agent.advantage_head(
        torch.cat([agent.encoder(OBS), torch.eye(3)[CHOICE[:, 0].long()]], 1)
    )
    expected = clipped_surrogate(pi, advantage) - 0.1 * pi.entropy().mean()
    expected += 0.25 * (guess[:, 0] - advantage).square().mean()
    expected += aug_coef * td.kl_divergence(constant(pi), policy_at(agent, -OBS)).mean()
    assert_same_gradient(losses[0], expected, agent.actor, agent.advantage_head)
    value = own_value(agent, OBS)
    expected = 0.5 * (value - RETURNS).square().mean()
    expected += aug_coef * (value.detach() - own_value(agent, -OBS)).square().mean()
    assert_same_gradient(losses[1], expected, agent.actor)


def test_daac_gives_the_critic_its_own_epochs_every_so_many_rollouts():
    options = {"num_steps": 4, "num_epochs": 1, "value_epochs": 5, "value_every": 3}
    agent = DAAC(Spaces(), **options)
    assert agent.train(4 * 4)["updates"] == 4 + 2 * 5


def test_ppgs_auxiliary_loss_fits_both_value_heads_and_holds_the_policy(losses):
    agent, old = make(PPG, clone_coef=2.0), td.Categorical(logits=numbers(6, 3))
    agent.update_auxiliary(Review(OBS, None, RETURNS, old.logits))
    heads = agent.aux_head(agent.encoder(OBS))[:, 0], own_value(agent, OBS)
    expected = sum(0.5 * (value - RETURNS).square().mean() for value in heads)
    expected += 2 * td.kl_divergence(old, policy_at(agent, OBS)).mean()
    assert_same_gradient(losses[0], expected, agent.actor, agent.aux_head)


@pytest.mark.parametrize("planner", [None, "latent", "recurrent"])
def test_ppgs_auxiliary_phase_covers_the_last_rollouts_and_starts_from_their_policy(planner):
    class Watched(PPG):
        def update_auxiliary(self, batch):
            now = self.distribution.statistics(
                self.policy(self.actor.features(batch.obs)), batch.mask
            )
            reviews.append((len(now), self.distribution.kl(batch.statistics, now).abs().max()))
            super().update_auxiliary(batch)

    reviews, options = [], {"num_steps": 8, "num_envs": 2, "aux_every": 3, "aux_epochs": 2}
    agent = Watched(lambda: Spaces(masked=True), planner=planner, lr=0.02, batch_size=16, **options)
    agent.train(5 * 16)
    assert sum(rows for rows, _ in reviews) == 2 * 3 * 16
    assert reviews[0][1] < 1e-6 < reviews[-1][1]


def q_of(critic, obs, action):
    if critic.bottleneck is not None:
        obs = critic.bottleneck(obs)
    return torch.cat([head(torch.cat([obs, action], 1)) for head in critic.heads], 1)


def regression(agent, action, later):
    y = (RETURNS + DISCOUNT * later).detach()[:, None]
    return (WEIGHT * 0.5 * (q_of(agent.policy.critic, OBS, action) - y).square().sum(1)).mean()


@pytest.mark.parametrize(("cls", "critics", "sigma"), [(DDPG, 1, 0), (TD3, 2, 0.9)])
def test_ddpg_and_td3_bootstrap_from_the_targets_and_climb_the_first_critic(
    cls, critics, sigma, losses
):
    agent = make(cls, BOX, **{"target_noise": sigma, "policy_every": 1} if sigma else {})
    noise = torch.from_numpy(copy.deepcopy(agent.rng).standard_normal((ROWS, 2), np.float32))
    action, target, policy = numbers(6, 2).tanh(), agent.target.policy, agent.policy
    agent.update(replayed(action))
    next_action = (target(NEXT).tanh() + (sigma * noise).clamp(-0.5, 0.5)).clamp(-1, 1)
    later = q_of(target.critic, NEXT, next_action)
    assert later.shape[1] == critics
    assert_same_gradient(losses[0], regression(agent, action, later.amin(1)), policy)
    climb = -q_of(policy.critic, OBS, policy(OBS).tanh())[:, 0].mean()
    assert_same_gradient(losses[1], climb, policy.actor)


def test_td3s_actor_and_targets_move_at_every_second_update():
    agent = TD3(Spaces(action_space=BOX), hidden=(5,), learning_starts=10, batch_size=4)
    agent.train(10)
    moved = []
    for _ in range(4):
        before = agent.state_dict()
        agent.train(1)
        changed = [name for name, t in agent.state_dict().items() if not t.equal(before[name])]
        parts = "policy.critic", "policy.actor", "target"
        moved.append([any(name.startswith(part) for name in changed) for part in parts])
    assert moved == [[True, False, False], [True, True, True]] * 2


def test_drqv2_rates_noisy_actions_of_the_online_actor_on_augmented_observations(losses):
    agent, action = make(DrQv2, BOX, augmentation=Negate()), numbers(6, 2).tanh()
    rng, policy = copy.deepcopy(agent.rng), agent.policy
    batch = replayed(action)
    batch.obs, batch.next_obs = -OBS, -NEXT
    agent.run_update(agent.update, batch)

    def noisy(obs):  # σ is 1 at the start
        mean, noise = policy(obs).tanh(), rng.standard_normal((ROWS, 2), np.float32).clip(-0.3, 0.3)
        return mean - mean.detach() + (mean.detach() + torch.from_numpy(noise)).clamp(-1, 1)

    later = q_of(agent.target.critic, NEXT, noisy(NEXT)).amin(1)
    assert_same_gradient(losses[0], regression(agent, action, later), policy)
    climb = -q_of(policy.critic, OBS, noisy(OBS)).amin(1).mean()
    assert_same_gradient(losses[1], climb, policy.actor, policy.bottleneck)


def test_sac_adds_the_entropy_of_squashed_actions_and_tunes_its_temperature(losses):
    agent, action = make(SAC, BOX), numbers(6, 2).tanh()
    agent.log_alpha.data.fill_(np.log(0.5))
    rng, policy = copy.deepcopy(agent.distribution.rng), agent.policy
    agent.update(replayed(action))

    def soft_value(critic, obs):
        mean, log_std = policy(obs).chunk(2, 1)
        noise = torch.from_numpy(rng.standard_normal((ROWS, 2), np.float32))
        normal, raw = td.Normal(mean, log_std.exp()), mean + log_std.exp() * noise
        squeeze = td.TanhTransform().log_abs_det_jacobian(raw, raw.tanh())
        log_prob = (normal.log_prob(raw) - squeeze).sum(1)
        return q_of(critic, obs, raw.tanh()).amin(1) - 0.5 * log_prob, log_prob

    later, _ = soft_value(agent.target.critic, NEXT)
    assert_same_gradient(losses[0], regression(agent, action, later), policy)
    value, log_prob = soft_value(policy.critic, OBS)
    assert_same_gradient(losses[1], -value.mean(), policy.actor)
    excess = -log_prob.mean().item() + 2  # the target is minus the action's width
    assert torch.autograd.grad(losses[2], agent.log_alpha)[0] == pytest.approx(excess, abs=1e-5)


@pytest.mark.parametrize("cls", [A2C, DAAC, DDPG, DQN, DrAC, PPG, SAC, SACDiscrete, TD3])
def test_an_agent_on_mlps_runs_every_piece_natively(cls, backend):
    description = make(cls, BOX if cls in (DDPG, SAC, TD3) else None).describe()
    assert {"policy", "adam"} <= description.native.keys()
    assert set(description.native.values()) == {backend == "native"}, description.reasons


def test_discrete_sac_sums_over_the_allowed_actions(losses):
    agent = make(SACDiscrete)
    agent.log_alpha.data.fill_(np.log(0.5))
    allowed = torch.tensor([True, False, True]).expand(ROWS, 3)
    agent.update(replayed(CHOICE, allowed))

    def soft_value(critic, obs, columns):
        pi = td.Categorical(logits=agent.policy(obs)[:, columns])
        q = torch.min(critic.first(obs), critic.second(obs)).detach()[:, columns]
        return (pi.probs * q).sum(1) + 0.5 * pi.entropy()

    critic = agent.policy.critic
    y = (RETURNS + DISCOUNT * soft_value(agent.target.critic, NEXT, [0, 2])).detach()
    errors = [q(OBS)[range(ROWS), CHOICE[:, 0].long()] - y for q in (critic.first, critic.second)]
    expected = sum((WEIGHT * 0.5 * error.square()).mean() for error in errors)
    assert_same_gradient(losses[0], expected, agent.policy)
    assert_same_gradient(losses[1], -soft_value(critic, OBS, [0, 1, 2]).mean(), agent.policy)
    excess = policy_at(agent, OBS).entropy().mean() - agent.wanted_entropy()
    assert torch.autograd.grad(losses[2], agent.log_alpha)[0] == pytest.approx(excess.item())


def test_dueling_q_values_average_to_the_states_value():
    policy = make(DQN, policy="dueling_q_network").policy
    q, advantage = policy(OBS), policy.q.advantage(OBS)
    torch.testing.assert_close(q.mean(1), policy.q.value(OBS)[:, 0])
    torch.testing.assert_close(q.diff(dim=1), advantage.diff(dim=1))


def test_the_projection_shares_each_chance_between_its_neighbours_and_clips():
    returns = torch.tensor([[0.25, 1.0, 7.0], [-3.0, 2.0, 1.5]])
    chances = torch.tensor([[0.4, 0.5, 0.1], [0.2, 0.2, 0.6]])
    expected = torch.tensor([[0.4 * 0.75, 0.4 * 0.25 + 0.5, 0.1], [0.2, 0.3, 0.2 + 0.3]])
    torch.testing.assert_close(project(returns, chances, 0, 2), expected)


@pytest.mark.parametrize(("huber", "sizes"), [(None, (3, 0.5)), (1.0, (3 - 0.5, 0.5**2 / 2))])
def test_the_quantile_loss_weights_each_error_by_its_side(huber, sizes):
    loss = quantile_loss(torch.tensor([[0.0, 3.5]]), torch.tensor([[3.0]]), huber)
    assert loss.item() == pytest.approx(0.25 * sizes[0] + (1 - 0.75) * sizes[1])


class Coin(Spaces):
    """One step. Action 0 pays 0 or 4, the second a quarter of the time, and action 1 pays 2."""

    def step(self, action):
        reward = 2.0 if action else 4.0 * (self.np_random.random() < 0.25)
        return np.ones(1, np.float32), reward, True, False, {}


def coin_outputs(policy, **options):
    env = Coin(spaces.Box(1, 1, (1,)), spaces.Discrete(2))
    agent = DQN(env, policy=policy, hidden=(), learning_starts=1500, lr=0.05, **options)
    agent.train(1800)
    assert agent.act(np.ones(1)) == 1
    return agent.policy.q(torch.ones(1, 1)).detach().reshape(2, -1)


@pytest.mark.parametrize("dueling", [False, True])
def test_c51_learns_the_chance_of_each_return(dueling):
    policy = {"name": "categorical_q_network", "atoms": 3, "low": 0, "high": 4, "dueling": dueling}
    expected = torch.tensor([[0.75, 0, 0.25], [0, 1, 0]])
    torch.testing.assert_close(coin_outputs(policy).softmax(1), expected, atol=0.08, rtol=0)


def test_quantile_regression_learns_the_quantiles():
    found = coin_outputs({"name": "quantile_q_network", "quantiles": 4}, huber=None)
    torch.testing.assert_close(found, torch.tensor([[0.0, 0, 0, 4], [2] * 4]), atol=0.2, rtol=0)


def test_c51_warns_of_returns_beyond_its_range():
    with pytest.warns(RlkitWarning, match="Returns of 4 are cut"):
        DQN(
            Coin(action_space=spaces.Discrete(2), observation_space=spaces.Box(1, 1, (1,))),
            policy={"name": "categorical_q_network", "low": 0, "high": 3},
            learning_starts=50,
        ).train(52)


@pytest.mark.parametrize("name", ["categorical_q_network", "quantile_q_network"])
def test_a_distributional_target_has_the_mean_of_the_plain_one(name):
    agent, allowed = make(DQN, policy=name), torch.tensor([True, False, True]).expand(ROWS, 3)
    chooser, target = numbers(7, 3), agent.target.policy
    with torch.no_grad():
        found = target.backup(NEXT, chooser, replayed(CHOICE, allowed))
        best = 2 * chooser[:, [0, 2]].argmax(1)
        expected = RETURNS + DISCOUNT * target(NEXT)[range(ROWS), best]
    mean = found @ target.support if name.startswith("categorical") else found.mean(1)
    torch.testing.assert_close(mean, expected, atol=1e-3, rtol=0)
