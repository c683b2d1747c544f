"""The clauses of several kinds: about a module's options, and about an agent that has it."""

import json
import math
from typing import Any

from torch import nn

from rlkit import deploy
from rlkit.common.errors import ExportError, require
from rlkit.common.module import Module
from rlkit.plugin.specs import from_json, to_json
from rlkit.run.checkpoint import read_checkpoint, write_checkpoint
from rlkit.testing.compare import difference, expect_same
from rlkit.testing.generators import expect_repeatable
from rlkit.testing.report import BreachError, InapplicableError
from rlkit.testing.runs import Tape, in_step, prompts, run, stir, weights
from rlkit.testing.subject import Subject

LOST_STATE = "`state_dict` leaves something out, or `load_state_dict` does not put it back."
_RUNS_FOR_A_REWARD = 30


def builds(subject: Subject) -> None:
    """Some agent can be built with it, on some env."""
    subject.fit()


def config(subject: Subject) -> None:
    """Its options survive JSON and `fresh()`, and building it leaves them as they were."""
    module = subject.make()
    if not isinstance(module, Module):
        raise InapplicableError("a plain torch module has no options")
    options = _as_json(module)
    cause = (
        "`__init__` or `setup` changes `config` or an option in place, or `fresh` is overridden. "
        "Keep the options as they were given."
    )
    expect_same(options, _as_json(module.fresh()), "After fresh()", cause)
    expect_same(options, _as_json(subject.module()), "After it was built", cause)
    if '"name": null' not in (text := json.dumps(options)):  # or it holds an unregistered module
        again = type(module)(**from_json(json.loads(text)))
        expect_same(options, _as_json(again), "Made again from JSON", cause)
    if module.fresh().built:
        raise BreachError("fresh() gave a module that is already built.", cause)


def trains(subject: Subject) -> None:
    """An agent updates with it and gives finite metrics, and any weights of its own change."""
    agent = subject.agent()
    if prompts(agent):
        raise InapplicableError("the agent only prompts")
    before, tape = agent.state_dict(), Tape()
    metrics = agent.train(subject.steps, progress=False, callbacks=[tape])
    for name, value in metrics.items():
        if not math.isfinite(value):
            raise BreachError(
                f"The metric {name} is {value}.",
                "A loss or `metrics()` divides by zero. Leave a figure out until it has a value.",
            )
    if not agent.updates:
        raise BreachError(
            f"After {agent.steps} steps, the agent has made 0 updates.",
            "Updates start later. Give steps=, or options under which they start sooner.",
        )
    own = agent.actor if subject.kind == "agent" else agent._assembly.modules.get(subject.kind)
    own = getattr(own, "networks", own) if subject.kind == "reward" else own
    if not isinstance(own, nn.Module):
        return
    prefix = "" if own is agent.actor else subject.kind
    learnable = [name for name, p in own.named_parameters(prefix) if p.requires_grad]

    def unchanged() -> bool:
        after = agent.state_dict()
        return not any(difference(before[n], after[n]) for n in learnable if n in before)

    if learnable and unchanged():
        _train_past_a_reward(agent, tape, subject.steps)
        if unchanged():
            raise BreachError(
                f"After {agent.steps} steps and {agent.updates} updates, no weight has changed.",
                "The env has paid no reward, so there may be nothing to learn. Give more steps=, "
                "or an env= that pays sooner."
                if tape.unpaid
                else "No optimiser holds them, or the loss is cut off from them by `detach` or "
                "`no_grad`.",
            )


def _train_past_a_reward(agent: Any, tape: Tape, steps: int) -> None:
    """A critic that starts at 0 gives no gradient until an update has seen a reward."""
    for _ in range(_RUNS_FOR_A_REWARD):
        was_paid = not tape.unpaid
        agent.train(steps, progress=False, callbacks=[tape])
        if was_paid:
            return


def determinism(subject: Subject) -> None:
    """One seed gives one run, and the global generators are neither used nor changed."""
    expect_repeatable(lambda: run(in_step(subject.agent()), subject.steps))


def resumes(subject: Subject) -> None:
    """Training N steps, saving, loading and training N more equals training 2N, bit for bit."""
    agent, whole = in_step(subject.agent()), subject.agent()
    run(agent, subject.steps)
    loaded = subject.load(agent.save(subject.path("saved")))
    cause = (
        "Something that changes in training is not saved. Put it in `state_dict` and "
        "`load_state_dict`, or in a network make it a buffer."
    )
    expect_same(weights(agent), weights(loaded), "Just after loading", cause)
    if agent.backbone is not None and not subject.tolerance:
        cause += " If it is only rounding: a backbone's cache is not saved, so give tolerance=1e-3."
    expected, found = run(agent, subject.steps), run(loaded, subject.steps)
    expect_same(expected, found, "After loading and training on", cause, subject.tolerance)
    run(whole, agent.steps)
    expect_same(
        weights(whole),
        weights(agent),
        "In two calls of train with a save between them, against one call",
        "Saving changes some state, or something starts anew in each call of train.",
        subject.tolerance,
    )


def export(subject: Subject) -> None:
    """The agent exports to ONNX, and the file acts as the actor does."""
    agent = subject.agent()
    if agent.backbone is not None:
        raise InapplicableError("a language agent is not exported")
    for package in ("onnx", "onnxruntime"):
        require(package, "onnx")
    agent.train(subject.steps, progress=False)
    stir(agent.actor)
    try:
        written = agent.export(subject.path("policy.onnx"), **subject.export)
    except ExportError as error:
        raise BreachError(
            str(error),
            "Acting uses what a graph cannot hold: NumPy, `.item()`, a branch on a value or on "
            "the batch size, or an operation that ONNX lacks.",
        ) from error
    deploy.load(written.path)


def restored(subject: Subject, module: Module) -> Any:
    """A new module that has been given `module`'s state, by way of a checkpoint on disk."""
    write_checkpoint(path := subject.path("state"), {}, {"module": module.state_dict()})
    twin = subject.module()
    twin.load_state_dict(read_checkpoint(path).state["module"])
    return twin


def _as_json(module: Module) -> dict[str, Any]:
    return {name: to_json(value, f"The option {name}") for name, value in module.config.items()}


IN_TRAINING = [trains, determinism, resumes]
