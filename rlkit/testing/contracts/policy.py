"""The contract of a policy."""

from typing import Any

from torch import Tensor

from rlkit.testing.compare import difference, expect_array
from rlkit.testing.contracts import networks, replies, shared
from rlkit.testing.contracts.networks import BATCHES, ROWS, arrays, normal
from rlkit.testing.report import BreachError, InapplicableError
from rlkit.testing.runs import stir
from rlkit.testing.subject import Subject
from rlkit.xploit.policy import ActorCritic, DecoupledActorCritic


def shapes(subject: Subject) -> None:
    """It gives finite float32 (batch, context.head_dim), and an actor-critic's value (batch, 1)."""
    policy, features = _prepare(subject)
    widths = {"forward": policy.context.head_dim, "value": 1}
    for size in BATCHES:
        for name, output in _outputs(policy, features[:size]).items():
            expect_array(
                output,
                f"For a batch of {size}, the output of {name}",
                (size, widths[name]),
                "A head has the wrong width, or a `squeeze()` drops an axis.",
            )


def rows(subject: Subject) -> None:
    """A row's output does not depend on the other rows of its batch."""
    policy, features = _prepare(subject)
    networks.expect_separate_rows("output", lambda x: _outputs(policy, x), features)


def inputs(subject: Subject) -> None:
    """It leaves the features as they were."""
    policy, features = _prepare(subject)
    networks.expect_untouched("forward and value", lambda x: _outputs(policy, x), features=features)


def scoring(subject: Subject) -> None:
    """A text policy's `score` gives the log-probability that `reply` gave."""
    if not subject.for_text:
        raise InapplicableError("on numbers, the distribution samples and scores")
    replies.expect_scored_as_sampled(subject)


def gradients(subject: Subject) -> None:
    """The agent's losses have finite gradients that move every weight of every head."""
    agent = subject.agent()
    learnable = {name: p for name, p in agent.policy.named_parameters() if p.requires_grad}
    if not learnable:
        raise InapplicableError("it has no weights to learn")
    stir(agent.actor)
    before = arrays(learnable)
    agent.train(subject.steps, progress=False)  # which refuses a gradient that is not finite
    if idle := [name for name, p in learnable.items() if not difference(before[name], p)]:
        raise BreachError(
            f"{agent.updates} updates left {', '.join(idle)} unchanged.",
            "The layer is not used, is cut off by `detach`, or is in none of the agent's "
            "optimisers. If it is meant to stay fixed, call `requires_grad_(False)`.",
        )


def kernel(subject: Subject) -> None:
    """Its NumPy `kernel` gives what `forward` gives, also after the weights have changed."""
    policy, features = _prepare(subject)
    head = networks.find_kernel(policy, "forward")
    networks.expect_kernel_agrees(
        policy, lambda rows: policy(features[rows]), lambda rows: head(arrays(features[rows]))
    )


def _prepare(subject: Subject) -> tuple[Any, Tensor]:
    _, policy = replies.for_numbers(subject)
    return policy, normal(ROWS, policy.context.feature_dim)


def _outputs(policy: Any, features: Tensor) -> dict[str, Tensor]:
    has_value = isinstance(policy, ActorCritic) and not isinstance(policy, DecoupledActorCritic)
    return {"forward": policy(features)} | ({"value": policy.value(features)} if has_value else {})


CLAUSES = [shared.builds, shared.config, shapes, rows, inputs, scoring, gradients, kernel]
CLAUSES += [*shared.IN_TRAINING, shared.export]
