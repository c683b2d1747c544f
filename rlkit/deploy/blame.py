"""Finds the module that keeps a policy from being exported, and words the error."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.fx.experimental.symbolic_shapes import is_concrete_int

from rlkit.common.errors import ExportError
from rlkit.deploy.graph import PolicyGraph


def tracing_error(graph: PolicyGraph, example: Sequence[Tensor], error: Exception) -> ExportError:
    causes = list(_causes(error))
    if node := _untranslated(causes):
        path, _ = [("", ""), *node.meta.get("nn_module_stack", {}).values()][-1]
        return ExportError(
            f"{_describe(graph, path)} cannot be exported: it uses {node.target}, which torch "
            "cannot translate to ONNX. Write that step with other operators."
        )
    reason = str(causes[-1]).strip().partition("\n")[0]
    return ExportError(
        f"{_describe(graph, _stopped_in(graph, example))} cannot be exported: "
        f"{type(causes[-1]).__name__}: {reason:.300}\nIts forward must use torch operators alone: "
        "no NumPy, no .item(), and torch.where in place of an `if` on a tensor."
    )


def fixed_batch_error(graph: PolicyGraph, example: Sequence[Tensor]) -> ExportError:
    return ExportError(
        f"{_describe(graph, _stopped_in(graph, example))} cannot be exported: it turns the batch "
        "size into a constant. Use x.shape[0] in place of len(x), and do not loop over rows."
    )


def _describe(graph: PolicyGraph, path: str) -> str:
    module = dict(graph.named_modules()).get(path)
    if module is None or module in (graph, graph.actor):
        return "The actor"
    return f"{type(module).__name__} (at {path.removeprefix('actor.')})"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _untranslated(causes: Sequence[BaseException]) -> fx.Node | None:
    """The operator that torch was translating to ONNX when it failed, if it got that far."""
    for cause in causes:
        if type(cause).__name__ == "DispatchError" or "translating node" in str(cause):
            for frame, _ in traceback.walk_tb(cause.__traceback__):
                if isinstance(node := frame.f_locals.get("node"), fx.Node):
                    return node
    return None


def _stopped_in(graph: PolicyGraph, example: Sequence[Tensor]) -> str:
    """Traces again, to see which module is running at an error or when the batch gets fixed."""
    paths = {module: path for path, module in graph.named_modules()}
    running: list[str] = []
    batch: list[Any] = []

    def check_batch() -> None:
        if is_concrete_int(batch[0]):
            raise ExportError("the batch is fixed")

    def enter(module: nn.Module, inputs: tuple[Any, ...]) -> None:
        if module is graph:
            batch.append(inputs[0].shape[0])
        check_batch()
        running.append(paths[module])

    def leave(*_: Any) -> None:
        check_batch()
        running.pop()

    for module in paths:  # the graph is of no further use, so the hooks can stay
        module.register_forward_pre_hook(enter)
        module.register_forward_hook(leave)
    free = {0: torch.export.Dim("batch")}
    with suppress(Exception):
        shapes = {"inputs": tuple(free for _ in example)}
        torch.export.export(graph, tuple(example), dynamic_shapes=shapes, strict=False)
    return running[-1] if running else ""
