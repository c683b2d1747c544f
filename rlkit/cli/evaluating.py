"""`rlkit eval`, which plays a run, an exported file or a new agent, and changes nothing."""

import json
import statistics
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rlkit.cli.opening import address_of, asking_for, deployed, is_exported, loaded, overrides
from rlkit.cli.output import note, stdout_to_stderr, typed_as
from rlkit.cli.parameters import AsJson, Device, EnvOverride, EnvSettings, NoChecksum, number
from rlkit.cli.video import recording
from rlkit.common.errors import ConfigError
from rlkit.common.options import Count, Natural, Positive
from rlkit.config.building import Blueprint, gather
from rlkit.config.settings import traced_to

if TYPE_CHECKING:
    from rlkit.agent import Agent


def evaluate(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="DIR",
            help="A run folder, a checkpoint, an exported file, hub:AGENT/ENV or hf://OWNER/NAME; "
            "with ENV, an agent.",
        ),
    ],
    task: Annotated[
        str | None,
        typer.Argument(
            metavar="[ENV]", help="Plays a new agent here, such as react. --set takes its settings."
        ),
    ] = None,
    episodes: Annotated[str, typer.Option(metavar="N", help="Episodes to play.")] = "10",
    seed: Annotated[str | None, typer.Option(metavar="S", help="Seeds the episodes.")] = None,
    stochastic: Annotated[
        bool, typer.Option("--stochastic", help="Sample actions, in place of taking the best.")
    ] = False,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record to an .mp4, .webm or .gif file.")
    ] = None,
    fps: Annotated[str, typer.Option(metavar="N", help="The video's frames a second.")] = "30",
    as_json: AsJson = False,
    env: EnvOverride = None,
    assignments: EnvSettings = None,
    device: Device = "auto",
    no_checksum: NoChecksum = False,
    config: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE.toml", help="With ENV, settings in a file. Flags beat it."),
    ] = None,
) -> None:
    """Play episodes with a trained agent, and report its returns."""
    count, rate = number("--episodes", episodes, Count), number("--fps", fps, Positive)
    first_seed = None if seed is None else number("--seed", seed, Natural)
    if no_checksum and not is_exported(path):
        raise ConfigError("--no-checksum is only for an exported file. Leave it out.")
    if task is not None and (address := address_of(path)):
        raise ConfigError(
            f"{address} names a trained model, which takes no ENV. Write it like "
            "hub:ppo/CartPole-v1, and give any other env as --env."
        )
    if task is None and config:
        raise ConfigError("A trained agent keeps its settings, so --config needs AGENT and ENV.")
    if task is not None and env is not None:
        raise ConfigError(f"ENV is {task} already. Leave --env out.")
    (named, modules), steps = overrides(env, None if task else assignments), None
    if modules and is_exported(path):
        raise ConfigError(f"An exported file has no {modules[0].key[0]}. Leave its settings out.")
    with stdout_to_stderr(), recording(video, rate) if video else nullcontext() as on_frame:
        how: dict[str, Any] = {"seed": first_seed, "on_frame": on_frame}
        if stochastic:
            how["deterministic"] = False
        if task is not None:
            with _new_agent(str(path), task, config or [], assignments or [], device) as agent:
                result, steps = agent.eval(count, **how), 0
        elif is_exported(path):
            with asking_for(named), deployed(path, device, checksum=not no_checksum) as policy:
                result = policy.eval(count, env=named.id, **named.options, **how)
        else:
            with loaded(path, named, device, modules) as agent:
                result, steps = agent.eval(count, **how), agent.steps
    if video:
        note(f"Wrote {typed_as(video)}")
    report: dict[str, Any] = {
        "mean_return": float(result.mean_return),
        "returns": [float(value) for value in result.returns],
        "lengths": [int(value) for value in result.lengths],
        "success_rate": None if result.success_rate is None else float(result.success_rate),
        "steps": steps,
        **result.usage,
    }
    if result.agent_returns:
        report["agent_returns"] = {
            str(name): returns.tolist() for name, returns in result.agent_returns.items()
        }
    print(json.dumps(report) if as_json else _in_words(report))


@contextmanager
def _new_agent(
    name: str, env: str, files: list[Path], assignments: list[str], device: str
) -> Iterator["Agent"]:
    """As `rlkit train` would begin with it."""
    settings = gather(files, assignments, {"device": None if device == "auto" else device})
    if any(setting.key == ("steps",) for setting in settings):
        raise ConfigError("steps would be ignored, as nothing is trained. Use --episodes.")
    plan = Blueprint.of(name, env, settings, use_recipe=True)
    arguments = {k: v for k, v in plan.arguments.items() if k not in ("steps", "save_every")}
    with traced_to(plan.settings):
        agent = plan.cls(env, **arguments)
    with agent:
        if plan.recipe:
            note(f"Using {plan.recipe}.")
        yield agent


def _in_words(report: dict[str, Any]) -> str:
    returns, steps = report["returns"], report["steps"]
    by_agent = report.get("agent_returns", {})
    source = "from an exported file" if steps is None else f"after {steps:,} steps of training"
    lines = [
        f"Episodes:     {len(returns):,}, {source}",
        f"Mean return:  {_spread(returns)}",
        *(f"  {f'{name}:':11} {_spread(own)}" for name, own in by_agent.items()),
        f"Mean length:  {statistics.fmean(report['lengths']):.1f}",
    ]
    if report["success_rate"] is not None:
        lines.append(f"Success rate: {report['success_rate']:.0%}")
    return "\n".join(lines + (_usage_in_words(report) if "etps" in report else []))


def _spread(returns: list[float]) -> str:
    return (
        f"{statistics.fmean(returns):.2f} ± {statistics.pstdev(returns):.2f} "
        f"(from {min(returns):.2f} to {max(returns):.2f})"
    )


def _usage_in_words(report: dict[str, Any]) -> list[str]:
    lines = [
        f"Invalid:      {report['invalid_actions']:,} of {sum(report['lengths']):,} actions",
        f"Tokens:       {report['tokens_served']:,} served, {report['tokens_computed']:,} "
        f"computed, {report['kv_reuse']:.0%} of the context reused",
        f"Speed:        {report['etps']:,.0f} ETPS over {report['seconds']:,.1f} s, "
        f"η_bw {report['eta_bw']:.3g}",
    ]
    if report["unusable_proposals"]:
        lines.append(f"Unusable:     {report['unusable_proposals']:,} of the model's proposals")
    if report["truncations"]:
        lines.append(f"Shortened:    {report['truncations']:,} chats")
    if report["cost"]:
        each = report.get("cost_per_success")
        lines.append(
            f"Cost:         {report['cost']:.4g}" + (f", {each:.4g} a success" if each else "")
        )
    return lines
