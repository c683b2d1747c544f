import numpy as np
import pytest
import torch

from rlkit.common.errors import BackboneError, ConfigError
from tests.language.engine.support import (
    assert_equal,
    assert_idle,
    distributions,
    family,
    plans_for,
    scored,
    token_log_probs,
    uncached,
)


def test_greedy_replies_are_those_of_transformers(backbone):
    contexts = family([3, 20, 7], shared=130)
    for context, reply in zip(contexts, backbone.generate(contexts, max_tokens=6), strict=True):
        whole = backbone.network.generate(torch.tensor(context)[None], max_new_tokens=6)
        assert reply.ids == whole[0, len(context) :].tolist()
        assert_equal(reply.log_probs, token_log_probs(backbone.network, context, reply.ids))
        assert reply.text == backbone.text(reply.ids)


@pytest.mark.parametrize("planned", [False, True])
def test_a_reply_depends_on_its_seed_and_not_on_batching_or_room(make, planned):
    roomy, tight = make(), make(slots=40, pass_tokens=5)
    contexts, seeds = family([4, 9, 6], shared=12) * 2, [0, 1, 2, 0, 4, 5]
    plans = plans_for(contexts[:3]).repeat(2, 1, 1) if planned else None
    how = {"max_tokens": 5, "temperature": 0.8, "seeds": seeds, "plans": plans}
    replies = roomy.generate(contexts, **how)
    assert [r.ids for r in tight.generate(contexts, **how)] == [r.ids for r in replies]
    assert replies[0].ids == replies[3].ids
    assert replies[1].ids != replies[4].ids
    for i, (ids, log_probs, _) in enumerate(replies):
        plan = plans[i] if planned else None
        assert_equal(log_probs, token_log_probs(roomy.network, contexts[i], ids, plan, 0.8))
    assert_idle(roomy), assert_idle(tight)


def test_draws_and_their_log_probabilities_follow_the_truncated_distribution(backbone):
    context, draws = [5, 6, 7], 200
    chances, order = distributions(backbone.network, context, [0], None, 0.1)[0].exp().sort()
    chances, order = chances[-3:], order[-3:].tolist()
    top_p = float(chances.sum() - chances[0] / 2)
    replies = backbone.generate(
        [context] * draws, max_tokens=1, temperature=0.1, top_p=top_p, seeds=range(draws)
    )
    chances = chances / chances.sum()
    drawn = [order.index(reply.ids[0]) for reply in replies]
    assert_equal([reply.log_probs[0] for reply in replies], chances[drawn].log())
    assert np.bincount(drawn) / draws == pytest.approx(chances, abs=3 * 0.5 / draws**0.5)


@pytest.mark.parametrize("planned", [False, True])
def test_a_reply_stays_cached_unless_it_followed_a_plan(backbone, planned):
    contexts = family([10])
    plans = plans_for(contexts) if planned else None
    (reply,) = backbone.generate(contexts, max_tokens=4, plans=plans)
    longer = [np.r_[contexts[0], reply.ids, 9]]
    assert_equal(scored(backbone, longer), uncached(backbone.network, longer))
    assert backbone.usage.reused_tokens == (10 if planned else 13)


def test_a_reply_ends_at_a_stop_text_or_an_end_token(make):
    backbone, other, how = make(), make(), {"max_tokens": 8, "temperature": 1.0, "seeds": [0]}
    (whole,) = backbone.generate([[5]], **how)
    start, fourth = backbone.text(whole.ids[:3]), backbone.text(whole.ids[3:4])
    (stopped,) = backbone.generate([[5]], stop=[start[-1] + fourth, "never"], **how)
    assert (stopped.ids, stopped.text) == (whole.ids[:4], start[:-1])
    other.network.generation_config.eos_token_id = [2, whole.ids[3]]
    (ended,) = other.generate([[5]], **how)
    assert (ended.ids, ended.text) == (whole.ids[:4], start)


def test_unseeded_replies_differ_and_resume_without_a_global_generator(make):
    backbone, resumed, state = make(), make(), torch.get_rng_state()
    first = backbone.generate([[5]], max_tokens=3, temperature=1.0)
    resumed.load_state_dict(backbone.state_dict())
    second = backbone.generate([[5]], max_tokens=3, temperature=1.0)
    assert first[0].ids != second[0].ids
    assert resumed.generate([[5]], max_tokens=3, temperature=1.0)[0].ids == second[0].ids
    assert torch.get_rng_state().equal(state)


def test_logits_that_are_not_finite_are_an_error(backbone):
    with pytest.raises(BackboneError, match="not finite"):
        backbone.generate([[5]], max_tokens=2, plans=torch.full((1, 1, 32), torch.nan))
    assert_idle(backbone)


@pytest.mark.parametrize(
    "option",
    [
        {"max_tokens": 0},
        {"temperature": -1},
        {"top_p": 0},
        {"stop": "text"},
        {"stop": [""]},
        {"seeds": [1, 2]},
    ],
    ids=str,
)
def test_a_bad_option_is_named(backbone, option):
    with pytest.raises(ConfigError, match=next(iter(option))):
        backbone.generate([[5]], **{"max_tokens": 2} | option)
