"""The running figures behind a run's metrics."""

from collections import deque
from collections.abc import Mapping
from statistics import fmean
from typing import Any

WINDOW = 100  # episodes


class Stats:
    """Means over the latest episodes, and over the updates since the last row of metrics."""

    def __init__(self) -> None:
        self.episodes = 0
        self.seconds = 0.0
        self._recent: deque[tuple[float, int, bool | None]] = deque(maxlen=WINDOW)
        self._sums: dict[str, list[float]] = {}
        self._means: dict[str, float] = {}
        self.kls: list[float] | None = None  # while it is a list, each approx_kl goes there too

    def add_episode(self, total_reward: float, length: int, success: bool | None) -> None:
        self.episodes += 1
        self._recent.append((total_reward, length, success))

    def add(self, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            entry = self._sums.get(name) or self._sums.setdefault(name, [0.0, 0])
            entry[0] += value
            entry[1] += 1
        if self.kls is not None and "approx_kl" in figures:
            self.kls.append(figures["approx_kl"])

    def recent_return(self) -> float | None:
        recent = list(self._recent)  # the progress bar asks from another thread
        return fmean(episode[0] for episode in recent) if recent else None

    def of_updates(self) -> dict[str, float]:
        """The means for a new row. A figure that has had no update since keeps its value."""
        self._means.update({name: total / n for name, (total, n) in self._sums.items()})
        self._sums = {}
        return self._means

    def of_episodes(self) -> dict[str, float]:
        row: dict[str, float] = {"episodes": self.episodes}
        if self._recent:
            returns, lengths, successes = zip(*self._recent, strict=True)
            row.update(episode_return=fmean(returns), episode_length=fmean(lengths))
            if any(success is not None for success in successes):
                row["success_rate"] = fmean(map(bool, successes))
        return row

    def state_dict(self) -> dict[str, Any]:
        return {
            "episodes": self.episodes,
            "seconds": self.seconds,
            "recent": list(self._recent),
            "sums": self._sums,
            "means": self._means,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.episodes, self.seconds = int(state["episodes"]), float(state["seconds"])
        recent = state["recent"]
        self._recent = deque(((float(r), int(float(n)), won) for r, n, won in recent), WINDOW)
        self._sums = {name: [float(s), max(int(n), 1)] for name, (s, n) in state["sums"].items()}
        self._means = {name: float(mean) for name, mean in state["means"].items()}
