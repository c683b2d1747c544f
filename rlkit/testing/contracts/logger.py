"""The contract of a logger."""

from typing import Any

from rlkit.testing.compare import expect_same, snapshot
from rlkit.testing.contracts import shared
from rlkit.testing.report import BreachError
from rlkit.testing.runs import in_step, run
from rlkit.testing.subject import Subject


def passive(subject: Subject) -> None:
    """The agent takes the same steps and learns the same weights with it as without it."""
    expect_same(
        run(in_step(subject.control()), subject.steps),
        run(subject.agent(), subject.steps),
        "With the logger",
        "An event writes to the arrays that it is given, draws from the agent's or torch's "
        "generator, or returns False, which stops training.",
    )


def lazy(subject: Subject) -> None:
    """It writes nothing until training starts, and survives `close` at any time."""
    agent = subject.agent()
    agent.eval(1)
    agent.logger.close()
    agent.logger.close()
    if written := [path for path in agent.run_dir.rglob("*") if path.is_file()]:
        raise BreachError(
            f"{written[0].name} was written before any training.",
            "Open files in `on_train_start`, as an agent may be loaded only to act.",
        )


def resumes(subject: Subject) -> None:
    """Its state and its metrics come back from the run folder, and it goes on logging there."""
    agent = subject.agent()
    run(agent, subject.steps, subject.steps)
    saved = _state(agent.logger)
    agent.close()
    loaded = subject.load(agent.run_dir)
    expect_same(
        saved,
        _state(loaded.logger),
        "After loading",
        shared.LOST_STATE,
    )
    run(loaded, subject.steps)


def _state(logger: Any) -> dict[str, Any]:
    return snapshot({"state_dict": logger.state_dict(), "metrics": logger.metrics()})


CLAUSES = [shared.builds, shared.config, shared.trains, passive, lazy, shared.determinism, resumes]
