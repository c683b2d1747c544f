"""`rlkit train` and `rlkit resume`."""

import re
import signal
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import rlkit
from rlkit.cli.arguments import to_arguments
from rlkit.cli.config_file import read_config
from rlkit.cli.environment import NamedEnv
from rlkit.cli.opening import loaded
from rlkit.cli.output import note, typed_as
from rlkit.cli.parameters import Device, EnvOverride, EnvSettings, Folder, number
from rlkit.cli.settings import Setting, leaves, merge, parse_flag, traced_to
from rlkit.common.errors import ConfigError, EnvError
from rlkit.common.options import Count, declared_options
from rlkit.common.schedules import Schedule
from rlkit.hub import Recipe, find_recipe
from rlkit.plugin import registry
from rlkit.run.folder import RunFolder, find_checkpoint

if TYPE_CHECKING:
    from rlkit.agent import Agent

DEFAULT_STEPS = 100_000
#: The options that a module takes from its agent unless it is given its own.
_SHARED = {"policy": ("hidden", "activation"), "distribution": ("epsilon",)}
_SHARED |= {"storage": ("gamma", "n_step")}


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
    settings = _gather(config or [], assignments or [], {"steps": steps, "seed": seed})
    if out is not None:
        out = RunFolder.create(out).path  # refuses a taken folder before the slow imports
    cls = registry.get("agent", name)
    recipe = None if no_recipe or source else find_recipe(name, env)
    if recipe:
        settings = _over(recipe, settings)
    arguments = to_arguments(settings, declared_options(cls.Options)[0])
    budget = arguments.pop("steps", DEFAULT_STEPS)
    if out is None:
        arguments.setdefault("tag", _tag(name, env))
    elif "tag" in arguments:
        raise ConfigError("--out and the setting tag both name the run folder. Keep one of them.")
    named = NamedEnv.among(env, arguments)
    named.allow_local_modules()
    with traced_to(settings):
        if source is None:
            agent = cls(env, run_dir=out, **arguments)
        else:
            agent = _finetune(source, cls, env, budget, run_dir=out, **arguments)
    with agent:
        if recipe:
            note(f"Using {recipe}. For the defaults, add --no-recipe.")
        note(f"{agent.describe()}\nTraining for {budget:,} steps in {typed_as(agent.run_dir)}")
        _train(agent, budget, agent.run_dir, named.flags() if named.imports_code else "")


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
    more = None if steps is None else number("--steps", steps, Count)
    checkpoint = find_checkpoint(folder)
    is_a_runs = checkpoint.name == "checkpoint" and RunFolder.holds_run(checkpoint.parent)
    home = checkpoint.parent if is_a_runs else checkpoint
    named = NamedEnv.from_flags(env, assignments)
    with loaded(home, named, device) as agent:
        budget = more or agent.target_steps - agent.steps
        if budget <= 0:
            print(f"{typed_as(home)} is finished, at {agent.steps:,} steps. Add more with --steps.")
            return
        note(f"Resuming {typed_as(home)} at step {agent.steps:,}, for {budget:,} more")
        _train(agent, budget, home, named.flags())


def _gather(files: list[Path], assignments: list[str], own: dict[str, str | None]) -> list[Setting]:
    """Every setting given. Each file beats the one before it, and flags beat them all."""
    flags = [setting for assignment in assignments for setting in parse_flag(assignment)]
    for key, text in own.items():
        if text is not None:
            flags += parse_flag(f"{key}={text}", origin=f"--{key} {text:.80}")
    settings: list[Setting] = []
    for layer in (*map(read_config, files), flags):
        settings = merge(settings, layer)
    return settings


def _over(recipe: Recipe, settings: list[Setting]) -> list[Setting]:
    """The recipe's settings, beaten by the user's."""
    budget = to_arguments([s for s in settings if s.key == ("steps",)], {})
    recipe = recipe.lasting(budget.get("steps", recipe.steps))
    table = {"steps": recipe.steps, **recipe.arguments}
    origin = "the hub's recipe (see --no-recipe)"
    for slot, *rest in (setting.key for setting in settings):
        if rest and rest[0] in _SHARED.get(slot, ()):
            table.pop(rest[0], None)
    return merge([Setting(key, value, origin) for key, value in leaves(table)], settings)


def _finetune(source: Path, cls: type, env: str, steps: int, **arguments: Any) -> "Agent":
    """Options' schedules that ended with the first run end with this one."""
    with rlkit.load(source, device=arguments.get("device", "auto")) as trained:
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
    before, started = agent.steps, time.perf_counter()
    try:
        metrics = agent.train(steps)
    except EnvError:
        _save_without_run_folder(agent, home)
        raise
    except (KeyboardInterrupt, SystemExit) as stop:
        _save_without_run_folder(agent, home)
        note(f"Stopped at step {agent.steps:,}. Continue with: rlkit resume {where}")
        if isinstance(stop, KeyboardInterrupt):
            raise typer.Exit(128 + signal.SIGINT) from None
        raise
    seconds = time.perf_counter() - started
    _save_without_run_folder(agent, home)
    print(f"Trained {agent.steps - before:,} steps in {seconds:.1f} s, to step {agent.steps:,}.")
    if (recent := metrics.get("episode_return")) is not None:
        print(f"Mean return of the latest training episodes: {recent:,.2f}")
    print(f"Saved in {typed_as(home)}. Score it with: rlkit eval {where}")


def _save_without_run_folder(agent: "Agent", home: Path) -> None:
    if agent.run_dir is None:
        agent.save(home)
