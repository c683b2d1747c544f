"""`rlkit train` and `rlkit resume`."""

import re
import shlex
import signal
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import rlkit
from rlkit.cli.opening import loaded, located, overrides
from rlkit.cli.output import note, typed_as
from rlkit.cli.parameters import Device, EnvOverride, EnvSettings, Folder, number
from rlkit.common.errors import BackboneError, ClusterError, ConfigError, EnvError
from rlkit.common.options import Count
from rlkit.common.ranks import check_ranks, is_later_rank, torchrun_ranks
from rlkit.common.schedules import Schedule
from rlkit.config.building import DEFAULT_STEPS, Blueprint, gather
from rlkit.config.settings import traced_to
from rlkit.run.folder import BEST, RunFolder, find_checkpoint
from rlkit.run.loggers.best import read_best

if TYPE_CHECKING:
    from rlkit.agent import Agent

_GOING_ON = (
    "To go on, resume with another rule, such as --set logger.early_stopping.patience=N or "
    ".threshold=X, or with none: --set logger.early_stopping=false."
)


def train(
    name: Annotated[str, typer.Argument(metavar="AGENT", help="Such as ppo, dqn or sac.")],
    env: Annotated[str, typer.Argument(metavar="ENV", help="Such as CartPole-v1 or ALE/Pong-v5.")],
    steps: Annotated[
        str | None,
        typer.Option(
            metavar="N", help=f"Environment steps.  [default: the recipe's, or {DEFAULT_STEPS:_}]"
        ),
    ] = None,
    seed: Annotated[str | None, typer.Option(metavar="S", help="The seed.  [default: 1]")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="An option, slot or slot option: lr=3e-4, storage=hot_cold, "
            "storage.temperature=0.5. Repeat it for more.",
        ),
    ] = None,
    config: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE.toml", help="Settings in a file. Flags beat it."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The run folder.  [default: runs/AGENT-ENV/TIME]"),
    ] = None,
    no_recipe: Annotated[
        bool, typer.Option("--no-recipe", help="Start from the agent's defaults, not the hub's.")
    ] = False,
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="Fine-tune the agent that was trained there."),
    ] = None,
) -> None:
    """Train a new agent."""
    if is_later_rank():
        return _follow()
    settings = gather(config or [], assignments or [], {"steps": steps, "seed": seed})
    if out is not None:
        out = RunFolder.create(out).path  # refuses a taken folder before the slow imports
    plan = Blueprint.of(name, env, settings, use_recipe=not (no_recipe or source))
    cls, arguments, named = plan.cls, plan.arguments, plan.env
    budget = arguments.pop("steps", DEFAULT_STEPS)
    if out is None:
        arguments.setdefault("tag", _tag(name, env))
    elif "tag" in arguments:
        raise ConfigError("--out and the setting tag both name the run folder. Keep one of them.")
    with traced_to(plan.settings):
        if source is None:
            agent = cls(env, run_dir=out, **arguments)
        else:
            agent = _finetune(located(source), cls, env, budget, run_dir=out, **arguments)
    with agent:
        agent.check_modules()
        check_ranks(agent.options.num_learners)
        if plan.recipe:
            note(f"Using {plan.recipe}. For the defaults, add --no-recipe.")
        note(f"{agent.describe()}\nTraining for {budget:,} steps in {typed_as(agent.run_dir)}")
        needs_env = named.imports_code or named.names_paths
        _train(agent, budget, agent.run_dir, named.flags() if needs_env else "")


def resume(
    folder: Folder,
    steps: Annotated[
        str | None,
        typer.Option(metavar="N", help="Steps to add.  [default: the rest of the run's budget]"),
    ] = None,
    env: EnvOverride = None,
    assignments: EnvSettings = None,
    device: Device = "auto",
) -> None:
    """Continue a run from its checkpoint."""
    if is_later_rank():
        return _follow()
    more = None if steps is None else number("--steps", steps, Count)
    checkpoint = find_checkpoint(located(folder, resumes=True))
    is_a_runs = checkpoint.name == "checkpoint" and RunFolder.holds_run(checkpoint.parent)
    home = checkpoint.parent if is_a_runs else checkpoint
    if checkpoint.name == BEST and RunFolder.holds_run(checkpoint.parent):
        raise ConfigError(
            f"{typed_as(checkpoint)} is a run's best checkpoint, which resuming would overwrite. "
            f"Resume {typed_as(checkpoint.parent)}, or start from it with `rlkit train --from`."
        )
    named, modules = overrides(env, assignments)
    with loaded(home, named, device, modules, trains=True) as agent:
        budget = more or agent.target_steps - agent.steps
        if agent.stop_reason and budget > 0:
            stopped = (
                f"{typed_as(home)} stopped early at step {agent.steps:,}: {agent.stop_reason}."
            )
            if more:
                raise ConfigError(f"{stopped} So --steps would add none. {_GOING_ON}")
            print(stopped, _GOING_ON, sep="\n")
            return _call_off()
        if budget <= 0:
            print(f"{typed_as(home)} is finished, at {agent.steps:,} steps. Add more with --steps.")
            return _call_off()
        check_ranks(agent.options.num_learners)
        note(f"Resuming {typed_as(home)} at step {agent.steps:,}, for {budget:,} more")
        _train(agent, budget, home, named.flags())


