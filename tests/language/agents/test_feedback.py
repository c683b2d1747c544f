"""GRPO on text, RLHF and RLAIF."""

import json
import math
import re
from functools import partial

import numpy as np
import pytest
import torch

import rlkit
from rlkit.agent import GRPO
from rlkit.common.dialogue import Situation, situations
from rlkit.common.errors import BackboneError, ConfigError, DataError
from rlkit.common.options import declared_options
from rlkit.config.arguments import to_arguments
from rlkit.config.settings import parse_flag
from rlkit.language import RLAIF, RLHF
from rlkit.language.preferences import judge
from rlkit.language.preferences.episodes import Played, pair_up
from rlkit.language.preferences.features import StateFeatures, Turn
from rlkit.language.preferences.pair_file import parse_pairs, read_text
from rlkit.language.preferences.reward_model import Preference, RewardModel, bradley_terry_loss
from rlkit.xploit.backbone import Backbone
from tests.agent.helpers import same
from tests.fuzz.forgery import Forgery
from tests.language.quizzes import COLORS, Mixed, Recall

USER, REPLY = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}


class Paid(Recall):
    """Its rewards are `scale` times Recall's."""

    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def respond(self, action):
        outcome = super().respond(action)
        return outcome._replace(reward=self.scale * outcome.reward)


class Rule(Backbone):
    """A judge that is known to be right on Recall, and says "A" to a tie."""

    script = ()  # replies to give first; None is a failure

    def complete(self, chats, **_):
        replies = []
        for chat in chats:
            a, b = (x == y for x, y in re.findall(r"It is (\w+).\nAgent: (\w+)", chat[-1].content))
            reply, *self.script = self.script or ["B" if b > a else "A"]
            if reply is None:
                raise BackboneError("The server is down.")
            self.usage.record(10, 0, 1, cost=0.5)
            replies.append(reply)
        return replies


@pytest.fixture
def small(tiny):
    def make(cls, env=Recall, **options):
        usual = {"encoder": "words", "policy": "chooser", "num_envs": 4, "num_steps": 8}
        usual |= {"lr": 3e-3, "num_epochs": 4, "backbone": tiny()}
        usual |= {"group_size": 4} if cls is GRPO else {"reward_features": "words"}
        return cls(env, **usual | options)

    return make


def played(color, reply, task="Name it."):
    return Played(task, (f"It is {color}.", reply, "Done."), np.zeros((1, 1)))


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def contrary(folder):
    """Pairs that prefer the wrong colour."""
    rows = [
        {
            "prompt": [
                {"role": "system", "content": "Name it."},
                {"role": "user", "content": f"It is {color}."},
            ],
            "chosen": other,
            "rejected": color,
        }
        for color, other in (COLORS, COLORS[::-1])
    ]
    return write(folder / "pairs.jsonl", rows * 20)


# The reward model.


def test_the_loss_is_bradley_terrys():
    loss = bradley_terry_loss(torch.tensor([[math.log(3), 0], [5, 5]]))
    assert loss.item() == pytest.approx(-(math.log(3 / 4) + math.log(1 / 2)) / 2)


def test_rewards_sum_to_the_standardised_score_of_episodes_of_any_length():
    model = RewardModel(1)
    model.network = torch.nn.Identity()
    episodes = [np.array(e, np.float32)[:, None] for e in ([1, 2, 4], [1], [3, -2], [3, 4])]
    pairs = [Preference(*episodes[:2]), Preference(*episodes[2:]), Preference(*episodes[1:3])]
    assert model.scores(pairs).tolist() == [[7, 1], [1, 7], [1, 1]]
    assert model.accuracy(pairs) == [1, 0, 0.5]
    model.normalize(pairs[:2])
    sums = [model.rewards(e, np.arange(len(e)) == 0).sum() for e in episodes]
    assert sums == pytest.approx([1, -1, -1, 1])


