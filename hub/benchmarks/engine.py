"""The execution engine's speed as a ratio to plain transformers, and its memory.

Episodes share a prompt. In each turn they read an observation, score the candidates and append the
best. The baselines play one episode at a time and, like the engine, score all candidates in one
pass with a tree-shaped mask. Every round starts from an empty cache. Run it on a quiet machine:

    python hub/benchmarks/engine.py [CASE ...] [--rounds 3]
"""

import argparse
import asyncio
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import psutil
import torch
import transformers

from rlkit.language import AsyncExecutionEngine, LocalBackbone

MIB = 2**20
ACTIVATIONS = 256 * MIB  # allowed beside the cache, for one pass of the test model
TOLERANCE = 1e-4  # for 99 scores in 100
WORST = 1e-3  # on a few of these random texts, transformers' own float32 is 7e-4 from float64


@dataclass(frozen=True)
class Sizes:
    episodes: int = 16
    prompt: int = 1000
    turns: int = 8
    observation: int = 60  # tokens, give or take a tenth
    candidates: int = 8
    candidate_tokens: int = 3
    new_tokens: int = 32  # of each reply in free generation
    cache_mib: int = 1024


#: The observation and the candidates of each turn.
Episode = list[tuple[list[int], list[list[int]]]]


def workload(sizes: Sizes, vocabulary: int) -> tuple[list[int], list[Episode]]:
    rng = np.random.default_rng(0)

    def ids(*shape: int) -> list[Any]:
        return rng.integers(vocabulary // 100, vocabulary // 5, shape).tolist()

    def turn() -> tuple[list[int], list[list[int]]]:
        length = round(sizes.observation * rng.uniform(0.9, 1.1))
        return ids(length), ids(sizes.candidates, sizes.candidate_tokens)

    return ids(sizes.prompt), [[turn() for _ in range(sizes.turns)] for _ in range(sizes.episodes)]


async def engine_scores(backbone: LocalBackbone, prompt: list[int], episodes: list[Episode]) -> Any:
    async def play(episode: Episode) -> list[list[float]]:
        context, found = prompt, []
        for observation, candidates in episode:
            context = context + observation
            found.append(await engine.score(context, candidates))
            context = context + candidates[int(np.argmax(found[-1]))]
        return found

    async with AsyncExecutionEngine(backbone) as engine:
        return await asyncio.gather(*map(play, episodes))


@torch.inference_mode()
def plain_scores(network: Any, prompt: list[int], episodes: list[Episode], keep: bool) -> Any:
    def play(episode: Episode) -> list[list[float]]:
        context, found, cache = prompt, [], None
        for observation, candidates in episode:
            context = context + observation
            if cache is None or not keep:  # apart, since attention is faster without a mask
                cache = transformers.DynamicCache(config=network.config)
                network.base_model(tensor([context[:-1]]), cache=cache, use_cache=True)
            found.append(score(cache, context[cache.get_seq_length() :], candidates))
            context = context + candidates[int(np.argmax(found[-1]))]
        return found

    def score(cache: Any, new: list[int], candidates: list[list[int]]) -> list[float]:
        past, count, depth = cache.get_seq_length(), len(candidates), len(candidates[0]) - 1
        owner = tensor([-1] * len(new) + [k for k in range(count) for _ in range(depth)])
        place = tensor([*range(len(new)), *[*range(len(new), len(new) + depth)] * count])
        sees = (place <= place[:, None]) & ((owner == -1) | (owner == owner[:, None]))
        logits = network(
            tensor([new + [token for candidate in candidates for token in candidate[:-1]]]),
            attention_mask=torch.cat([sees.new_ones(len(sees), past), sees], 1)[None, None],
            position_ids=past + place[None],
            cache=cache,
            use_cache=True,
            logits_to_keep=1 + count * depth,
        ).logits[0]
        cache.crop(-count * depth)
        rows = tensor([[0, *range(1 + k * depth, 1 + (k + 1) * depth)] for k in range(count)])
        return logits.float().log_softmax(-1)[rows, tensor(candidates)].sum(1).tolist()

    tensor = partial(torch.tensor, device=network.device)
    return [play(episode) for episode in episodes]


def race(
    backbone: LocalBackbone, ours: Callable[[], Any], theirs: Callable[[], Any], rounds: int
) -> tuple[float, str, Any, Any]:
    """The median ratio, the figures in words, and each side's last result."""
    times = []
    for _ in range(rounds):
        backbone.weights_changed()
        before, start = replace(backbone.usage), time.perf_counter()
        mine, middle = ours(), time.perf_counter()
        peers, end = theirs(), time.perf_counter()
        times.append((middle - start, end - middle))
    ratios, usage = [b / a for a, b in times], backbone.usage - before
    own, plain = (statistics.median(column) for column in zip(*times, strict=True))
    words = (
        f"engine {own:.1f} s   transformers {plain:.1f} s   {statistics.median(ratios):.2f}× "
        f"({min(ratios):.2f} to {max(ratios):.2f})   {usage.served_tokens / own:,.0f} ETPS   "
        f"{usage.computed_tokens:,} tokens computed   {usage.kv_reuse:.1%} reused"
    )
    return statistics.median(ratios), words, mine, peers


def scoring(
    backbone: LocalBackbone, sizes: Sizes, rounds: int, *, keep: bool, target: float
) -> tuple[bool, str]:
    work = workload(sizes, backbone.vocabulary)
    ratio, words, mine, peers = race(
        backbone,
        lambda: asyncio.run(engine_scores(backbone, *work)),
        partial(plain_scores, backbone.network, *work, keep),
        rounds,
    )
    usual, gap = np.quantile(np.abs(np.subtract(mine, peers)), [0.99, 1])
    words += f"   99% of scores within {usual:.1e}, and all within {gap:.1e}"
    same = np.array_equal(np.argmax(mine, -1), np.argmax(peers, -1))
    if not (same and usual <= TOLERANCE and gap <= WORST):
        raise RuntimeError(f"unequal outputs: {words}")
    return ratio >= target, f"{words}   target {target:g}×"


def generation(backbone: LocalBackbone, sizes: Sizes, rounds: int) -> tuple[bool, str]:
    """One greedy reply to each episode's first observation."""
    prompt, episodes = workload(sizes, backbone.vocabulary)
    contexts = [prompt + episode[0][0] for episode in episodes]

    async def ours() -> list[list[int]]:
        async with AsyncExecutionEngine(backbone) as engine:
            replies = (engine.generate(ids, max_tokens=sizes.new_tokens) for ids in contexts)
            return [reply.ids for reply in await asyncio.gather(*replies)]

    def theirs() -> list[list[int]]:
        how = transformers.GenerationConfig(
            max_new_tokens=sizes.new_tokens, do_sample=False, eos_token_id=backbone.end_token
        )
        room = transformers.ContinuousBatchingConfig(max_batch_tokens=backbone.pass_tokens)
        room.num_blocks = backbone.batcher.cache.capacity // room.page_size
        outputs = network.generate_batch(contexts, how, room)
        return [output.generated_tokens for output in outputs.values()]

    network = transformers.AutoModelForCausalLM.from_pretrained(backbone.model, dtype="float32")
    network.to(backbone.device)
    _, words, mine, peers = race(backbone, lambda: asyncio.run(ours()), theirs, rounds)
    if mine != peers:
        raise RuntimeError("unequal outputs: the replies differ")
    return True, f"{words}   the same {sum(map(len, mine)):,} tokens written"


def memory(backbone: LocalBackbone, sizes: Sizes, rounds: int) -> tuple[bool, str]:
    """One run, since it is not timed. The process also holds the activations of one pass."""

    async def watched() -> int:
        resident = psutil.Process().memory_info
        before = peak = resident().rss
        work = workload(sizes, backbone.vocabulary)
        playing = asyncio.create_task(engine_scores(backbone, *work))
        while not playing.done():
            peak = max(peak, resident().rss)
            await asyncio.sleep(0.02)
        await playing
        return peak - before

    grown, found = asyncio.run(watched()), backbone.metrics()
    return grown <= backbone.cache_bytes + ACTIVATIONS, (
        f"{sizes.episodes} episodes   cache at most {found['peak_cache_bytes'] / MIB:,.0f} of "
        f"{sizes.cache_mib:,} MiB   {found['evictions']:,} tokens evicted   "
        f"the process grew by {grown / MIB:,.0f} MiB"
    )


CASES = {
    # First, before the process has any freed memory to grow into.
    "memory": (memory, Sizes(episodes=128, turns=2, cache_mib=256)),
    "rereading": (partial(scoring, keep=False, target=5), Sizes()),
    "episode_cache": (partial(scoring, keep=True, target=2), Sizes()),
    "generation": (generation, Sizes()),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    for size in fields(Sizes):
        parser.add_argument(f"--{size.name.replace('_', '-')}", type=int)
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    given = {f.name: size for f in fields(Sizes) if (size := getattr(args, f.name)) is not None}
    if min([args.rounds, args.threads, *given.values()]) < 1:
        parser.error("every number must be at least 1")
    torch.set_num_threads(args.threads)
    transformers.logging.disable_progress_bar()
    met = []
    for name in args.cases or CASES:
        case, sizes = CASES[name][0], replace(CASES[name][1], **given)
        backbone = LocalBackbone(
            args.model, dtype="float32", cache_bytes=sizes.cache_mib * MIB, device=args.device
        )
        backbone.score([[1]], [[[1]]])  # loads the weights
        reached, words = case(backbone, sizes, args.rounds)
        print(f"{name:14} {words}", flush=True)
        met.append(reached)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
