import asyncio
import threading
from contextlib import contextmanager

import gymnasium as gym
import numpy as np
import pytest
import torch

from rlkit.common.errors import BackboneError, ConfigError, SpaceError
from rlkit.language import AsyncExecutionEngine, TextEnv
from rlkit.language.tasks.base import Outcome, Scene
from rlkit.xploit.scheduler import BandwidthAwareScheduler, FifoScheduler
from tests.language.engine.support import (
    CANDIDATES,
    assert_equal,
    assert_idle,
    family,
    plans_for,
    scored,
    token_log_probs,
    trained,
    uncached,
)


class Corridor(TextEnv):
    """Two turns with choices, and then one without."""

    def __init__(self, on_step=lambda: None):
        super().__init__(max_steps=5)
        self.on_step = on_step

    def begin(self, split, number):
        self.turn = 0
        return Scene("Walk to the end.", f"Corridor {number}.", ["go", "go left", "wait"])

    def respond(self, action):
        self.on_step()
        self.turn += 1
        choices = ["open the door", "knock"] if self.turn == 1 else []
        return Outcome(f"Step {self.turn}.", choices, 1.0, self.turn == 3, self.turn == 3)


def play(backbone, script, *args, **options):
    async def main():
        async with AsyncExecutionEngine(backbone, *args, **options) as engine:
            return await script(engine)

    return asyncio.run(main())


@contextmanager
def held_in_pass(backbone, number):
    """Stops that pass halfway until the block ends. Gives what to await for it to get there."""
    reached, go, calls = threading.Event(), threading.Event(), []

    def hold(module, args):
        calls.append(module)
        if len(calls) == number:
            reached.set()
            go.wait(60)

    with backbone.network.model.layers[1].register_forward_pre_hook(hold):
        try:
            yield lambda: asyncio.to_thread(reached.wait, 60)
        finally:
            go.set()


def test_requests_of_every_kind_share_passes_and_equal_the_synchronous_ones(make):
    backbone, alone, contexts = make(), make(), family([3, 9, 5], shared=130)
    plans, adapter = plans_for(contexts), trained(backbone)
    how = {"max_tokens": 4, "temperature": 1.0}

    async def script(engine):
        return await asyncio.gather(
            engine.score(contexts[0], CANDIDATES),
            engine.generate(contexts[1], plan=plans[1], seed=7, **how),
            engine.score(contexts[2], CANDIDATES, plan=plans[2].requires_grad_()),
            engine.score(contexts[0], CANDIDATES, adapter=adapter),
        )

    plain, reply, planned, adapted = play(backbone, script)
    assert_equal([plain], uncached(alone.network, contexts[:1]))
    assert_equal([planned], uncached(alone.network, contexts[2:], plans=plans[2:]))
    assert_equal([adapted], scored(alone, contexts[:1], adapter=adapter))
    assert reply.ids == alone.generate(contexts[1:2], plans=plans[1:2], seeds=[7], **how)[0].ids
    assert backbone.batcher.passes == 4 + 1  # the reply's, and the adapter's
    assert_idle(backbone)


def test_a_request_joins_and_leaves_while_another_is_writing(backbone):
    async def script(engine):
        with held_in_pass(backbone, 2) as reached:
            long = asyncio.create_task(engine.generate([5], max_tokens=9, temperature=1, seed=0))
            await reached()
            short = asyncio.create_task(engine.score([6, 7], CANDIDATES))
            await asyncio.sleep(0)
        await short
        assert not long.done()
        await long

    play(backbone, script)
    assert backbone.batcher.passes == 9


@pytest.mark.parametrize(
    ("scheduler", "order"),
    [
        (FifoScheduler(1), [0, 1, 2]),
        (BandwidthAwareScheduler(1, deadline=1e9, floor_share=0), [2, 1, 0]),
    ],
    ids=["fifo", "bandwidth_aware"],
)
def test_requests_run_in_the_schedulers_order(backbone, scheduler, order):
    contexts, finished = family([60, 30, 30]), []

    async def script(engine):
        async def one(n):
            await engine.score(contexts[n], CANDIDATES, worth=float(n == 2))
            finished.append(n)

        await asyncio.gather(*map(one, range(3)))

    play(backbone, script, scheduler)
    assert finished == order
    assert_idle(backbone, scheduler)


def test_a_request_cancelled_in_a_pass_frees_its_slots_and_spares_one_that_shares_them(make):
    backbone, contexts = make(pass_tokens=16), family([5, 6], shared=60)

    async def script(engine):
        with held_in_pass(backbone, 2) as reached:
            first = asyncio.create_task(engine.generate(contexts[0], max_tokens=50))
            second = asyncio.create_task(engine.score(contexts[1], CANDIDATES))
            await reached()
            first.cancel()
            await asyncio.wait([first])
        return await second

    assert_equal([play(backbone, script)], uncached(backbone.network, contexts[1:]))
    assert (backbone.usage.requests, backbone.batcher.cache.used) == (1, 66)
    assert_idle(backbone)