def test_state_features_are_means_of_the_models_own_states(tiny):
    backbone, seen = tiny(), Situation("Name it.", (("Hello.", "hi"),), "It is red.")
    found = StateFeatures(backbone)([Turn(seen, "red"), Turn(seen, "")]).reshape(2, 3, -1)
    reply = [*backbone.tokens("red"), backbone.end_token]
    ids = torch.tensor([[*backbone.encode(seen.chat()).ids, *reply]])
    states = backbone.network.base_model(ids).last_hidden_state[0, -len(reply) :]
    expected = torch.nn.functional.layer_norm(states, [backbone.width]).mean(0)
    assert found[0, 2] == pytest.approx(expected.numpy(), abs=1e-4)
    assert found[0, :2] == pytest.approx(found[1, :2], abs=1e-4)
    assert backbone.usage.served_tokens == 0 < backbone.usage.computed_tokens


def test_pairs_are_of_unlike_dialogues_and_of_one_task_where_there_is_one():
    new = [played("red", "red"), played("red", "red")]
    older = [played("red", "blue", task="Other"), played("red", "blue")]
    pairs = pair_up(new, older, 9, np.random.default_rng(0))
    assert [other for _, other in pairs] == older[::-1]
    assert pair_up([], older, 9, np.random.default_rng(0)) == []


# Learning.


@pytest.mark.parametrize(
    ("cls", "options"),
    [(GRPO, {}), (RLHF, {}), (RLHF, {"reward_features": "backbone"})],
    ids=["grpo", "rlhf-words", "rlhf-states"],
)
def test_it_learns_to_name_the_colour(small, cls, options):
    agent = small(cls, **options)
    assert agent.train(256)["episode_return"] > 0.75  # at random it is 0.5
    assert agent.eval(8).mean_return == 1


def test_grpo_with_a_planner_learns_to_remember_the_colour(small):
    agent = small(GRPO, partial(Recall, wait=1, history=0), planner="recurrent", num_steps=16)
    agent.train(1024)
    assert agent.eval(8).mean_return == 1


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_the_reference_of_a_soft_plan_reads_each_context_once(small, lora_rank):
    policy = {"name": "soft_plan", "lora_rank": lora_rank}
    agent = small(GRPO, policy=policy, num_envs=2, num_steps=4, num_epochs=1)
    agent.train(8)
    rows = agent._envs.collector().collect(agent.explorer())

    def computed():
        before = agent.backbone.usage.computed_tokens
        found = agent.reference.log_prob(agent.actor, rows, None)
        return found, agent.backbone.usage.computed_tokens - before

    first, _ = computed()
    weights = agent.state_dict()
    with torch.no_grad():
        for parameter in agent.policy.parameters():
            parameter += 0.1
    agent.eval(2)
    again, tokens = computed()
    assert not same(agent, weights)
    assert again == pytest.approx(first, abs=1e-4)
    context = agent.backbone.encode(Situation("Name it.", (), "It is red.").chat()).ids
    assert tokens < len(context)


@pytest.mark.parametrize("cls", [GRPO, RLHF])
def test_it_learns_from_free_replies_and_choices_with_the_default_modules(tiny, cls):
    options = {"num_envs": 2, "num_steps": 4, "num_epochs": 1, "distribution": {"max_tokens": 3}}
    agent = cls(Mixed, backbone=tiny(), **options, **({"group_size": 2} if cls is GRPO else {}))
    assert agent.train(8)["reference_kl"] == pytest.approx(0, abs=1e-4)
    assert agent.policy.steer.weight.any()


