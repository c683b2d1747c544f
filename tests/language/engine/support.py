"""What an uncached pass of transformers gives, which the engine must equal."""

import numpy as np
import torch

CANDIDATES = [[5, 6, 7], [5, 6, 8, 9], [9], [5, 1], [5, 6, 7]]


def family(lengths, shared=0, seed=0):
    """Contexts with `shared` tokens in common, and then these numbers of their own."""
    rng = np.random.default_rng(seed)
    prefix = rng.integers(3, 100, shared)
    return [np.r_[prefix, 100 + n, rng.integers(3, 256, k - 1)] for n, k in enumerate(lengths)]


def plans_for(contexts, width=32, tokens=2):
    generator = torch.Generator().manual_seed(0)
    return 0.2 * torch.randn(len(contexts), tokens, width, generator=generator)


def distributions(network, context, reply, plan=None, temperature=1.0):
    """The log-probabilities of every token, at each step of the reply."""
    embed = network.get_input_embeddings()
    parts = [embed(torch.tensor(context)), plan, embed(torch.tensor(reply))]
    inputs = torch.cat([part for part in parts if part is not None])[None]
    logits = network(inputs_embeds=inputs, logits_to_keep=len(reply) + 1).logits[0, :-1]
    return (logits.float() / temperature).log_softmax(-1)


def token_log_probs(network, context, reply, plan=None, temperature=1.0):
    return distributions(network, context, reply, plan, temperature)[range(len(reply)), reply]


def uncached(network, contexts, candidates=CANDIDATES, plans=None, temperature=1.0):
    plans = [None] * len(contexts) if plans is None else plans
    sums = [
        token_log_probs(network, context, candidate, plan, temperature).sum()
        for context, plan in zip(contexts, plans, strict=True)
        for candidate in candidates
    ]
    return torch.stack(sums).view(len(contexts), -1)


def scored(backbone, contexts, candidates=CANDIDATES, **options):
    return torch.stack(backbone.score(contexts, [candidates] * len(contexts), **options))


def assert_equal(found, expected, within=1e-4):
    found, expected = torch.as_tensor(found), torch.as_tensor(expected)
    torch.testing.assert_close(found, expected, atol=within, rtol=0)


def trained(backbone, seed=0, **options):
    """An adapter that changes the model."""
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(seed)
        adapter = backbone.lora(4, 8, **options)
        for up in adapter.up:
            up.normal_(std=0.1)
    return adapter


def assert_idle(backbone, scheduler=None):
    """Nothing is referenced or queued, and every slot can be had."""
    cache, scheduler = backbone.batcher.cache, scheduler or backbone.scheduler
    assert cache.references == 0
    assert [*scheduler.waiting, *scheduler.running, *scheduler.steps] == []
    held = cache.acquire(-1, np.zeros(cache.capacity, np.int64))
    cache.release(held[0])
    assert cache.used == 0
