"""The best checkpoint, kept beside the latest."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from rlkit.common.errors import CheckpointError
from rlkit.run.checkpoint import read_header, tidy_checkpoint
from rlkit.run.folder import BEST
from rlkit.run.loggers.judging import Judge, Mode
from rlkit.run.manifest import MANIFEST


class Best(NamedTuple):
    """Why a checkpoint was kept."""

    metric: str
    mode: str
    value: float
    steps: int


class BestCheckpoint(Judge):
    """Saves the agent to `best` in the run folder whenever an evaluation beats all before it.

    The score to beat is in that checkpoint's manifest, and so is right after a kill at any moment.
    """

    once = True

    def __init__(
        self, metric: str = "eval_return", mode: Mode = "max", replay: bool = False
    ) -> None:
        self.metric, self.mode, self.replay = metric, mode, replay

    def on_train_start(self, agent: Any) -> None:
        self._path = self.run_dir(agent) / BEST
        kept = read_best(self._path)
        if (self._path / MANIFEST).exists() and (kept or ())[:2] != (self.metric, self.mode):
            why = f"the {kept.mode} of {kept.metric}" if kept else "no metric"
            raise CheckpointError(
                f"{self._path} was chosen by {why}, and choosing by the {self.mode} of "
                f"{self.metric} would overwrite it. Move it elsewhere first."
            )
        self._best = kept.value if kept else None
        tidy_checkpoint(self._path)

    def on_log(self, agent: Any, metrics: Mapping[str, float]) -> None:
        value = self.score(agent, metrics)
        if value is not None and self.beats(value, self._best):
            best = Best(self.metric, self.mode, value, agent.steps)
            agent.save(self._path, replay=self.replay, info={"best": best._asdict()})
            self._best = value


def read_best(checkpoint: Path) -> Best | None:
    """None if there is no checkpoint there, or one that was not kept as the best."""
    if not (checkpoint / MANIFEST).exists():
        return None
    try:
        return Best(**read_header(checkpoint)["info"]["best"])
    except (KeyError, TypeError):
        return None