@pytest.mark.parametrize("planner", [None, "recurrent"])
def test_a_turns_reward_is_the_models_less_the_log_ratio_to_the_first_policy(small, planner):
    env, seen = partial(Recall, wait=2), []
    agent = small(RLHF, env, kl_coef=0.3, planner=planner, num_envs=1, num_steps=16)
    start = small(RLHF, env, planner=planner, num_envs=1)
    agent.after_rollout = lambda rows, *_: seen.append(rows)
    agent.train(48)
    memory = start._memory
    for rows in seen:  # the first policy plays along, one turn at a time
        first_policy = []
        for n in range(len(rows)):
            row = rows[n : n + 1]
            obs = (
                memory.history(row.obs, [0], row.first) if memory else start.actor.tensors(row.obs)
            )
            with torch.no_grad():
                params = start.actor.params(obs, start.actor.features(obs))
                sample = torch.from_numpy(row.extras["sample"])
                first_policy.append(start.distribution.score(params, sample)[0].item())
                if memory:
                    x = torch.cat([start.encoder(obs.obs), obs.previous], 1)
                    state = {k: v.numpy() for k, v in start.planner.step(x, obs.memory)[1].items()}
                    memory.write([0], state | {"action": start.actor.action_features(row.action)})
    shown = situations(agent.actor.obs_codec.unflatten(rows.obs))
    turns = list(map(Turn, shown, agent.actor.action_codec.rows(rows.action)))
    learned = agent.reward_model.rewards(agent._features(turns), rows.first)
    log_ratio = rows.extras["log_prob"] - first_policy
    assert not rows.first[0]
    assert min(abs(log_ratio).max(), abs(learned).max()) > 0.01
    assert rows.reward == pytest.approx(learned - 0.3 * log_ratio, abs=1e-5)


def test_the_envs_reward_acts_only_through_the_order_of_returns(small):
    agents = [small(RLHF, partial(Paid, scale), planner="latent") for scale in (1, 50, -1)]
    for agent in agents:
        agent.train(64)
    assert same(agents[0], agents[1])
    assert not same(agents[0], agents[2])


def test_a_files_preferences_are_learned_whatever_the_env_pays(small, tmp_path):
    options = {"preferences": contrary(tmp_path), "max_pairs": 10}
    agent, unpaid = small(RLHF, **options), small(RLHF, partial(Paid, 0), **options)
    metrics, _ = agent.train(192), unpaid.train(192)
    assert agent.eval(8).mean_return == 0
    assert same(agent, unpaid)
    assert (metrics["file_pairs"], len(agent.pairs)) == (40, 10)
    assert metrics["reward_accuracy"] == (16 * 0.5 + 24) / 40  # it has seen none of the first lot
    assert "simulated_pairs" not in metrics


def test_each_pair_of_a_file_is_in_some_step(small, tmp_path):
    rows = [{"prompt": f"It is {n}.", "chosen": "red", "rejected": "blue"} for n in range(48)]
    agent = small(RLHF, preferences=write(tmp_path / "pairs", rows), reward_updates=1)
    scores, fitted = agent.reward_model.scores, set()

    def watched(pairs):
        fitted.update(map(id, pairs) if torch.is_grad_enabled() else ())
        return scores(pairs)

    agent.reward_model.scores = watched
    agent.train(32)
    assert len(fitted) == len(rows)


@pytest.mark.parametrize("planner", [None, "recurrent"])
def test_grpo_recomputes_the_log_probabilities_of_an_inexact_backbone(small, planner):
    class Rounding(Rule):
        exact = False

    def trained(backbone, error):
        options = {"num_envs": 2, "num_steps": 4, "num_epochs": 1, "planner": planner}
        agent = small(GRPO, partial(Recall, wait=2), backbone=backbone, **options)
        backbone.complete = lambda chats, **_: ["?"] * len(chats)
        reply = agent.policy.reply
        agent.policy.reply = lambda *args: [
            given._replace(log_prob=given.log_prob + error) for given in reply(*args)
        ]
        agent.train(56)
        assert agent.updates == 2
        return agent.state_dict()

    torch.testing.assert_close(trained(Rounding(), 0.3), trained(Rule(), 0), atol=1e-4, rtol=0)


def test_a_judges_preferences_are_learned_whatever_the_env_pays(small):
    agent, misled = (small(RLAIF, partial(Paid, scale), judge=Rule()) for scale in (1, -1))
    metrics, opposed = agent.train(256), misled.train(256)
    assert agent.eval(8).mean_return == 1
    assert same(agent, misled)
    assert (metrics["judge_agreement"], opposed["judge_agreement"]) == (1, 0)
    asked = 2 * (metrics["model_labelled_pairs"] + metrics["undecided_pairs"])
    assert (metrics["judge_tokens"], metrics["judge_cost"]) == (11 * asked, 0.5 * asked)


# Judges.


