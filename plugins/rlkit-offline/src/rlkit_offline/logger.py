"""Records an agent's training as a Minari data set."""

import hashlib
import os
import secrets
from collections.abc import Mapping
from typing import Any

from rlkit.common.errors import DataError
from rlkit.common.module import Context
from rlkit.common.transitions import Transitions
from rlkit.run import Logger
from rlkit_offline.catalog import check_id
from rlkit_offline.episodes import Episodes
from rlkit_offline.specs import spec_of
from rlkit_offline.writing import Writer, check_recordable

_WAY_OUT = "Give the logger another dataset, or load the agent with logger=None."


class MinariLogger(Logger):
    """Adds each training episode, once it has ended, to a new data set.

    The data set is brought up to date with each checkpoint, and when `train` ends.

    Args:
        dataset: Its Minari id, such as "pendulum/sac-v0".
    """

    def __init__(self, dataset: str) -> None:
        self.dataset = check_id(dataset)

    def setup(self, context: Context) -> None:
        check_recordable(context.obs, context.action)
        self.token: str | None = None  # in the data set too, to show that it is this logger's
        self.episodes = self.steps = 0
        self.unfinished = Episodes()
        self.writer: Writer | None = None

    def on_train_start(self, agent: Any) -> None:
        writer = self.writer = Writer(self.dataset, self.context.obs, self.context.action)
        found, home = writer.existing(), _home_of(agent)
        owner = (found or {}).get("rlkit_recording", {})
        if found is not None and not (self.token and owner.get("token") == self.token):
            raise writer.taken()
        held = found["total_episodes"] if found else 0
        # Only a run folder's checkpoint is known to be the latest, and not an earlier copy.
        is_latest = home is not None and owner.get("home") == home
        if held < self.episodes or (held > self.episodes and not is_latest):
            raise DataError(
                f"This agent has recorded {self.episodes:,} episodes, but the data set "
                f"{self.dataset} has {held:,}, so it cannot go on there. {_WAY_OUT}"
            )
        self.token = self.token or secrets.token_hex(8)
        writer.notes = {"rlkit_recording": {"token": self.token, "home": home}}
        if found is None:
            writer.notes["algorithm_name"] = f"{type(agent).__name__}, while training"
            writer.notes["env_spec"] = spec_of(agent.env_recipe)
        if held > self.episodes:  # a kill came between publishing and saving
            writer.keep_first(self.episodes, self.steps)

    def on_transitions(self, agent: Any, transitions: Transitions) -> None:
        assert self.writer is not None
        for episode in self.unfinished.add(transitions):
            self.episodes, self.steps = self.episodes + 1, self.steps + len(episode)
            self.writer.add(episode)

    def close(self) -> None:
        writer, self.writer = self.writer, None
        if writer is not None:
            try:
                if not writer.failed:
                    writer.publish()
            finally:
                writer.close()

    def metrics(self) -> dict[str, float]:
        return {"recorded_episodes": self.episodes}

    def state_dict(self) -> dict[str, Any]:
        """Publishes first, so that a checkpoint never counts episodes that the data set lacks."""
        if self.writer is not None:
            self.writer.publish()
        own = {"token": self.token, "episodes": self.episodes, "steps": self.steps}
        return {**super().state_dict(), **own, "unfinished": self.unfinished.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.token = state["token"]
        self.episodes, self.steps = int(state["episodes"]), int(state["steps"])
        self.unfinished.load_state_dict(state["unfinished"])


def _home_of(agent: Any) -> str | None:
    """Stands for the run folder, without putting its path in a data set that may be shared."""
    if agent.run_dir is None:
        return None
    return hashlib.sha256(os.fsencode(agent.run_dir.resolve())).hexdigest()[:16]
