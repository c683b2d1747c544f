"""An exported file as an object that acts, with no torch."""

import copy
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from rlkit.common.codec import Leaves, Tree
from rlkit.common.errors import ConfigError, ExportError, RlkitWarning
from rlkit.common.noise import draw_noise
from rlkit.common.options import Natural, check_value
from rlkit.common.seeding import derive_seed
from rlkit.common.transitions import check_first
from rlkit.deploy.description import Description
from rlkit.deploy.shortcut import shortcut
from rlkit.deploy.signature import Memory

if TYPE_CHECKING:
    from rlkit.rollout import Evaluation

#: From a signature's inputs, by name, to its outputs, in order.
Run: TypeAlias = Callable[[Mapping[str, np.ndarray]], Leaves]


class DeployedPolicy:
    """An exported policy, with the agent's `act` and `eval`.

    `memory` is what a planner has kept of each row's episode. Calls of `act` share it, so `fork`
    one for each stream of observations.
    """

    def __init__(
        self,
        description: Description,
        run: Run,
        *,
        seed: int | None = None,
        close: Callable[[], None] | None = None,
        batches: range | None = None,
    ) -> None:
        self.description, self.verification = description, description.verification
        signature = self.signature = description.signature
        self.observation_space, self.action_space = signature.obs.space, signature.action.space
        self.deterministic = not signature.noise
        self.batches = batches  # the batch sizes that an engine takes; None is any
        self.memory: Memory = {}
        self._run, self._close, self._rng = run, close, np.random.default_rng(seed)
        self._shortcut = shortcut(signature, run)

    def act(
        self,
        obs: Tree,
        *,
        first: Any = False,
        mask: Any = None,
        deterministic: bool | None = None,
        noise: Any = None,
    ) -> Tree:
        """One raw observation, or a batch with one more leading axis, to what `env.step` takes.

        `first` marks an episode's first observation, and clears the memory of that row. A file
        that samples draws its `noise`, unless that is given. A call that fails leaves the memory
        as it was.
        """
        signature = self.signature
        if deterministic is not None or noise is not None:
            self._check_mode(deterministic, noise)
        plain = mask is None and type(first) is bool and self._shortcut
        if plain and (action := plain(obs)) is not None:
            return action
        leaves, batched = signature.obs.accept(obs)
        rows = len(leaves[0])
        if not isinstance(first, bool):
            check_first(first, rows)
        if mask is not None:
            mask = signature.action.accept_mask(mask, rows, batched)
        elif signature.masked:
            warnings.warn(
                "This file takes an action mask, and without one it may choose an action that is "
                "forbidden. Pass act(obs, mask=info['action_mask']).",
                RlkitWarning,
                stacklevel=2,
            )
        if noise is not None:
            noise = signature.accept_noise(noise, rows, batched)
        action = self._decide(leaves, mask, first, noise)
        return signature.action.unflatten(action) if batched else signature.action.row(action, 0)

    def eval(
        self,
        num_eval_episodes: int = 10,
        *,
        env: Any = None,
        env_kwargs: Mapping[str, Any] | None = None,
        wrappers: Any = (),
        deterministic: bool | None = None,
        seed: int | None = None,
        on_frame: Callable[[np.ndarray], object] | None = None,
    ) -> "Evaluation":
        """Plays the episodes that the agent's `eval` would, by default on the env it names."""
        from rlkit.deploy.playing import evaluate_on

        self._check_mode(deterministic, None)
        if seed is None:
            seed = self.description.env["seed"] if self.description.env else 1
        seed = check_value("seed", seed, Natural)
        how = {"env_kwargs": env_kwargs, "wrappers": wrappers}
        options = {"episodes": num_eval_episodes, "seed": seed, "on_frame": on_frame}
        return evaluate_on(self.description, self.player(seed), env, how, **options)

    def fork(self, seed: int | None = None) -> Self:
        """A policy for another stream of observations, which shares this one's open file."""
        twin = copy.copy(self)
        twin.memory, twin._rng, twin._close = {}, np.random.default_rng(seed), None
        return twin

    def player(self, seed: int) -> Callable[[Leaves, np.ndarray | None, Any], Leaves]:
        """From checked (obs, mask, first) to the action, with a memory and noise of its own."""
        twin = self.fork(derive_seed(seed, "evaluation noise"))
        if self.batches is not None:
            twin._run = for_any_batch(self._run, self.batches)
        return twin._decide

    def close(self) -> None:
        """Frees an engine's memory on the GPU."""
        if self._close:
            self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"DeployedPolicy({self.signature.obs} -> {self.signature.action})"

    def _check_mode(self, deterministic: bool | None, noise: Any) -> None:
        if deterministic is not None and type(deterministic) is not bool:
            deterministic = check_value("deterministic", deterministic, bool)
        if self.deterministic and (deterministic is False or noise is not None):
            raise ConfigError(
                "This file cannot sample: it holds only the best action. "
                "Export it again with deterministic=False."
            )
        if deterministic and not self.deterministic:
            raise ConfigError(
                "deterministic=True cannot work: this file was exported to sample. "
                "Export it again without deterministic=False."
            )

    def _decide(self, obs: Leaves, mask: Any, first: Any, noise: Any = None) -> Leaves:
        signature, rows = self.signature, len(obs[0])
        if mask is not None and not signature.masked:
            raise ConfigError(
                "A mask was given, but this file has no input for one. "
                "Export it again with mask=True."
            )
        if not rows:
            return [np.empty((0, *leaf.shape), leaf.dtype) for leaf in signature.action.leaves]
        if signature.noise and noise is None:
            noise = draw_noise(signature.noise, self._rng, rows)
        outputs = self._run(signature.feed(obs, mask, first, self._memory_for(rows, first), noise))
        action, memory = signature.restore(outputs), signature.memory_of(outputs)
        fault = signature.action.find_fault(action)
        if fault or not all(np.isfinite(array).all() for array in memory.values()):
            raise ExportError(
                "The policy cannot act on this observation: "
                f"{fault[1] if fault else 'its memory would not be finite'}. "
                "Check that the observation is on the scale that it was trained on."
            )
        self.memory = memory
        return action

    def _memory_for(self, rows: int, first: Any) -> Memory | None:
        held = next(map(len, self.memory.values()), rows)
        if held == rows:
            return self.memory
        if not np.all(first):
            warnings.warn(
                f"The memory holds {held} episodes, but this call has {rows} observations, "
                "so it starts afresh. Pass first=True when episodes start.",
                RlkitWarning,
                stacklevel=4,
            )
        return None


def for_any_batch(run: Run, batches: range) -> Run:
    """Splits a batch that is too large for `run`, and pads one that is too small."""

    def in_pieces(feed: Mapping[str, np.ndarray]) -> Leaves:
        rows, results = np.arange(len(next(iter(feed.values())))), []
        for piece in np.split(rows, range(batches[-1], len(rows), batches[-1])):
            padded = np.resize(piece, max(len(piece), batches[0]))
            outputs = run({name: array[padded] for name, array in feed.items()})
            results.append([output[: len(piece)] for output in outputs])
        return list(map(np.concatenate, zip(*results, strict=True)))

    return in_pieces
