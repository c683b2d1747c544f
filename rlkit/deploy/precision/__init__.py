"""FP16 and INT8, written into the ONNX graph so that they hold on strongly typed TensorRT.

ONNX Runtime's tools do not serve. Its float16 converter rounds the ports and what passes between
the nodes that it is told to leave alone, and its quantiser has one scale for all of an input.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from rlkit.common.errors import ConfigError, require, suggest

if TYPE_CHECKING:
    from onnx import ModelProto

Precision = Literal["fp32", "fp16", "int8"]


def narrow(
    model: "ModelProto", precision: Precision, feeds: Sequence[Mapping[str, np.ndarray]]
) -> "ModelProto":
    """A traced `model` with its layers in `precision`. `model` itself is unchanged.

    `feeds` are batches of the graph's inputs, which show the range of each layer's values. A layer
    whose values `precision` cannot hold stays FP32, with a warning.
    """
    if precision not in get_args(Precision):
        hint = suggest(str(precision), get_args(Precision))
        raise ConfigError(f"There is no precision {precision!r}. {hint}")
    if precision == "fp32":
        return model
    require("onnx", "onnx")
    from rlkit.deploy.precision.narrowing import narrowed

    return narrowed(model, precision, feeds)
