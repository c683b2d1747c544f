"""The contract of an exporter."""

from pathlib import Path
from typing import Any

from rlkit import deploy
from rlkit.agent.core import shipping
from rlkit.common.options import check_options
from rlkit.deploy.loading import SUFFIXES
from rlkit.deploy.report import Verification
from rlkit.plugin import registry
from rlkit.testing.compare import CLOSE, expect_same
from rlkit.testing.contracts import networks
from rlkit.testing.generators import expect_globals_untouched
from rlkit.testing.report import BreachError
from rlkit.testing.runs import in_step, run, stir, weights
from rlkit.testing.subject import Subject

_ROWS = 32


def builds(subject: Subject) -> None:
    """It can be made from its options, and has `write(trained, path)`."""
    subject.fit()
    if not callable(getattr(_make(subject), "write", None)):
        raise BreachError("It has no method `write`.", "See `rlkit.deploy.Exporter`.")


def writes(subject: Subject) -> None:
    """It writes the path that it is given, and returns a `Verification` or None."""
    path, result = _write(subject, _trained(subject))
    if not (path.is_dir() or (path.is_file() and path.stat().st_size)):
        beside = sorted(other.name for other in path.parent.iterdir())
        raise BreachError(
            f"{path.name} is missing or empty, and its folder holds {beside}.",
            "It changes the name or the suffix, or writes nothing.",
        )
    if not isinstance(result, Verification | None):
        raise BreachError(f"`write` returned {result!r:.80}.", "Return nothing.")


def passive(subject: Subject) -> None:
    """It leaves the actor as it was, so that the agent trains on as if it had not exported."""
    agent, control = in_step(subject.agent()), subject.agent()
    run(agent, subject.steps)
    cause = "It casts, freezes or prunes the actor itself. Work on `copy.deepcopy(trained.actor)`."

    def seen() -> dict[str, Any]:
        modes = {name: layer.training for name, layer in agent.actor.named_modules(prefix="actor")}
        return {**weights(agent), "the training mode of": modes}

    before = seen()
    _write(subject, agent)
    expect_same(before, seen(), "After write", cause)
    expected = run(control, subject.steps, subject.steps)
    expect_same(expected, run(agent, subject.steps), "In training after write", cause)


def determinism(subject: Subject) -> None:
    """It neither seeds nor draws from the global generators."""
    agent = _trained(subject)
    expect_globals_untouched(lambda: _write(subject, agent), "a generator of its own")


def agrees(subject: Subject) -> None:
    """The file, opened by `load`, gives the agent's own deterministic actions."""
    if subject.opener is None and f".{_suffix(subject)}" not in SUFFIXES:
        raise BreachError(
            "It could not run, as rlkit cannot open this format.",
            "Give load=, a function of the path that returns a function of one observation. To "
            "do without: skip='agrees'.",
        )
    agent = _trained(subject)
    path, _ = _write(subject, agent)
    policy: Any = (subject.opener or deploy.load)(path)
    codec, obs = agent.actor.obs_codec, networks.observations(agent, _ROWS)
    for row in range(_ROWS):
        one = codec.row(obs, row)
        expect_same(
            {"action": agent.act(one, first=True)},
            {"action": policy.act(one, first=True) if hasattr(policy, "act") else policy(one)},
            f"For the observation {one!r:.200}",
            "The file leaves out part of the actor: the input's scaling, the encoder, or the step "
            "from policy units to the env's actions.",
            CLOSE,
        )


def _make(subject: Subject) -> Any:
    target, options = subject.target, {**subject.options, **subject.export}
    if not isinstance(target, type):
        return target
    return target(**check_options(subject.name, target, options))


def _suffix(subject: Subject) -> str:
    if isinstance(subject.given, str):
        return registry.entry("exporter", subject.given).name
    ancestors = type(_make(subject)).__mro__
    entries = (registry.find("exporter", cls) for cls in ancestors)
    return next((entry.name for entry in entries if entry), "exported")


def _trained(subject: Subject) -> Any:
    agent = subject.agent()
    agent.train(subject.steps, progress=False)
    stir(agent.actor)
    return agent


def _write(subject: Subject, agent: Any) -> tuple[Path, Any]:
    path = subject.path(f"policy.{_suffix(subject)}")
    return path, _make(subject).write(shipping.trained(agent), path)


CLAUSES = [builds, writes, passive, determinism, agrees]
