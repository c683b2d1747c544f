"""The contract of a distribution."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlkit.testing.compare import CLOSE, expect_array, expect_same
from rlkit.testing.contracts import networks, replies, shared
from rlkit.testing.contracts.networks import BATCHES, ROWS, arrays, normal, take
from rlkit.testing.report import BreachError, InapplicableError
from rlkit.testing.subject import Subject
from rlkit.xplore.distribution import Stochastic

_DRAWS = 4_000
_ERRORS = 5  # standard errors: a true mean lies outside them once in a million seeds


def shapes(subject: Subject) -> None:
    """It gives float32 actions (batch, width), log-probabilities and entropies (batch,)."""
    distribution = _prepare(subject)
    cause = "A sum over the action's columns is missing, or a `squeeze()` drops an axis."
    for size in BATCHES:
        (params, noise, mask), what = _inputs(distribution, size), f"For a batch of {size}, the"
        for given in (noise, None):
            action, log_prob = distribution(params, given, mask)
            expect_array(action, f"{what} action", (size, distribution.context.action.width), cause)
            expect_array(log_prob, f"{what} log-probability", (size,), cause)
        if isinstance(distribution, Stochastic):
            log_prob, entropy = distribution.score(params, action, mask)
            expect_array(log_prob, f"{what} scored log-probability", (size,), cause)
            expect_array(entropy, f"{what} entropy", (size,), cause)


def rows(subject: Subject) -> None:
    """A row's action and scores depend on its own parameters and noise, and on nothing else."""
    distribution = _prepare(subject)
    networks.expect_separate_rows(
        "output", lambda *given: _outputs(distribution, *given), *_inputs(distribution, ROWS)
    )


def inputs(subject: Subject) -> None:
    """It leaves the parameters, the noise and the mask as they were."""
    distribution = _prepare(subject)
    params, noise, mask = _inputs(distribution, ROWS)
    networks.expect_untouched(
        "sampling and scoring",
        lambda *given: _outputs(distribution, *given),
        **{"params": params, "noise": noise, "mask": mask},
    )


@torch.no_grad()
def scoring(subject: Subject) -> None:
    """`score` gives an action the log-probability that it was sampled with."""
    if subject.for_text:
        replies.expect_scored_as_sampled(subject)
        return
    distribution = _stochastic(subject)
    params, noise, mask = _inputs(distribution, ROWS)
    for allowed in (None, mask):
        outputs = _outputs(distribution, params, noise, allowed)
        expect_same(
            {"log_prob": outputs["log_prob"]},
            {"log_prob": outputs["scored"]},
            "In scoring the actions just sampled" + ("" if allowed is None else " under a mask"),
            "`forward` and `score` differ in a constant, the mask or a Jacobian. Then the ratio "
            "of a policy gradient does not start at 1.",
            CLOSE,
        )


@torch.no_grad()
def entropy(subject: Subject) -> None:
    """The entropy is the mean of −log p over samples."""
    distribution = _stochastic(subject)
    outputs = _outputs(distribution, *_repeated(distribution))
    _expect_mean(
        -outputs["scored"],
        outputs["entropy"][0],
        "The entropy",
        "Its formula is wrong, or the samples do not follow the density: check `noise_columns`.",
    )


@torch.no_grad()
def kl(subject: Subject) -> None:
    """`kl(p, q)` is the mean of log p − log q over samples from p."""
    distribution = _stochastic(subject)
    if type(distribution).kl is Stochastic.kl:
        raise InapplicableError("it has no `kl`")
    p, noise, mask = _repeated(distribution)
    q = p + normal(1, p.shape[1], seed=1)
    action = distribution(p, noise, mask)[0]
    log_p, log_q = (distribution.score(x, action, mask)[0] for x in (p, q))
    claimed = distribution.kl(distribution.statistics(p, mask), distribution.statistics(q, mask))
    cause = "`kl` has p and q the wrong way round, or `statistics` leaves something out."
    _expect_mean(log_p - log_q, claimed[0], "The divergence", cause)