def test_a_judge_that_writes_has_to_agree_with_itself_in_both_orders():
    rule, pair = Rule(), (played("red", "red"), played("red", "blue"))
    rule.script = ["A", "B", "B", "A", "A", "A", "B", "B", "A", "Hmm"]
    assert judge.verdicts(rule, [pair] * 5, 100) == [1, -1, 0, 0, None]


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        *[(text, "A") for text in ("A", " **A**", "A. It won", "Attempt A is better", "(A)")],
        *[(text, "B") for text in ("Answer: B", "The answer is B.", "B\n\nIt won")],
        *[(text, None) for text in ("", "A good try", "Both", "A and B", "A is worse", "a")],
    ],
)
def test_only_a_clear_letter_is_a_verdict(reply, letter):
    assert judge.letter_in(reply) == letter


def test_a_local_judge_goes_by_its_log_odds_in_both_orders(tiny):
    backbone = tiny()
    a, b = played("red", "red"), played("blue", "red")

    def odds(*order):
        ids = torch.tensor(backbone.encode(judge.question(*order, 100)).ids[None])
        logits = backbone.network(ids).logits[0, -1]
        return float(logits[backbone.tokens("A")] - logits[backbone.tokens("B")])

    sign = np.sign(odds(a, b) - odds(b, a))
    assert judge.verdicts(backbone, [(a, b), (b, a), (a, a)], 100) == [sign, -sign, 0]


def test_a_long_episode_keeps_its_start_and_end_for_the_judge():
    long = Played("Task", ("Start", "go " * 500, "End"), np.zeros((1, 1)))
    text = judge.question(long, long, 100)[-1].content
    assert text.count("Start") == text.count("End") == 2
    assert len(text) < 3 * 100 + 50


def test_unparsable_verdicts_are_counted_and_teach_nothing(small):
    agent = small(RLAIF, judge=Rule(), labels_per_rollout=2)
    agent.judge.script = ["Hmm"] * 4
    metrics = agent.train(32)
    assert (metrics["unparsable_pairs"], metrics["model_labelled_pairs"]) == (2, 0)
    assert (len(agent.pairs), metrics["model_reward"]) == (0, 0)


def test_a_run_whose_judge_failed_resumes_with_its_rollout(small, tmp_path):
    agent = small(RLAIF, judge=Rule(), run_dir=tmp_path / "run")
    agent.judge.script = [None]
    with pytest.raises(BackboneError, match=r"(?s)down.*is the judge"):
        agent.train(32)
    resumed = rlkit.load(tmp_path / "run", Recall)
    with pytest.raises(ConfigError, match=r"judge is a Rule.*set\(judge="):
        resumed.train(4)
    assert resumed.set(judge=Rule()).train(4)["model_labelled_pairs"] > 0
    assert resumed.rollouts == 1


def test_a_served_judge_is_set_by_flags_and_saved_with_its_spending(small, server, tmp_path):
    flags = ["name=openai", f"model={server.model}", f"base_url={server.openai_url}"]
    flags += ["prices.input=1e6", "prices.output=1e6"]
    settings = [setting for flag in flags for setting in parse_flag(f"judge.{flag}")]
    options = to_arguments(settings, declared_options(RLAIF.Options)[0])
    with small(RLAIF, labels_per_rollout=1, **options) as agent:
        metrics, usage = agent.train(32), agent.judge.usage
        loaded = rlkit.load(agent.save(tmp_path), Recall)
    assert (
        sum(metrics[f"{kind}_pairs"] for kind in ("model_labelled", "undecided", "unparsable")) == 1
    )
    assert (usage.requests, metrics["judge_cost"]) == (2, pytest.approx(usage.served_tokens))
    assert (loaded.judge.config, loaded.judge.usage) == (agent.judge.config, usage)


# Saving and swapping.