def _follow() -> None:
    """All that torchrun's later ranks do. Rank 0 sends them the agent."""
    from rlkit.agent.learners import torchrun

    ranks = torchrun_ranks()
    assert ranks is not None
    torchrun.follow(ranks)


def _call_off() -> None:
    if torchrun_ranks():
        from rlkit.agent.learners import torchrun

        torchrun.call_off()


def _finetune(source: Path, cls: type, env: str, steps: int, **arguments: Any) -> "Agent":
    """Options' schedules that ended with the first run end with this one."""
    with rlkit.load(source, device=arguments.get("device", "auto"), logger=None) as trained:
        if type(trained) is not cls:
            raise ConfigError(
                f"{typed_as(source)} holds a {type(trained).__name__}, which {cls.__name__} cannot "
                "go on from. Name the agent that was trained."
            )
        for name, value in vars(trained.options).items():
            if (
                isinstance(value, Schedule)
                and 0 <= trained.target_steps - value.steps < trained.num_envs
            ):
                arguments.setdefault(name, replace(value, steps=steps))
        return trained.finetune(env, **arguments)


def _tag(agent: str, env: str) -> str:
    """A folder name for the pair. An id such as ALE/Pong-v5 holds marks that a name cannot."""
    return re.sub(r"[^\w.-]+", "-", f"{agent.lower()}-{env}")[:100].strip(".-")


def _train(agent: "Agent", steps: int, home: Path, env_flags: str) -> None:
    """Trains, and leaves a checkpoint in `home` even when stopped."""
    where = typed_as(home) + env_flags
    resuming = f"rlkit resume {where}"
    if address := agent.options.ray_address:  # which no checkpoint holds
        resuming += f" --set {shlex.quote(f'ray_address={address}')}"
    before, started = agent.steps, time.perf_counter()
    try:
        metrics = agent.train(steps)
    except (EnvError, BackboneError, ClusterError) as error:
        _save_without_run_folder(agent, home)
        if isinstance(error, BackboneError) or (isinstance(error, ClusterError) and agent.steps):
            error.add_note(f"The run is saved at step {agent.steps:,}. Go on: {resuming}")
        raise
    except (KeyboardInterrupt, SystemExit) as stop:
        _save_without_run_folder(agent, home)
        note(f"Stopped at step {agent.steps:,}. Continue with: {resuming}")
        if isinstance(stop, KeyboardInterrupt):
            raise typer.Exit(128 + signal.SIGINT) from None
        raise
    seconds = time.perf_counter() - started
    _save_without_run_folder(agent, home)
    print(f"Trained {agent.steps - before:,} steps in {seconds:.1f} s, to step {agent.steps:,}.")
    if agent.stop_reason and agent.steps < agent.target_steps:
        print(f"Stopped early: {agent.stop_reason}.")
    if (recent := metrics.get("episode_return")) is not None:
        print(f"Mean return of the latest training episodes: {recent:,.2f}")
    if (success := metrics.get("eval_success_rate")) is not None:
        print(f"Success rate in the latest evaluation: {success:.1%}")
    if agent.run_dir and (best := read_best(home / BEST)):
        print(
            f"Best {best.metric}: {best.value:.6g} at step {best.steps:,}, kept in "
            f"{typed_as(home / BEST)}"
        )
    print(f"Saved in {typed_as(home)}. Score it with: rlkit eval {where}")


def _save_without_run_folder(agent: "Agent", home: Path) -> None:
    if agent.run_dir is None:
        agent.save(home)
