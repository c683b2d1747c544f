"""Many episodes and requests on one local model, from asyncio."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, Self, TypeVar

import gymnasium as gym
import numpy as np
from torch import Tensor

from rlkit.common.dialogue import TEXTS, Situation, situation
from rlkit.common.errors import BackboneError, ConfigError
from rlkit.common.options import Count, Natural, NonNegative, Positive, check_value
from rlkit.language.engine import intake, making
from rlkit.language.engine.intake import Ids
from rlkit.language.engine.lora import Adapter
from rlkit.language.engine.requests import Generation, Request
from rlkit.language.engine.trajectory import Trajectory, Turn
from rlkit.language.engine.worker import Worker
from rlkit.language.local import LocalBackbone
from rlkit.xploit.scheduler import Scheduler

T = TypeVar("T")
_ROLLOUTS = count()


class RequestTimeoutError(BackboneError, TimeoutError):
    """A request was not done within the engine's `timeout`."""


class AsyncExecutionEngine:
    """Batches whatever is awaited at the same time, token by token. Use it with `async with`.

    Args:
        backbone: The model. Its cache and its `usage` outlast the engine.
        scheduler: Orders the requests. Left out, the backbone's.
        timeout: The seconds that one request may take, waiting included. None is no limit.
    """

    def __init__(
        self,
        backbone: LocalBackbone,
        scheduler: Scheduler | None = None,
        *,
        timeout: Positive | None = None,
    ) -> None:
        if not isinstance(backbone, LocalBackbone) or not isinstance(scheduler, Scheduler | None):
            raise ConfigError(
                f"The engine was given {backbone!r:.60} and {scheduler!r:.60}, but runs a model in "
                "this process. Give a LocalBackbone, and a Scheduler or None."
            )
        self.backbone, self.scheduler = backbone, scheduler or backbone.scheduler
        self.timeout = check_value("timeout", timeout, Positive | None)
        self._worker: Worker | None = None
        self._episodes: set[str] = set()
        self._first = self._last = (time.perf_counter(), replace(backbone.usage))

    async def __aenter__(self) -> Self:
        if self._worker is not None:
            raise ConfigError("This engine is open already. Enter it once, and share it.")
        self._worker = worker = Worker(self.backbone, self.scheduler)
        self._env_thread = ThreadPoolExecutor(1, "rlkit-envs")
        try:
            await worker.post(lambda: self.backbone.batcher)
        except BaseException:
            await self.__aexit__()
            raise
        self._first = (time.perf_counter(), replace(self.backbone.usage))
        return self

    async def __aexit__(self, *error: object) -> None:
        worker = self._open()
        for name in list(self._episodes):
            self._end_episode(name)
        self._worker = None
        self._env_thread.shutdown(wait=False)
        try:
            await worker.close()
        finally:
            self._last = (time.perf_counter(), replace(self.backbone.usage))

    async def score(
        self,
        context: Ids,
        candidates: Sequence[Ids],
        *,
        plan: Tensor | None = None,
        adapter: Adapter | None = None,
        temperature: float = 1.0,
        worth: float = 0.0,
    ) -> list[float]:
        """Each candidate's summed log-probability. The scheduler ranks by `worth` and by cost."""
        (request,) = making.scorings(
            self.backbone, [context], [candidates], intake.batch_of(plan), adapter, temperature
        )
        return (await self._serve(request, worth))[0].tolist()

    async def generate(
        self,
        context: Ids,
        *,
        max_tokens: int,
        plan: Tensor | None = None,
        adapter: Adapter | None = None,
        temperature: float = 0.0,
        top_p: float = 1.0,
        stop: Sequence[str] = (),
        seed: int | None = None,
        worth: float = 0.0,
    ) -> Generation:
        self._open()
        plans, seeds = intake.batch_of(plan), None if seed is None else [seed]
        (request,) = making.generations(
            self.backbone, [context], plans, adapter, max_tokens, temperature, top_p, stop, seeds
        )
        return await self._serve(request, worth)

    async def submit_rollout(
        self,
        env: gym.Env,
        *,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
        plan: Tensor | None = None,
        adapter: Adapter | None = None,
        temperature: float = 0.0,
        max_tokens: int = 64,
        stop: Sequence[str] = (),
    ) -> Trajectory:
        """Plays one episode of a text task, from `env.reset(seed=seed, options=options)`.

        It draws from the softmax of the choices' scores, or writes a reply if there are none.
        """
        self._open()
        intake.need_dialogue(env)
        seed = check_value("seed", seed, Natural | None)
        rng = np.random.default_rng(self.backbone.rng.integers(2**63) if seed is None else seed)
        trajectory, name = Trajectory(), f"rollout {next(_ROLLOUTS)}"
        reply = partial(
            self._reply,
            rollout=name,
            plans=intake.batch_of(plan),
            adapter=adapter,
            temperature=check_value("temperature", temperature, NonNegative),
            max_tokens=check_value("max_tokens", max_tokens, Count),
            stop=stop,
            rng=rng,
        )
        self._episodes.add(name)
        try:
            obs, _ = await self._in_env(partial(env.reset, seed=seed, options=dict(options or {})))
            while not (trajectory.terminated or trajectory.truncated):
                seen = situation(*(obs[key] for key in TEXTS))
                turn = await reply(seen, trajectory.total_reward)
                step = await self._in_env(partial(env.step, turn.action))
                obs, reward, trajectory.terminated, trajectory.truncated, info = step
                invalid = bool(info.get("invalid_action"))
                trajectory.turns.append(replace(turn, reward=float(reward), invalid=invalid))
                trajectory.success = bool(info.get("is_success"))
                self.scheduler.tracker.record_rollout_step(float(reward), 0)
        finally:
            self._end_episode(name)
        return trajectory

    async def update(self, change: Callable[[], T]) -> T:
        """Calls `change`, such as an optimiser's `step`, between two passes."""
        return await self._open().post(change)

    def metrics(self) -> dict[str, float]:
        """Since the engine was entered. ETPS counts the tokens served, from the cache or not."""
        now = (time.perf_counter(), self.backbone.usage) if self._worker else self._last
        seconds, usage = now[0] - self._first[0], now[1] - self._first[1]
        return {
            **self.backbone.cache_metrics(),
            "etps": usage.served_tokens / seconds if seconds else 0.0,
            "tokens_served": usage.served_tokens,
            "tokens_computed": usage.computed_tokens,
            "kv_reuse": usage.kv_reuse,
            "truncations": usage.truncations,
            "eta_bw": self.scheduler.tracker.snapshot().eta_bw,
        }

    async def _reply(
        self,
        seen: Situation,
        worth: float,
        *,
        rollout: str,
        plans: Tensor | None,
        adapter: Adapter | None,
        temperature: float,
        max_tokens: int,
        stop: Sequence[str],
        rng: np.random.Generator,
    ) -> Turn:
        backbone = self.backbone
        choices = [[*backbone.tokens(choice), backbone.end_token] for choice in seen.choices]
        reserve = max(map(len, choices), default=max_tokens)
        reserve += 0 if plans is None else plans.shape[1]
        context = backbone.encode(seen.chat(), reserve=reserve).ids
        if not choices:
            seeds = [int(rng.integers(2**63))]
            (writing,) = making.generations(
                backbone, [context], plans, adapter, max_tokens, temperature, 1.0, stop, seeds
            )
            ids, log_probs, text = await self._serve(writing, worth, rollout)
            return Turn(context, ids, text, sum(log_probs), log_probs)
        (scoring,) = making.scorings(backbone, [context], [choices], plans, adapter, 1.0)
        scores = (await self._serve(scoring, worth, rollout))[0].tolist()
        if not np.isfinite(scores).all():
            raise BackboneError(
                "The choices' scores are not finite. If a plan or an adapter is being learned, "
                "lower lr. In float16, try bfloat16."
            )
        logits = np.array(scores) / (temperature or 1.0)
        best = int(np.argmax(logits + rng.gumbel(size=len(logits)) if temperature else logits))
        log_prob = float(logits[best] - np.logaddexp.reduce(logits))
        return Turn(context, choices[best], seen.choices[best], log_prob, scores)

    async def _serve(self, request: Request, worth: float, rollout: str | None = None) -> Any:
        request.worth, request.rollout = check_value("worth", worth, float), rollout
        try:
            async with asyncio.timeout(self.timeout) as limit:
                result = await self._open().serve(request)
        except TimeoutError:
            if not limit.expired():
                raise
            raise RequestTimeoutError(
                f"A request of {len(request.context):,} tokens took more than timeout="
                f"{self.timeout} seconds. Raise timeout, or send fewer requests at once."
            ) from None
        length = len(request.context) + request.outputs
        self.scheduler.tracker.record_rollout_step(0.0, length, request.reused)
        return result

    async def _in_env(self, call: Callable[[], T]) -> T:
        """All envs share one thread, since they need not be safe on several."""
        self._open()
        return await asyncio.get_running_loop().run_in_executor(self._env_thread, call)

    def _end_episode(self, name: str) -> None:
        if name in self._episodes:
            self._episodes.remove(name)
            self._open().post(self.backbone.batcher.end_rollout, name, self.scheduler)

    def _open(self) -> Worker:
        if self._worker is None:
            raise ConfigError("The engine is not open. Use it inside `async with engine:`.")
        return self._worker
