"""The contract of an algorithm."""

import dataclasses
import json

from rlkit.plugin.specs import from_json, to_json
from rlkit.testing.compare import expect_same, snapshot
from rlkit.testing.contracts import networks, shared
from rlkit.testing.contracts.networks import ROWS
from rlkit.testing.report import BreachError
from rlkit.testing.runs import in_step, run, weights
from rlkit.testing.subject import Subject


def config(subject: Subject) -> None:
    """Its options survive JSON."""
    options = subject.agent().options
    for field in dataclasses.fields(options):
        saved = to_json(getattr(options, field.name), f"The option {field.name}")
        again = to_json(from_json(json.loads(json.dumps(saved))), field.name)
        expect_same(saved, again, f"In the option {field.name}", "JSON cannot hold its type.")


def acts(subject: Subject) -> None:
    """`act` gives actions in the action space, for one observation and for a batch."""
    agent = subject.agent()
    obs, codec = networks.observations(agent, ROWS), agent.actor.obs_codec
    actions, before = agent.actor.action_codec, snapshot(obs, "obs")
    for deterministic in (True, False):
        how = {"first": True, "deterministic": deterministic}
        batch = actions.batch(agent.act(codec.rows(obs), **how), ROWS)
        taken = [agent.act(codec.row(obs, 0), **how), *(actions.row(batch, i) for i in range(ROWS))]
        for action in taken:
            if not agent.action_space.contains(action):
                raise BreachError(
                    f"The action {action!r} is not in {agent.action_space}.",
                    "`act` is overridden, or the distribution does not suit the space.",
                )
    expect_same(before, snapshot(obs, "obs"), "After act", "It changes the observation in place.")


def evaluates(subject: Subject) -> None:
    """Evaluating gives the same episodes each time, and changes nothing in later training."""
    agent, control = in_step(subject.agent()), subject.agent()
    run(agent, subject.steps)
    before, cause = weights(agent), "Evaluation changes state that training uses, or draws from it."
    first, second = (agent.eval(2, deterministic=False).mean_return for _ in range(2))
    expect_same(before, weights(agent), "After eval", cause)
    expect_same({"mean_return": first}, {"mean_return": second}, "In a second eval", cause)
    expected = run(control, subject.steps, subject.steps)
    expect_same(expected, run(agent, subject.steps), "In training after eval", cause)


def resets(subject: Subject) -> None:
    """After `reset()`, it trains as a new agent does."""
    agent = in_step(subject.agent())
    expect_same(
        run(agent, subject.steps),
        run(agent.reset(), subject.steps),
        "In the run after reset()",
        "Some state is made in `__init__` or on the class. Make it in `setup`, which runs again.",
    )


CLAUSES = [shared.builds, config, acts, *shared.IN_TRAINING, evaluates, resets, shared.export]
