"""One transition as a run of bytes, which moves in a single copy however many arrays it has."""

from collections.abc import Mapping, Sequence

import numpy as np

from rlkit.common.transitions import Transitions
from rlkit.rollout.backlog import columns_of, from_columns
from rlkit.rollout.reader import Reader

#: A packed transition, the extras of the batch that its action was chosen in, and its row there.
Record = tuple[bytes, Mapping[str, np.ndarray], int]


def pack(row: Transitions) -> bytes:
    """A single row. Without masks it is shorter than `Packing.size`."""
    return b"".join([column.tobytes() for column in columns_of(row)])


class Packing:
    """Reads records of envs with the reader's spaces."""

    def __init__(self, reader: Reader) -> None:
        obs = [(leaf.dtype, leaf.shape) for leaf in reader.codec.leaves]
        action = [(leaf.dtype, leaf.shape) for leaf in reader.actions.leaves]
        scalars = [(np.dtype(kind), ()) for kind in (np.float32, bool, bool, np.int64, bool)]
        mask = np.dtype(bool), (reader.actions.mask_width or 1,)
        fields = [*scalars, *obs, *obs, *action, mask, mask]
        self._names = [str(index) for index in range(len(fields))]
        self._dtype = np.dtype([(str(index), *field) for index, field in enumerate(fields)])
        self._leaves = len(obs), len(action)
        self.size = self._dtype.itemsize

    def unpack(
        self, records: Sequence[Record], masked: bool, examples: Mapping[str, np.ndarray]
    ) -> Transitions:
        """The rows, with extras like `examples`. One that a row lacks is zero."""
        table = np.frombuffer(b"".join([record[0] for record in records]), self._dtype)
        columns = [table[name].copy() for name in (self._names if masked else self._names[:-2])]
        for name, example in examples.items():
            shape = example.shape[1:]
            column = np.zeros((len(records), *shape), example.dtype)
            for index, (_, extras, row) in enumerate(records):
                extra = extras.get(name)
                if extra is not None and extra.shape[1:] == shape:
                    column[index] = extra[row]
            columns.append(column)
        return from_columns(columns, *self._leaves, masked, examples)