def test_a_request_that_times_out_is_named_and_freed(backbone):
    async def script(engine):
        with held_in_pass(backbone, 1), pytest.raises(TimeoutError, match=r"timeout=0\.01"):
            await engine.generate([5, 6], max_tokens=50)

    play(backbone, script, timeout=0.01)
    assert_idle(backbone)


def test_an_update_between_passes_makes_requests_under_way_read_again(make):
    backbone, old, contexts = make(), make().network, family([20])
    weight, (plan,) = backbone.network.model.layers[0].self_attn.v_proj.weight, plans_for(contexts)

    async def script(engine):
        with held_in_pass(backbone, 2) as reached:
            writing = asyncio.create_task(engine.generate(contexts[0], plan=plan, max_tokens=5))
            await reached()
            updating = asyncio.create_task(engine.update(lambda: weight.mul_(2)))
            await asyncio.sleep(0)
        await updating
        return await writing, await engine.score(contexts[0], CANDIDATES)

    (ids, log_probs, _), scores = play(backbone, script)
    before, after = (token_log_probs(n, contexts[0], ids, plan) for n in (old, backbone.network))
    assert_equal(log_probs, torch.cat([before[:2], after[2:]]))
    assert_equal([scores], uncached(backbone.network, contexts))
    assert_idle(backbone)


def test_a_failed_request_leaves_the_engine_working(make):
    backbone = make(slots=30)

    def fail_once(module, args):
        hook.remove()
        raise MemoryError

    async def script(engine):
        with pytest.raises(MemoryError):
            await engine.score([5, 6], CANDIDATES)
        with pytest.raises(BackboneError, match="tokens of cache"):
            await engine.generate([5, 6], max_tokens=30)
        return await engine.score([5, 6], CANDIDATES)

    hook = backbone.network.model.layers[1].register_forward_pre_hook(fail_once)
    assert_equal([play(backbone, script)], uncached(backbone.network, [[5, 6]]))
    assert_idle(backbone)


def test_leaving_the_block_fails_and_frees_what_is_under_way(backbone):
    async def main():
        async with AsyncExecutionEngine(backbone) as engine:
            with held_in_pass(backbone, 1) as reached:
                left = asyncio.create_task(engine.submit_rollout(Corridor()))
                await reached()
        assert_idle(backbone)
        with pytest.raises(BackboneError, match="closed under a request"):
            await left
        with pytest.raises(ConfigError, match="not open"):
            await engine.score([5], CANDIDATES)

    asyncio.run(main())


@pytest.mark.parametrize("temperature", [0.0, 2.0])
def test_a_rollout_chooses_then_writes_and_keeps_its_prefix_between_turns(backbone, temperature):
    references = []
    env = Corridor(lambda: references.append(backbone.batcher.cache.references))

    async def script(engine):
        found = await engine.submit_rollout(env, seed=3, temperature=temperature, max_tokens=3)
        return found, engine.metrics()

    trajectory, metrics = play(backbone, script)
    first, second, third = trajectory.turns
    assert (trajectory.total_reward, trajectory.success, trajectory.terminated) == (3, True, True)
    choices = [[*backbone.tokens(c), backbone.end_token] for c in ("go", "go left", "wait")]
    scores, chosen = (
        uncached(backbone.network, [first.context], choices)[0],
        choices.index(first.ids),
    )
    assert_equal(first.scores, scores)
    assert_equal(first.log_prob, (scores / (temperature or 1)).log_softmax(0)[chosen])
    assert temperature or chosen == scores.argmax()
    assert second.context[: len(first.context) + len(first.ids)].tolist() == [
        *first.context,
        *first.ids,
    ]
    written = token_log_probs(backbone.network, third.context, third.ids, None, temperature or 1)
    assert_equal(third.scores, written)
    assert references == [1, 1, 1]
    read = [len(turn.context) for turn in trajectory.turns]
    assert metrics["kv_reuse"] == pytest.approx(sum(read[:2]) / sum(read))
    assert metrics["eta_bw"] == pytest.approx(3 / backbone.usage.bandwidth)
    assert metrics["etps"] > 0
    assert_idle(backbone)


def test_128_episodes_stay_within_a_small_budget_and_play_as_with_a_large_one(make):
    async def script(engine):
        episodes = (engine.submit_rollout(Corridor(), seed=n, max_tokens=2) for n in range(128))
        return [turn for found in await asyncio.gather(*episodes) for turn in found.turns]

    tight, roomy = make(slots=500), make(slots=20_000)
    for ours, expected in zip(play(tight, script), play(roomy, script), strict=True):
        assert ours.ids == expected.ids
        assert np.allclose(ours.scores, expected.scores, rtol=0, atol=1e-4)
    assert tight.metrics()["evictions"] > 0 == roomy.metrics()["evictions"]
    assert tight.metrics()["peak_cache_bytes"] <= tight.cache_bytes
    assert_idle(tight)


def test_an_env_that_fails_or_is_not_text_is_reported_and_holds_nothing(backbone):
    async def script(engine):
        with pytest.raises(ZeroDivisionError):
            await engine.submit_rollout(Corridor(lambda: 1 / 0))
        with pytest.raises(SpaceError, match="text task"):
            await engine.submit_rollout(gym.make("CartPole-v1"))

    play(backbone, script)
    assert_idle(backbone)