@pytest.mark.parametrize("cls", [GRPO, RLHF, RLAIF])
def test_it_resumes_exactly_within_an_episode(small, cls, tmp_path):
    env = partial(Recall, wait=2)
    options = {"planner": "recurrent", "num_epochs": 1, "num_envs": 2, "labels_per_rollout": 2}
    if cls is GRPO:
        del options["labels_per_rollout"]
    agent = small(cls, env, **options)
    agent.train(38)
    loaded = rlkit.load(agent.save(tmp_path), env)
    ours, theirs = agent.train(42), loaded.train(42)
    assert same(agent, loaded)
    totals = [name for name in ours if name.endswith("_pairs")]
    assert [ours[name] for name in totals] == [theirs[name] for name in totals]


def test_a_checkpoint_does_without_the_file_that_was_fitted(small, tmp_path):
    agent = small(RLHF, preferences=contrary(tmp_path), labels_per_rollout=2)
    agent.train(36)
    agent.save(tmp_path / "saved")
    (tmp_path / "pairs.jsonl").unlink()
    loaded = rlkit.load(tmp_path / "saved", Recall)
    agent.train(32)
    assert loaded.train(32)["file_pairs"] == 40
    assert same(agent, loaded)


@pytest.mark.parametrize("steps", [0, 4])
def test_a_checkpoint_holds_the_file_until_it_is_fitted(small, tmp_path, steps):
    agent = small(RLHF, preferences=contrary(tmp_path))
    if steps:
        agent.train(steps)
    agent.save(tmp_path / "saved")
    (tmp_path / "pairs.jsonl").unlink()
    loaded = rlkit.load(tmp_path / "saved", Recall)
    agent.train(32)
    assert loaded.train(32)["file_pairs"] == 40
    assert same(agent, loaded)
    assert loaded._own_state()["file"] is None


def test_a_checkpoint_does_not_choose_a_file_of_preferences_to_read(small, tmp_path):
    forgery, mine = Forgery(small(RLHF).save(tmp_path / "saved")), contrary(tmp_path)
    forgery.manifest["options"]["preferences"] = str(mine)
    loaded = rlkit.load(forgery.write(tmp_path / "forged"), Recall)
    for use in (lambda: loaded.train(4), loaded.finetune, lambda: loaded.reset().train(4)):
        with pytest.raises(ConfigError, match="may not choose a file"):
            use()
    loaded.save(tmp_path / "again")
    assert loaded._own_state()["file"] is None
    assert loaded.finetune(preferences=mine).train(32)["file_pairs"] == 40


def test_labels_outlast_a_swap_of_the_policy_but_not_of_the_states_they_hold(small, tiny):
    agent = small(RLHF, partial(Recall, wait=2), reward_features="backbone")
    agent.train(40)
    pairs = len(agent.pairs)
    assert len(agent.set(planner="recurrent").pairs) == pairs > 0
    agent.train(32)
    assert {len(episode) for pair in agent.pairs for episode in pair} == {3}
    with pytest.warns(rlkit.RlkitWarning, match="pairs are left behind"):
        agent.set(backbone=tiny(layers=1))
    assert not agent.pairs


def test_a_backbones_other_options_leave_the_run_as_it_was(small):
    options = {"encoder": "backbone", "reward_features": "backbone", "num_epochs": 1}
    agent, unchanged = small(RLHF, **options), small(RLHF, **options)
    agent.train(32)
    agent.backbone.states = None  # any further use fails
    agent.set(backbone={"cache_bytes": 2**24}).train(32)
    unchanged.train(64)
    assert len(agent.pairs) == len(unchanged.pairs)
    torch.testing.assert_close(agent.state_dict(), unchanged.state_dict(), atol=1e-3, rtol=0)


def test_a_judge_keeps_its_spending_through_a_change_of_options(small):
    remote = {"name": "openai", "model": "m", "base_url": "http://127.0.0.1:1/v1"}
    agent = small(RLAIF, judge=remote)
    agent.judge.usage.cost = 3
    agent.set(judge=remote | {"retries": 1}).set(judge={"timeout": 5})
    assert (agent.judge.spent, agent.judge.config["retries"]) == (3, 1)


def test_a_judge_without_a_name_gets_its_spending_back(small, tmp_path):
    agent = small(RLAIF, judge=Rule())
    agent.train(32)
    again = rlkit.load(agent.save(tmp_path / "first"), Recall).save(tmp_path / "second")
    assert rlkit.load(again, Recall).set(judge=Rule()).judge.usage == agent.judge.usage
    assert agent.judge.usage.cost > 0


