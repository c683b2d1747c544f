"""The `rlkit-offline` command."""

import shlex
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

import rlkit
import rlkit_offline
from rlkit.common.errors import ConfigError

app = typer.Typer(
    help="Record Minari data sets, and take offline agents online.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def record(
    policy: Annotated[
        str, typer.Argument(help="A run folder, a checkpoint, an exported file, or random.")
    ],
    dataset: Annotated[str, typer.Argument(help="A new Minari id, such as pendulum/expert-v0.")],
    episodes: Annotated[int, typer.Option(metavar="N")] = 100,
    env: Annotated[str | None, typer.Option(metavar="ID", help="[default: the policy's]")] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Sample the actions.")] = False,
    seed: Annotated[int, typer.Option(metavar="S")] = 1,
) -> None:
    """Record a policy's episodes as a data set."""
    with _opened(policy) as player:
        how: dict[str, Any] = {"deterministic": False} if sample else {}
        data = rlkit_offline.record(player, dataset, episodes, env=env, seed=seed, **how)
    mean = sum(float(episode.rewards.sum()) for episode in data) / len(data)
    print(f"{dataset}: {len(data):,} episodes, {data.total_steps:,} steps, mean return {mean:,.2f}")


@app.command()
def online(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder or a checkpoint.")],
) -> None:
    """Make a saved agent's further steps online ones. Then use `rlkit resume`."""
    if folder.name == "checkpoint" and (folder / "manifest.json").exists():
        folder = folder.parent
    with rlkit.load(folder) as agent:
        if not isinstance(agent, rlkit_offline.OfflineAgent):
            raise ConfigError(
                f"{folder} holds a {type(agent).__name__}, which is always online. "
                "Use `rlkit resume`."
            )
        agent.go_online()
        if agent.run_dir is None or not agent.steps:
            agent.save(folder)
        print(
            f"It is online from step {agent.options.offline_steps:,}. "
            f"Go on with: rlkit resume {shlex.quote(str(folder))} --steps N"
        )


def _opened(policy: str) -> Any:
    if policy == "random":
        return nullcontext(policy)
    return rlkit.deploy.load(policy) if Path(policy).is_file() else rlkit.load(policy, logger=None)


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments, prog_name="rlkit-offline")
    except rlkit.RlkitError as error:
        print(f"Error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        sys.exit(2)
