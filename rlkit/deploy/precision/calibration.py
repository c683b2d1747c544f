"""Runs the FP32 graph on real inputs, to see what values each layer meets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from onnx import ModelProto, numpy_helper

from rlkit.common.errors import ExportError
from rlkit.common.moments import RunningMoments
from rlkit.deploy.session import OnnxSession

Feeds = Sequence[Mapping[str, np.ndarray]]


class Channels(RunningMoments):
    """The range, mean and variance of each of a tensor's channels."""

    def __init__(self, axis: int) -> None:
        super().__init__()
        self._axis = axis
        self.low, self.high = np.array(np.inf), np.array(-np.inf)

    @property
    def peak(self) -> np.ndarray:
        return np.maximum(-self.low, self.high)

    @property
    def square(self) -> np.ndarray:
        return self.var + self.mean**2

    def add(self, tensor: np.ndarray) -> None:
        rows = np.moveaxis(tensor, self._axis, -1).reshape(-1, tensor.shape[self._axis])
        self.low, self.high = np.minimum(self.low, rows.min(0)), np.maximum(self.high, rows.max(0))
        self.update(rows)


def constants(model: ModelProto, names: Iterable[str], feeds: Feeds) -> dict[str, np.ndarray]:
    """The values of tensors that depend on no input: stored, or computed from stored ones."""
    wanted = set(filter(None, names))
    stored = (item for item in model.graph.initializer if item.name in wanted)
    values = {item.name: numpy_helper.to_array(item) for item in stored}
    if computed := wanted - values.keys():
        tensors = next(watch(model, computed, feeds))
        values |= {name: tensors[name] for name in computed}
    return values


def watch(model: ModelProto, names: Iterable[str], feeds: Feeds) -> Iterator[dict[str, np.ndarray]]:
    """For each feed, the values of the tensors `names`."""
    probe = ModelProto()
    probe.CopyFrom(model)
    ports = {port.name for port in (*model.graph.input, *model.graph.output)}
    for name in sorted(set(names) - ports):
        probe.graph.output.add(name=name)
    try:
        session = OnnxSession(probe.SerializeToString())
        for feed in feeds:
            yield {**feed, **dict(zip(session.output_names, session.run(feed), strict=True))}
    except Exception as error:
        raise ExportError(
            f"ONNX Runtime cannot run the graph to calibrate it: {error!s:.400}\nCheck that it "
            "exports with precision='fp32', and that the observations are the agent's own."
        ) from error