def test_a_backbone_that_was_given_as_its_own_judge_is_loaded_once(small, tiny, tmp_path):
    backbone = tiny()
    loaded = rlkit.load(small(RLAIF, backbone=backbone, judge=backbone).save(tmp_path), Recall)
    assert loaded.judge is loaded.backbone


def test_reset_starts_the_reward_model_afresh_too(small):
    agent, new = small(RLHF), small(RLHF)
    agent.train(40)
    assert agent.reset().train(40)["simulated_pairs"] == new.train(40)["simulated_pairs"]
    assert same(agent, new)


# Bad input.


@pytest.mark.parametrize(
    ("cls", "options", "reason"),
    [
        (RLHF, {"env": "CartPole-v1"}, "Use a text task"),
        (RLHF, {"labels_per_rollout": 0}, "nothing to learn from"),
        (RLHF, {"preferences": 3}, "path of a file"),
        (RLHF, {"storage": "uniform"}, "RolloutStorage"),
        (RLHF, {"scheduler": "fifo"}, "no use for a scheduler"),
        (RLHF, {"replay_ratio": 2}, "for a replay"),
        (RLAIF, {"labels_per_rollout": 0}, "at least 1"),
        (RLAIF, {"judge": 3}, "must be a backbone"),
        (RLAIF, {"judge": "openai"}, "For the judge: .*'model'"),
        (RLAIF, {"judge": {"model": "x"}}, "needs a name"),
        (RLAIF, {"judge": {"name": "local", "layers": 1}}, "cannot judge"),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_what_cannot_work_is_refused(small, cls, options, reason):
    with pytest.raises(ConfigError, match=reason):
        small(cls, **options).train(4)


def test_a_backbone_without_states_has_its_words_read(small):
    assert small(RLHF, backbone=Rule(), reward_features=None)._features.width > 1_000
    with pytest.raises(ConfigError, match="Rule does not give"):
        small(RLHF, backbone=Rule(), reward_features="backbone")


def test_a_file_may_give_whole_chats_or_a_prompt_and_replies(tmp_path):
    no = {**REPLY, "content": "No\u2028"}
    rows = [
        {"prompt": "Hi", "chosen": "Yes", "rejected": no["content"], "id": 1},
        {"prompt": [USER], "chosen": [REPLY], "rejected": [no]},
        {"prompt": "Hi", "chosen": [USER, REPLY], "rejected": [USER, no, USER]},
        {"chosen": [USER, no, USER, REPLY], "rejected": [USER, no]},
    ]
    text = "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    (tmp_path / "pairs").write_bytes(text.encode("utf-8-sig"))
    *plain, (longer, _) = parse_pairs(read_text(tmp_path / "pairs"), "pairs")
    seen = Situation("", (), "Hi")
    assert plain == [([Turn(seen, "Yes")], [Turn(seen, no["content"])])] * 3
    assert longer[1] == Turn(Situation("", (("Hi", no["content"]),), "Hi"), "Yes")


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("", "has no preferences"),
        ("{", "line 2: it is not JSON"),
        ('{"chosen": "a"}', "line 2: .* is not a pair"),
        ('{"chosen": "a", "rejected": "b"}', 'needs a "prompt"'),
        ('{"prompt": "p", "chosen": "a", "rejected": "a"}', "are the same"),
        ('{"prompt": "p", "chosen": "a", "rejected": [1]}', r"rejected is \[1\]"),
        (json.dumps({"chosen": [USER, USER], "rejected": [USER, REPLY]}), "chosen has the roles"),
        (None, "cannot be read"),
    ],
)
def test_a_bad_file_is_named_before_any_step(small, tmp_path, line, reason):
    if line is not None:
        (tmp_path / "pairs").write_text(f"\n{line}\n")
    agent = small(RLHF, preferences=tmp_path / "pairs")
    with pytest.raises(DataError, match=reason):
        agent.train(4)
    assert agent.steps == 0
