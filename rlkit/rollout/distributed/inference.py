"""Where an actor's actions come from: its own policy, or a worker that it shares with others."""

import asyncio
import copy
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np

from rlkit.common.codec import Leaves
from rlkit.common.errors import ClusterError, RlkitError
from rlkit.rollout.distributed.policy import Decision, Edition, PolicyMaker

_Question = tuple[Leaves, np.ndarray | None, np.ndarray, np.ndarray]


class InferenceLostError(ClusterError):
    """An actor's inference worker has died."""


class OwnPolicy:
    """A policy in this process, which follows the editions that it is told of."""

    def __init__(self, maker: PolicyMaker, device: str, stream: str) -> None:
        self.policy, self._number = maker(device, stream), -1

    def follow(self, edition: Edition) -> None:
        import ray

        if self.lacks(edition):
            self.take(edition, ray.get(edition.weights))
        self.policy.set_steps(edition.steps)

    def lacks(self, edition: Edition) -> bool:
        return edition.number > self._number

    def take(self, edition: Edition, weights: Any) -> None:
        if self.lacks(edition):
            self.policy.load(weights)
            self._number = edition.number

    def call(self, method: str, *args: Any) -> Any:
        return getattr(self.policy, method)(*args)


class SharedPolicy:
    """The same calls, made to an inference worker."""

    def __init__(self, worker: Any) -> None:
        self._worker = worker

    def follow(self, edition: Edition) -> None:
        self._get(self._worker.follow.remote(edition))

    def call(self, method: str, *args: Any) -> Any:
        return self._get(self._worker.call.remote(method, args))

    def _get(self, reference: Any) -> Any:
        import ray

        try:
            answer = ray.get(reference)
        except ray.exceptions.RayActorError:
            raise InferenceLostError("Its inference worker died.") from None
        if isinstance(answer, RlkitError):
            raise answer
        return answer


class InferenceWorker:
    """A Ray actor. The questions that come while it is busy are answered in one batch."""

    def __init__(self, maker: PolicyMaker, device: str, stream: str) -> None:
        self._waiting: list[tuple[_Question, asyncio.Future[Decision]]] = []
        self._fault: RlkitError | None = None
        try:
            self._own = OwnPolicy(maker, device, stream)
        except Exception as error:  # told to each caller, as a death would be taken for bad luck
            self._fault = cannot_build(error)

    async def follow(self, edition: Edition) -> RlkitError | None:
        if self._fault is None:
            if self._own.lacks(edition):
                self._own.take(edition, await edition.weights)
            self._own.policy.set_steps(edition.steps)
        return self._fault

    async def call(self, method: str, args: Any) -> Any:
        try:
            if self._fault or method != "explore":
                args = copy.deepcopy(args)  # Ray's arrays are read-only, which torch warns of
                return self._fault or self._own.call(method, *args)
            loop = asyncio.get_running_loop()
            self._waiting.append((args, answer := loop.create_future()))
            if len(self._waiting) == 1:
                loop.call_soon(self._answer)
            return await answer
        except RlkitError as error:
            return error

    def _answer(self) -> None:
        batch, self._waiting = self._waiting, []
        obs, masks, first, envs = zip(*(question for question, _ in batch), strict=True)
        shares = starmap(slice, pairwise(accumulate(map(len, envs), initial=0)))
        try:
            action, extras = self._own.policy.explore(
                [np.concatenate(leaf) for leaf in zip(*obs, strict=True)],
                None if masks[0] is None else np.concatenate(masks),
                np.concatenate(first),
                np.concatenate(envs),
            )
            decisions = [
                ([x[rows] for x in action], {k: x[rows] for k, x in extras.items()})
                for rows in shares
            ]
        except Exception as error:  # or the actors would wait for ever
            for _, answer in batch:
                answer.set_exception(error)
            return
        for (_, answer), decision in zip(batch, decisions, strict=True):
            answer.set_result(decision)


def cannot_build(error: Exception) -> RlkitError:
    if isinstance(error, RlkitError):
        return error
    return ClusterError(
        f"A worker cannot make the agent or its envs: {type(error).__name__}: {error}. Every node "
        "needs the same rlkit, plugins and modules as this machine."
    )
