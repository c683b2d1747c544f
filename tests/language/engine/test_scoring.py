import numpy as np
import pytest
import torch

from rlkit.common.errors import BackboneError, ConfigError
from rlkit.xploit.backbone import Usage
from tests.language.engine.support import (
    CANDIDATES,
    assert_equal,
    assert_idle,
    distributions,
    family,
    plans_for,
    scored,
    uncached,
)

TREE = len({tuple(c[:n]) for c in CANDIDATES for n in range(1, len(c))})  # the tokens fed


@pytest.mark.parametrize("pass_tokens", [7, 1024])
@pytest.mark.parametrize("planned", [False, True])
def test_scores_equal_an_uncached_pass_cold_and_warm(make, pass_tokens, planned):
    backbone = make(pass_tokens=pass_tokens)
    contexts = [*family([3, 40, 9, 1], shared=140), *family([2, 3], 130, seed=1), np.array([4])]
    contexts += [contexts[0], contexts[1][:150]]
    plans = plans_for(contexts) if planned else None
    backbone.batcher.runner.states.fill_(torch.nan)
    for layer in backbone.batcher.runner.pool:
        layer[0].fill_(torch.nan), layer[1].fill_(torch.nan)
    expected = uncached(backbone.network, contexts, plans=plans, temperature=0.7)
    for _ in range(2):
        assert_equal(scored(backbone, contexts, plans=plans, temperature=0.7), expected)
    assert_idle(backbone)


def test_requests_that_arrive_together_compute_their_prefix_once_in_one_pass(backbone):
    contexts, fed = family([4, 5, 6], shared=50), []
    norm = backbone.network.model.norm
    norm.register_forward_hook(lambda module, args, output: fed.append(output.shape[1]))
    scored(backbone, contexts)
    usage = backbone.usage
    assert fed == [50 + 15 + 3 * TREE] == [usage.computed_tokens]
    assert (usage.requests, usage.context_tokens, usage.reused_tokens) == (3, 165, 100)
    assert usage.output_tokens == 3 * sum(map(len, CANDIDATES))
    assert backbone.batcher.cache.used == 65


def test_no_pass_is_longer_than_pass_tokens(make):
    backbone, fed = make(pass_tokens=16), []
    norm = backbone.network.model.norm
    norm.register_forward_hook(lambda module, args, output: fed.append(output.shape[1]))
    scored(backbone, family([30, 5, 14], shared=20))
    assert max(fed) == 16


def test_scores_are_exact_under_eviction(make):
    backbone, contexts = make(slots=70), family([25, 30, 20, 28, 22], shared=15)
    expected = uncached(backbone.network, contexts)
    for _ in range(2):
        assert_equal(scored(backbone, contexts), expected)
    found = backbone.metrics()
    assert found["evictions"] > 0
    assert found["peak_cache_bytes"] <= backbone.cache_bytes
    assert_idle(backbone)


def test_the_pool_takes_no_more_than_its_budget(backbone):
    runner = backbone.batcher.runner
    tensors = [runner.states, *(tensor for layer in runner.pool for tensor in layer)]
    assert sum(tensor.nbytes for tensor in tensors) == backbone.cache_bytes


def test_a_request_too_large_for_the_cache_is_refused_and_leaves_nothing(make):
    backbone = make(slots=20)
    with pytest.raises(BackboneError, match=r"needs 21 tokens of cache.*holds 20"):
        scored(backbone, family([5, 21]))
    assert scored(backbone, family([20])).isfinite().all()
    assert_idle(backbone)


def test_cached_states_need_no_pass_and_outlast_eviction(make):
    backbone, contexts = make(slots=40), family([5, 9], shared=10)
    expected = [backbone.network.model(torch.tensor(c)[None])[0][0] for c in contexts]
    cold, computed = backbone.states(contexts), backbone.usage.computed_tokens
    warm = backbone.states([contexts[0][:7], *contexts])
    assert backbone.usage.computed_tokens == computed == 24
    backbone.states(family([40], seed=1))
    for found, wanted in zip(cold + warm, [*expected, expected[0][:7], *expected], strict=True):
        assert_equal(found, wanted)


def test_gradients_in_the_plans_equal_those_of_an_uncached_pass(backbone):
    contexts = family([3, 8, 5], shared=130)
    with torch.inference_mode():  # which must leave nothing that autograd cannot use
        scored(backbone, contexts[:1])
    plans, weights = plans_for(contexts).requires_grad_(), torch.linspace(-1, 1, 15).view(3, 5)
    found = scored(backbone, contexts, plans=plans)
    backbone.weights_changed()
    backbone.states(family([200], seed=1))  # overwrites the slots before the backward pass
    expected = uncached(backbone.network, contexts, plans=plans)
    assert_equal(*(torch.autograd.grad(s, plans, weights)[0] for s in (found, expected)))


