"""Steps single environments one after another, in this process."""

from typing import Any

import gymnasium as gym
import numpy as np

from rlkit.common.codec import Leaves
from rlkit.common.transitions import Transitions
from rlkit.env.layers import LIFE_LOST
from rlkit.env.source import close_all
from rlkit.rollout import env_state
from rlkit.rollout.player import NotResumedError, Player, Sight
from rlkit.rollout.reader import LARGEST, MASK, Reader, bad_step, read_reward, read_success
from rlkit.rollout.shaping import Shaping
from rlkit.rollout.shortcut import skip_spent_checks
from rlkit.rollout.stepper import Episode, Resumed, Stepper, failure

_FLOAT32 = np.dtype(np.float32)
_Ending = tuple[int, bool, bool, bool | None]  # row, terminated, truncated, success


class SerialStepper(Stepper):
    """Resets each env as its episode ends, so every step is real. Envs count from `offset`."""

    def __init__(
        self, envs: list[gym.Env], reader: Reader, *, owned: bool, offset: int = 0
    ) -> None:
        self._players = [Player(env, offset + row, reader) for row, env in enumerate(envs)]
        self._rows = list(enumerate(self._players))
        self._reader, self._shaping = reader, Shaping.of(envs[0].metadata)
        self._owned = list(envs) if owned else []
        self._checked = set(range(len(self._owned)))  # rows whose steps may still be checked
        self._index = np.arange(offset, offset + len(envs), dtype=np.int64)
        self._none = np.zeros(len(envs), bool)  # shared by every step on which no episode ends
        self._scalar_actions = not reader.actions.nested and reader.actions.leaves[0].shape == ()

    def start(self, seed: int, saved: list[Any] | None) -> Resumed:
        resumed, sights = Resumed(), []
        for row, player in self._rows:
            if saved is not None:
                try:
                    sights.append(player.resume(saved[row], seed + player.index))
                    resumed.doubts |= player.doubts(saved[row])
                    continue
                except NotResumedError as reason:
                    resumed.restarted[player.index] = str(reason)
            sights.append(self._reset(player, seed + player.index))
        self.obs = self._thaw([obs for obs, _ in sights])
        self.mask = self._reader.thaw_masks([mask for _, mask in sights])
        self.first = np.array([player.length == 0 for player in self._players])
        if saved is not None:  # a new life begins in the middle of an episode
            self.first |= [bool(env.get("first")) for env in saved]
        return resumed

    def step(
        self, action: Leaves, extras: dict[str, np.ndarray], episodes: list[Episode]
    ) -> Transitions:
        # The innermost loop of training: a call to NumPy costs a tenth of a CartPole step.
        reader = self._reader
        freeze, masked, shaping = reader.freeze, reader.masked, self._shaping
        if self._scalar_actions:
            kept = given = list(action[0].flat)
        else:
            kept, given = self._split(action), self._split(action)
        frozen, rewards, masks, life_lost = [], [], [], []
        endings: list[_Ending] = []
        try:
            for row, player in self._rows:
                player.length += 1
                player.actions.append(kept[row])
                result = player.env.step(given[row])
                try:
                    obs, reward, terminated, truncated, info = result
                except (TypeError, ValueError):
                    raise bad_step(result) from None
                frozen.append(freeze(obs))
                if type(reward) is not float or not -LARGEST <= reward <= LARGEST:
                    reward = read_reward(reward)
                rewards.append(reward)
                player.total += reward
                if masked or MASK in info:
                    masks.append(reader.freeze_mask(info, terminated or truncated))
                if shaping:
                    life_lost.append(bool(info.get(LIFE_LOST)))
                if terminated or truncated:
                    endings.append((row, terminated, truncated, read_success(info)))
        except Exception as error:
            raise failure(player.index, player.length, error) from error

        none = self._none
        rows = Transitions(
            self.obs,
            action,
            np.array(rewards, _FLOAT32),
            self._thaw(frozen),
            none,
            none,
            self._index,
            self.first,
            self.mask,
            reader.thaw_masks(masks) if masked else None,
            extras,
        )
        if endings:
            self._end(endings, rows, frozen, masks, episodes)
        else:
            self.obs, self.mask, self.first = rows.next_obs, rows.next_mask, none
        if shaping:
            self.first = shaping.apply(rows, np.array(life_lost), self.first)
        return rows

    def length(self, row: int) -> int:
        """The steps so far in an env's episode."""
        return self._players[row].length

    def progress(self) -> list[int]:
        return [env_state.progress(player.env) for player in self._players]

    def saves_live_state(self) -> bool:
        return any(player.saves_itself for player in self._players)

    def save(self) -> list[Any]:
        return [
            {**player.save(self._sight(row)), "first": bool(self.first[row])}
            for row, player in self._rows
        ]

    def close(self) -> None:
        close_all(self._owned)

    def _split(self, action: Leaves) -> Any:
        """Each env's action, in new memory: an env may write to what it is given."""
        codec = self._reader.actions
        if not codec.nested:
            return codec.rows([action[0].copy()])
        copies = [leaf.copy() for leaf in action]
        return [codec.row(copies, row) for row, _ in self._rows]

    def _end(
        self,
        endings: list[_Ending],
        rows: Transitions,
        frozen: list[bytes],
        masks: list[bytes],
        episodes: list[Episode],
    ) -> None:
        """Flags the episodes that ended in `rows`, and starts the next ones."""
        none, ended = self._none, []
        rows.terminated, rows.truncated, self.first = none.copy(), none.copy(), none.copy()
        for row, terminated, truncated, success in endings:
            player = self._players[row]
            rows.terminated[row], rows.truncated[row] = bool(terminated), bool(truncated)
            self.first[row] = True
            ended.append(Episode(player.index, player.total, player.length, success))
            frozen[row], mask = self._reset(player, None)
            if mask:
                masks[row] = mask
            if row in self._checked and skip_spent_checks(player.env):
                self._checked.remove(row)
        self.obs, self.mask = self._thaw(frozen), self._reader.thaw_masks(masks)
        episodes += ended

    def _reset(self, player: Player, seed: int | None) -> Sight:
        try:
            return player.reset(seed)
        except Exception as error:
            raise failure(player.index, 0, error) from error

    def _thaw(self, frozen: list[bytes]) -> Leaves:
        obs = self._reader.thaw(frozen)
        if fault := self._reader.find_fault(obs):
            player = self._players[fault[0]]
            raise failure(player.index, player.length, fault[1])
        return obs

    def _sight(self, row: int) -> Sight:
        mask = b"" if self.mask is None else self.mask[row].tobytes()
        return b"".join(leaf[row].tobytes() for leaf in self.obs), mask
