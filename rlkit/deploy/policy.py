"""`load`: an exported file as an object that acts, with no torch."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from rlkit.common.codec import Leaves, Tree
from rlkit.common.errors import ConfigError, ExportError, RlkitWarning, SpaceError
from rlkit.common.options import Count, check_value
from rlkit.deploy.checksum import CHECKSUM_KEY, is_intact
from rlkit.deploy.paths import PathLike, as_path, sidecar_of
from rlkit.deploy.session import OnnxSession, import_onnxruntime
from rlkit.deploy.signature import METADATA_KEY, Memory, Signature

#: From a signature's inputs, by name, to its outputs, in order.
Run: TypeAlias = Callable[[Mapping[str, np.ndarray]], Leaves]


class DeployedPolicy:
    """An exported policy, with the agent's `act`.

    `memory` is what a planner has kept of each row's episode. Calls of `act` share it, so use one
    object for each stream of observations.
    """

    def __init__(self, signature: Signature, run: Run) -> None:
        self.signature, self._run = signature, run
        self.observation_space, self.action_space = signature.obs.space, signature.action.space
        self.memory: Memory = {}

    def act(
        self, obs: Tree, *, first: Any = False, mask: Any = None, deterministic: bool = True
    ) -> Tree:
        """One raw observation, or a batch with one more leading axis, to what `env.step` takes.

        `first` marks an episode's first observation, and clears the memory of that row. A call
        that fails leaves the memory as it was.
        """
        signature = self.signature
        if not deterministic:
            raise ConfigError(
                "deterministic=False cannot work: an exported policy holds only the best action. "
                "To sample, load the agent with rlkit.load."
            )
        leaves, batched = signature.obs.accept(obs)
        rows = len(leaves[0])
        if not isinstance(first, bool) and not _are_flags(first, rows):
            raise SpaceError(f"first must be one bool, or {rows} of them, but got {first!r:.80}.")
        if mask is not None:
            mask = signature.action.accept_mask(mask, rows, batched)
            if not signature.masked:
                raise ConfigError(
                    "A mask was given, but this file has no input for one. "
                    "Export it again with mask=True."
                )
        action = self._decide(leaves, mask, first)
        return signature.action.unflatten(action) if batched else signature.action.row(action, 0)

    def _decide(self, obs: Leaves, mask: np.ndarray | None, first: Any) -> Leaves:
        signature = self.signature
        if not len(obs[0]):
            return [np.empty((0, *leaf.shape), leaf.dtype) for leaf in signature.action.leaves]
        outputs = self._run(signature.feed(obs, mask, first, self._memory_for(len(obs[0]), first)))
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

    def __repr__(self) -> str:
        return f"DeployedPolicy({self.signature.obs} -> {self.signature.action})"


def load(path: PathLike, *, threads: int = 1, checksum: bool = True) -> DeployedPolicy:
    """Opens an exported `.onnx` file with ONNX Runtime, on `threads` CPU threads.

    `checksum=False` admits a file that another tool has rewritten.
    """
    path, threads = as_path(path), check_value("threads", threads, Count)
    data = _read(path)
    import_onnxruntime()
    try:
        session = OnnxSession(data, threads)
    except Exception as error:
        raise ExportError(
            f"{path} is damaged, or is not an ONNX file that this ONNX Runtime can open "
            f"({error!s:.300}). Copy or export it again."
        ) from error
    if METADATA_KEY not in session.metadata:
        raise ExportError(
            f"{path} does not describe its spaces, so rlkit did not export it. "
            "Write it with agent.export, or run it with ONNX Runtime directly."
        )
    signature = Signature.parse(session.metadata[METADATA_KEY], str(path))
    if checksum and not is_intact(data, session.metadata.get(CHECKSUM_KEY, "")):
        raise ExportError(
            f"{path} is damaged or was edited: it does not match its checksum. Copy or export it "
            "again, or pass checksum=False if you changed it on purpose."
        )
    described = [port.name for port in (*signature.inputs, *signature.outputs)]
    if (found := [*session.input_names, *session.output_names]) != described:
        raise ExportError(
            f"{path} has the inputs and outputs {found}, but describes {described}. "
            "Export it again, and keep the names if you edit it."
        )
    return DeployedPolicy(signature, session.run)


def _are_flags(first: Any, rows: int) -> bool:
    try:
        flags = np.asarray(first)
    except ValueError:  # ragged
        return False
    return flags.shape in ((), (rows,)) and flags.dtype.kind in "biuf"


def _read(path: Path) -> bytes:
    if path.suffix.lower() == ".engine":
        raise ExportError(
            f"rlkit.deploy.load cannot run TensorRT engines such as {path} yet. Export to .onnx "
            f"and load that, or run the engine with TensorRT: {sidecar_of(path).name} names the "
            "runtime that it needs, and its inputs and outputs."
        )
    if path.suffix.lower() != ".onnx":
        raise ExportError(
            f"rlkit.deploy.load opens .onnx files, but got {path}. "
            "For a checkpoint or a run folder, use rlkit.load."
        )
    try:
        return path.read_bytes()
    except OSError as error:
        raise ExportError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from error
