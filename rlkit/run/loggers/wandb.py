"""The metrics as a run on Weights & Biases."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

from rlkit.common.errors import ConfigError, require
from rlkit.common.module import Context
from rlkit.common.secrecy import redacted
from rlkit.run.disk import disk_errors
from rlkit.run.loggers.base import Logger
from rlkit.run.run_config import read_identity
from rlkit.run.settings import agent_name, settings_tree


class WandbLogger(Logger):
    """Sends the config and each row of metrics to one W&B run, whose files are in `logs/wandb`.

    The W&B run has the run folder's id, so a resumed run goes on in it. An option that is None is
    left to wandb's own settings. The key comes from `wandb login` or WANDB_API_KEY alone.
    """

    once = True

    def __init__(
        self,
        project: str | None = None,
        entity: str | None = None,
        group: str | None = None,
        run_name: str | None = None,
        tags: tuple[str, ...] | str = (),
        mode: Literal["online", "offline"] | None = None,
        run_id: str | None = None,
    ) -> None:
        self._given = {"project": project, "entity": entity, "group": group, "name": run_name}
        self._tags = [tag.strip() for tag in tags.split(",")] if isinstance(tags, str) else tags
        self._mode, self._id = mode, run_id

    def setup(self, context: Context) -> None:
        self._run: Any = None
        self._ended, self._first_step = False, 0

    def on_train_start(self, agent: Any) -> None:
        folder = self.folder(agent, "wandb")
        wandb = require("wandb", "wandb")
        run_id, config = read_identity(agent.run_dir)
        about = {"agent": agent_name(config), "env": config["env"]["name"]}
        about |= {key: config[key] for key in ("seed", "tag", "pretraining")}
        with disk_errors(f"write to {folder}"):
            folder.mkdir(parents=True, exist_ok=True)  # or wandb would fall back on a temporary one
        with _explained("start its run"):
            self._ended = False
            self._run = wandb.init(
                **self._given,
                tags=self._tags or None,
                mode=self._mode,
                id=self._id or run_id,
                resume="allow",
                dir=folder.parent,
                config=redacted(about | settings_tree(config)),
                allow_val_change=True,
                reinit="create_new",  # leaves `wandb.run`, and any run that is open, alone
                settings=wandb.Settings(console="off"),
            )
            self._first_step = self._run.step if self._run.resumed else 0

    def on_log(self, agent: Any, metrics: Mapping[str, float]) -> None:
        if agent.steps >= self._first_step:  # W&B keeps what a killed run had sent
            with _explained("log"):
                self._run.log(dict(metrics), step=agent.steps, commit=True)

    def on_train_end(self, agent: Any, metrics: Mapping[str, float]) -> None:
        self._ended = True

    def close(self) -> None:
        run, self._run = self._run, None
        if run is not None:
            with _explained("finish its run"):
                run.finish(exit_code=0 if self._ended else 1)


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # wandb's share no base: some are pydantic's, some its service's
        raise ConfigError(
            f"WandbLogger cannot {action}: {str(error).strip().rstrip('.')}. Check its options, "
            "and `wandb login` or WANDB_API_KEY. To log without an account, give mode='offline'."
        ) from error
