"""Adam over one flat buffer, which the parameters and their gradients are views of."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from rlkit.common.errors import ConfigError, TrainingError
from rlkit.common.module import Clock
from rlkit.common.schedules import Schedule, value_at
from rlkit.kernels.autograd import backward
from rlkit.kernels.optim import adam_step
from rlkit.kernels.share import SHARE

_ALIGN = 16  # floats: each parameter starts on its own cache line


class Adam:
    """Adam with clipping of the gradient's norm. Frozen parameters are left alone."""

    def __init__(
        self,
        parts: Sequence[nn.Module | nn.Parameter],
        lr: float | Schedule,
        clock: Clock,
        *,
        without: nn.Module | None = None,
        max_grad_norm: float | None = None,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        self.extra_loss: Callable[[], Tensor | None] | None = None  # added to each loss
        self.lr, self.betas, self.eps = lr, betas, eps
        self.max_grad_norm = max_grad_norm or math.inf
        self.steps = 0
        self._parts, self._without, self._clock = parts, without, clock
        self._parameters: list[nn.Parameter] = []
        self._moments: dict[int, tuple[Tensor, Tensor]] = {}
        self._latecomers: list[int] = []  # parameters that have begun to learn since the last step
        self._flatten()

    def minimize(self, loss: Tensor) -> float:
        """Takes one step down the loss, and returns the gradient's norm before clipping."""
        if self._fingerprint() != self._flattened:
            self._flatten()
        if not self._moments:
            raise ConfigError("There is nothing to learn: every parameter is frozen.")
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            found = f"shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else repr(loss)
            raise ConfigError(
                f"The loss must be a tensor of one number, as from .mean(), not {found}."
            )
        params, grads, mean, square = self._buffers
        self._fill_grads(0)  # another optimiser's loss may have reached these parameters
        extra = self.extra_loss() if self.extra_loss else None
        if extra is None and not loss.requires_grad:
            raise ConfigError(
                "The loss has no gradient. Compute it from the networks in this update, outside "
                "no_grad: the batch's own tensors, such as log_prob, are constants."
            )
        backward(*([loss] if extra is None else [loss, extra]))
        if (share := SHARE.get()) is not None:
            share.combine(self, grads)
        if self._latecomers:
            self._catch_up()
        lr = value_at(self.lr, self._clock.steps)
        norm = adam_step(
            params,
            grads,
            mean,
            square,
            self.steps + 1,
            lr,
            self.betas,
            self.eps,
            self.max_grad_norm,
        )
        if not math.isfinite(norm):
            raise TrainingError(
                f"The gradient is not finite at step {self._clock.steps:,} (the loss is "
                f"{loss.item():.3g}), so this update was not applied. Lower lr, or set "
                "normalize_obs=True or normalize_reward=True if the env's values are large."
            )
        self.steps += 1
        return norm

    def step(self, *_: Any, **__: Any) -> NoReturn:
        """Stands for torch's calls, which `minimize` replaces."""
        raise ConfigError(
            "This optimiser has no zero_grad() or step(). Call minimize(loss), which clears the "
            "gradients, runs backward, clips and steps."
        )

    zero_grad = step

    @property
    def moments(self) -> Sequence[Tensor]:
        """The flat buffers of the gradient's mean and of its mean square."""
        return self._buffers[2:]

    def holds(self, module: nn.Module) -> bool:
        """Whether it trains any of the module's parameters."""
        return not set(self._parameters).isdisjoint(module.parameters())

    def refresh(self) -> None:
        """Picks up parameters that were added to the modules, replaced, frozen or thawed."""
        replaced = list(map(id, self._gather())) != list(map(id, self._parameters))
        if replaced or self._fingerprint() != self._flattened:
            self._flatten()

    def state_dict(self) -> dict[str, Any]:
        self.refresh()
        moments = {str(index): list(pair) for index, pair in self._moments.items()}
        return {"steps": self.steps, "moments": moments, "latecomers": self._latecomers}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.refresh()
        self.steps = int(state["steps"])
        self._latecomers = [index for index in state["latecomers"] if index in self._moments]
        for index, pair in self._moments.items():
            for own, saved in zip(pair, state["moments"].get(str(index), ()), strict=False):
                own.copy_(torch.as_tensor(saved).reshape(own.shape))

    def _catch_up(self) -> None:
        """Gives latecomers the moments of having had this gradient all along.

        The bias correction counts steps for all parameters at once. With empty moments, a
        latecomer's steps would grow to six times `lr`.
        """
        norm = self._buffers[1].norm().item()
        if not math.isfinite(norm):
            return
        for index in self._latecomers:
            grad = self._grads[index]
            assert grad is not None
            grad = grad * min(1.0, self.max_grad_norm / (norm + 1e-6))
            for power, (moment, beta) in enumerate(
                zip(self._moments[index], self.betas, strict=True), 1
            ):
                moment.copy_(grad**power * (1 - beta**self.steps))
        self._latecomers = []

    def _gather(self) -> list[nn.Parameter]:
        groups = (p.parameters() if isinstance(p, nn.Module) else [p] for p in self._parts)
        skipped = set(self._without.parameters()) if self._without is not None else set()
        return list(dict.fromkeys(p for group in groups for p in group if p not in skipped))

    def _fingerprint(self) -> list[tuple[int, bool, bool]]:
        """Changes when a parameter is moved, frozen or thawed, or its gradient is replaced."""
        pairs = zip(self._parameters, self._grads, strict=True)
        return [(p.data_ptr(), p.grad is grad, p.requires_grad) for p, grad in pairs]

    def _flatten(self) -> None:
        """Moves the parameters into new buffers, keeping the moments of those that had some."""
        kept = {self._parameters[index]: pair for index, pair in self._moments.items()}
        seen = kept.keys() - {self._parameters[index] for index in self._latecomers}
        parameters = self._gather()
        learning = {i: p for i, p in enumerate(parameters) if p.requires_grad}
        for parameter in learning.values():
            if parameter.dtype is not torch.float32:
                raise ConfigError(
                    f"A parameter of shape {tuple(parameter.shape)} is {parameter.dtype}, but "
                    "only float32 ones can learn. Call .float() on its module, or freeze it."
                )
        sizes = [-(-p.numel() // _ALIGN) * _ALIGN for p in learning.values()]
        device = next((p.device for p in learning.values()), None)
        self._buffers = [torch.zeros(sum(sizes), device=device) for _ in range(4)]
        grads = self._buffers[1]  # on the CPU, torch would wake its thread pool to fill them
        self._fill_grads: Callable[[int], object] = (
            grads.numpy().fill if grads.is_cpu else grads.fill_
        )
        self._parameters, self._moments, start = parameters, {}, 0
        for (index, parameter), size in zip(learning.items(), sizes, strict=True):
            stop = start + parameter.numel()
            data, grad, mean, square = (b[start:stop].view(parameter.shape) for b in self._buffers)
            parameter.data, parameter.grad = data.copy_(parameter.detach()), grad
            for own, old in zip((mean, square), kept.get(parameter, ()), strict=False):
                own.copy_(old)
            self._moments[index] = mean, square
            start += size
        self._latecomers = [i for i, p in learning.items() if self.steps and p not in seen]
        self._grads = [parameter.grad for parameter in parameters]
        self._flattened = self._fingerprint()