@torch.no_grad()
def masks(subject: Subject) -> None:
    """It never picks a choice that the mask forbids, however likely the policy makes it."""
    distribution = _prepare(subject)
    params, noise, mask = _inputs(distribution, 200)
    if mask is None:
        raise InapplicableError("its actions have no choices to mask")
    for given in (noise, None):
        action = distribution(10 * params, given, mask)[0].long()
        for column, start, count in _choices(distribution):
            allowed = mask[:, start : start + count]
            for row, choice in enumerate(action[:, column].tolist()):
                if not (0 <= choice < count and allowed[row, choice]):
                    raise BreachError(
                        f"{'The mode' if given is None else 'A sample'} is choice {choice}, but "
                        f"the mask is {allowed[row].tolist()}.",
                        "`forward` ignores `mask`. Give forbidden logits a huge negative value.",
                    )


def gradients(subject: Subject) -> None:
    """Its outputs have finite gradients that reach the policy's output and its own weights."""
    distribution = _prepare(subject)
    params, noise, mask = _inputs(distribution, ROWS)
    if _choices(distribution) and not isinstance(distribution, Stochastic):
        raise InapplicableError("it only picks among values, and no loss goes through it")
    holder = torch.nn.ModuleDict({"distribution": distribution})
    holder.register_parameter("params", given := torch.nn.Parameter(params))

    def differentiated() -> Any:
        sample = distribution(given, noise, mask)
        if isinstance(distribution, Stochastic):
            return distribution.score(given, sample[0].detach(), mask)
        return sample

    networks.expect_gradients(holder, differentiated)


def kernel(subject: Subject) -> None:
    """Its NumPy `kernel` gives what `forward` gives, with noise and without."""
    distribution = _prepare(subject)
    act, given = networks.find_kernel(distribution, "forward"), _inputs(distribution, ROWS)

    def both(function: Any, params: Any, noise: Any, mask: Any) -> dict[str, Any]:
        return {"sample": function(params, noise, mask), "mode": function(params, None, None)}

    networks.expect_kernel_agrees(
        distribution,
        lambda rows: both(distribution, *take(given, rows)),
        lambda rows: both(act, *arrays(take(given, rows))),
    )


def _prepare(subject: Subject) -> Any:
    return replies.for_numbers(subject)[1]


def _stochastic(subject: Subject) -> Any:
    if not isinstance(distribution := _prepare(subject), Stochastic):
        raise InapplicableError("it does not score actions")
    return distribution


def _choices(distribution: Any) -> list[tuple[int, int, int]]:
    """For each choice in the action: its column, and its start and width in the mask."""
    counts = distribution.context.action.mask_groups
    return [(column, sum(counts[:column]), count) for column, count in enumerate(counts)]


def _inputs(distribution: Any, size: int) -> tuple[Tensor, Tensor, Tensor | None]:
    """Parameters, noise, and a mask that allows one or two of each choice's values at least."""
    rng, mask = np.random.default_rng(0), None
    if choices := _choices(distribution):
        mask = torch.from_numpy(rng.random((size, distribution.context.action.mask_width)) < 0.3)
        for _, start, count in choices:
            for row in range(size):
                mask[row, start + rng.choice(count, min(1 + (row % 2 == 0), count), False)] = True
    return (
        normal(size, distribution.head_dim),
        torch.from_numpy(distribution.noise(rng, size)),
        mask,
    )


def _repeated(distribution: Any) -> tuple[Tensor, Tensor, Tensor | None]:
    """One row many times over, each time with other noise."""
    params, _, mask = take(_inputs(distribution, 1), [0] * _DRAWS)
    return params, torch.from_numpy(distribution.noise(np.random.default_rng(1), _DRAWS)), mask


def _outputs(distribution: Any, params: Tensor, noise: Tensor, mask: Any) -> dict[str, Tensor]:
    action, log_prob = distribution(params, noise, mask)
    outputs = {"action": action, "log_prob": log_prob}
    if isinstance(distribution, Stochastic):
        outputs["scored"], outputs["entropy"] = distribution.score(params, action, mask)
    return outputs


def _expect_mean(samples: Tensor, claimed: Tensor, what: str, cause: str) -> None:
    mean, error = float(samples.mean()), float(samples.std()) / _DRAWS**0.5
    if not abs(mean - float(claimed)) <= _ERRORS * error + CLOSE:
        raise BreachError(
            f"{what} is {float(claimed):.4f}, but the samples give {mean:.4f} ± {error:.4f}.",
            cause,
        )


CLAUSES = [shared.builds, shared.config, shapes, rows, inputs, scoring, entropy, kl, masks]
CLAUSES += [gradients, kernel, *shared.IN_TRAINING, shared.export]
