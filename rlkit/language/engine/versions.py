"""Numbers each state of the weights, so that the cache never mixes two."""

from collections.abc import Iterable
from itertools import count
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from rlkit.language.engine.lora import Adapter
from rlkit.language.engine.runner import Runner


class Versions:
    """An adapter is compared with a copy, since native optimisers write behind torch's back."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._numbers = runner, count()
        self._base, self._fingerprint = next(self._numbers), runner.fingerprint()
        self._adapted: WeakKeyDictionary[Adapter, tuple[int, Tensor]] = WeakKeyDictionary()

    def knows(self, adapter: Adapter | None) -> bool:
        return adapter is None or adapter in self._adapted

    def of(self, adapter: Adapter | None) -> int:
        return self._base if adapter is None else self._adapted[adapter][0]

    def refresh(self, adapters: Iterable[Adapter | None], *, changed: bool = False) -> list[int]:
        """Looks at the model and these adapters, and returns the versions that have ended."""
        ended, fingerprint = [], self._runner.fingerprint()
        if changed or fingerprint != self._fingerprint:
            ended = [self._base, *(version for version, _ in self._adapted.values())]
            self._adapted.clear()
            self._base, self._fingerprint = next(self._numbers), fingerprint
        for adapter in {adapter for adapter in adapters if adapter is not None}:
            with torch.no_grad():
                bits = torch.nn.utils.parameters_to_vector(adapter.parameters()).view(torch.int32)
            known = self._adapted.get(adapter)
            if known is None or not torch.equal(known[1], bits):
                ended += [known[0]] if known else []
                self._adapted[adapter] = next(self._numbers), bits
        return ended