def test_rate_gives_each_replys_log_probability_and_entropy_with_their_gradients(backbone):
    contexts, replies = family([4, 9]), [[7, 8, 9], list(range(10, 150))]
    plans = plans_for(contexts).requires_grad_()
    log_prob, entropy = backbone.rate(contexts, replies, plans=plans, temperature=0.5)
    for i, reply in enumerate(replies):
        every = distributions(backbone.network, contexts[i], reply, plans[i], 0.5)
        expected = every[range(len(reply)), reply].sum(), -(every.exp() * every).sum()
        for found, wanted in zip((log_prob[i], entropy[i]), expected, strict=True):
            assert_equal(found, wanted, 1e-4 * len(reply))
            slopes = (torch.autograd.grad(x, plans, retain_graph=True)[0] for x in (found, wanted))
            assert_equal(*slopes, 1e-4 * len(reply))


def test_unserved_requests_add_only_to_the_tokens_computed(backbone):
    contexts = family([6, 7])
    with backbone.unserved():
        scored(backbone, contexts)
        backbone.states(contexts)
    assert backbone.usage == Usage(computed_tokens=13 + 2 * TREE)
    backbone.states(contexts)
    assert (backbone.usage.reused_tokens, backbone.usage.served_tokens) == (0, 13)


@pytest.mark.parametrize("fault", [RuntimeError, KeyboardInterrupt])
def test_a_pass_that_stops_halfway_leaves_nothing_half_written(make, fault):
    backbone, contexts, calls = make(pass_tokens=16), family([9, 12], shared=20), []

    def fail_in_the_second_pass(module, args):
        calls.append(module)
        if len(calls) == 2:
            raise fault

    backbone.network.model.layers[1].register_forward_pre_hook(fail_in_the_second_pass)
    with pytest.raises(fault):
        scored(backbone, contexts)
    assert backbone.batcher.cache.used == 16
    assert_equal(scored(backbone, contexts), uncached(backbone.network, contexts))
    assert_idle(backbone)


@pytest.mark.parametrize("how", ["in_place", "replaced", "unseen"])
def test_scores_follow_a_change_of_the_models_weights(backbone, how):
    contexts, layer = family([12]), backbone.network.model.layers[0].self_attn.v_proj
    before = scored(backbone, contexts)
    if how == "in_place":
        layer.weight.mul_(2)
    elif how == "replaced":
        layer.weight = torch.nn.Parameter(layer.weight * 2, requires_grad=False)
    else:
        layer.weight.numpy()[:] *= 2
        backbone.weights_changed()
    after = scored(backbone, contexts)
    assert_equal(after, uncached(backbone.network, contexts))
    assert (after - before).abs().max() > 0.01
    assert backbone.batcher.cache.used == 12


def test_a_callers_autocast_does_not_round_the_cache(backbone):
    contexts = family([12])
    with torch.autocast("cpu"):
        backbone.states(contexts)
    assert_equal(scored(backbone, contexts), uncached(backbone.network, contexts))


def test_nothing_to_score_gives_nothing(backbone):
    assert backbone.score([], []) == backbone.states([]) == []
    assert [len(sums) for sums in backbone.rate([], [])] == [0, 0]
    assert [len(sums) for sums in backbone.score([[3], [4]], [[], [[5]]])] == [0, 1]


@pytest.mark.parametrize(
    ("contexts", "candidates", "options", "message"),
    [
        ([[]], [[[1]]], {}, "A context must be one or more token ids"),
        (["text"], [[[1]]], {}, "A context must be one or more token ids"),
        ([[1.5]], [[[1]]], {}, "A context must be one or more token ids"),
        ([[-1]], [[[1]]], {}, "has the id -1"),
        ([[1]], [[[10**6]]], {}, "has the id 1000000"),
        ([[1]], [[[]]], {}, "A candidate must be one or more token ids"),
        ([[1]], [[1, 2]], {}, "A candidate must be one or more token ids"),
        ([[1], [2]], [[[1]]], {}, "2 contexts but 1 lists"),
        ([[1]], [[[1]]], {"temperature": 0}, "temperature must be"),
        ([[1]], [[[1]]], {"plans": torch.zeros(1, 2, 31)}, r"shape \(1, tokens, 32\)"),
        ([[1]], [[[1]]], {"adapter": torch.nn.Linear(1, 1)}, "Make it with lora"),
    ],
)
def test_bad_input_is_named(backbone, contexts, candidates, options, message):
    with pytest.raises(ConfigError, match=message):
        backbone.score(contexts, candidates, **options)


def test_ids_past_max_context_are_refused(make):
    backbone = make(max_context=10)
    assert len(backbone.score([[3] * 8], [[[4, 5]]])) == 1
    with pytest.raises(BackboneError, match="9 tokens and 2 follow it"):
        backbone.score([[3] * 9], [[[4, 5]]])


def test_a_scheduler_that_has_other_work_is_refused(backbone):
    backbone.scheduler.submit(0, now=0.0)
    with pytest.raises(ConfigError, match="other steps under way"):
        backbone.states([[3]])
