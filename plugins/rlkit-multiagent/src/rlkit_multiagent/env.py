"""A PettingZoo parallel env as one Gymnasium env."""

import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec
from rlkit.common.errors import ConfigError, RlkitWarning, SpaceError
from rlkit_multiagent.layout import FLAGS, MASK, blank, split_mask, team_space

_SIMULATORS = ("mpe2.", "pettingzoo.")


class TeamEnv(gym.Env):
    """All of `possible_agents` act at once, and the reward is the sum of theirs.

    The observation is described in `layout`. The action is a dict by name, and those of absent
    agents are dropped. An episode ends when no agent is left.
    """

    def __init__(self, env: ParallelEnv) -> None:
        _check(env)
        self.parallel = env
        self._ids = {str(agent): agent for agent in env.possible_agents}
        seen = {name: split_mask(env.observation_space(a)) for name, a in self._ids.items()}
        actions = [(name, env.action_space(agent)) for name, agent in self._ids.items()]
        self._state_space = _state_space(env)
        own = {name: space for name, (space, _) in seen.items()}
        self.observation_space = team_space(own, self._state_space)
        self.action_space = spaces.Dict(actions)
        self._action_codecs = {name: ActionCodec(space) for name, space in actions}
        self._blanks = {name: _blank(space, name) for name, space in own.items()}
        self._has_masks = any(mask is not None for _, mask in seen.values())
        self._present: list[str] = []
        self._agent_returns: dict[str, float] = {}
        known = type(env.unwrapped).__module__.startswith(_SIMULATORS)
        self.metadata = {"replayable": known, **getattr(env, "metadata", {})}
        if hasattr(env, "state_dict") and hasattr(env, "load_state_dict"):
            self.state_dict, self.load_state_dict = self._save_episode, self._load_episode

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        # Seeding each episode from here lets a checkpoint replay it, wherever the env draws from.
        seed = int(self.np_random.integers(2**31)) if seed is None else seed
        obs, infos = self.parallel.reset(seed=seed, options=options)
        if not self.parallel.agents:
            raise SpaceError("reset left env.agents empty. Start with at least one agent.")
        self._present, self._agent_returns = [], dict.fromkeys(self._ids, 0.0)
        return self._gather_team(obs, {}, {}, {}, infos)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        actions = {self._ids[name]: action[name] for name in self._present}
        obs, info = self._gather_team(*self.parallel.step(actions))
        over, cut = not self._present, bool(obs["truncated"].any())
        return obs, float(obs["reward"].sum(dtype=float)), over and not cut, over and cut, info

    @property
    def render_mode(self) -> str | None:
        return getattr(self.parallel.unwrapped, "render_mode", None)

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        self.parallel.unwrapped.render_mode = mode

    def render(self) -> Any:
        return self.parallel.render()

    def close(self) -> None:
        self.parallel.close()

    def _gather_team(
        self, obs: Mapping, rewards: Mapping, ended: Mapping, cut: Mapping, infos: Mapping
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The team's observation and info. It also notes who acts next."""
        live = set(self.parallel.agents)
        if strangers := live.difference(self._ids.values()):
            raise SpaceError(f"{strangers.pop()!r} is in env.agents. Add it to possible_agents.")
        team: dict[str, Any] = {flag: np.zeros(len(self._ids), np.int8) for flag in FLAGS}
        team["reward"] = np.array([rewards.get(a, 0) for a in self._ids.values()], np.float32)
        team["agents"], masks = dict(self._blanks), {}
        for index, (name, agent) in enumerate(self._ids.items()):
            acted, done = name in self._present, ended.get(agent) or cut.get(agent)
            if acted and done:
                team["terminated" if ended.get(agent) else "truncated"][index] = 1
            elif agent in live and not done:
                team["present"][index], team["joined"][index] = 1, not acted
            elif acted:
                raise SpaceError(
                    f"{name} left env.agents, but is neither terminated nor truncated, so its "
                    "return is unknown. Set one of the two."
                )
            if team["present"][index] or team["truncated"][index]:
                if agent not in obs:
                    raise SpaceError(f"{name} is present or truncated, so it needs an observation.")
                team["agents"][name], mask = split_mask(obs[agent])
                mask = (infos.get(agent) or {}).get(MASK) if mask is None else mask
                if mask is not None and team["present"][index]:
                    masks[name] = mask
            self._agent_returns[name] += float(team["reward"][index])
        if self._state_space is not None:
            team["state"] = self.parallel.state()
        self._present = [name for name, on in zip(self._ids, team["present"], strict=True) if on]
        info: dict[str, Any] = {"agent_returns": dict(self._agent_returns)}
        self._has_masks |= bool(masks)
        if self._has_masks:
            info[MASK] = np.concatenate(
                [self._mask_of(name, masks.get(name)) for name in self._ids]
            )
        return team, info

    def _mask_of(self, name: str, given: Any) -> np.ndarray:
        actions = self._action_codecs[name]
        if not actions.mask_width:
            raise SpaceError(
                "With action masks, every agent needs Discrete or MultiDiscrete actions, but "
                f"{name} has {actions}. Remove the masks."
            )
        return np.ones(actions.mask_width, bool) if given is None else actions.mask_row(given)

    def _save_episode(self) -> dict[str, Any]:
        own = {"present": list(self._present), "returns": dict(self._agent_returns)}
        return {"env": self.parallel.state_dict(), **own}

    def _load_episode(self, state: Mapping[str, Any]) -> None:
        self.parallel.load_state_dict(state["env"])
        self._present, self._agent_returns = list(state["present"]), dict(state["returns"])


def _check(env: Any) -> None:
    name = type(getattr(env, "unwrapped", env)).__name__
    if not isinstance(env, ParallelEnv):
        found = "an env in which agents take turns" if isinstance(env, AECEnv) else "something else"
        raise ConfigError(
            f"A PettingZoo ParallelEnv is needed, but {name} is {found}. Use its parallel_env(), "
            "or pettingzoo.utils.aec_to_parallel."
        )
    agents = getattr(env, "possible_agents", [])
    if not agents or len(set(map(str, agents))) < len(agents):
        raise ConfigError(
            f"{name} has possible_agents={agents}. List there every agent that may appear, each "
            "with a name of its own."
        )


def _state_space(env: ParallelEnv) -> spaces.Space | None:
    space = getattr(env, "state_space", None)
    if space is None and type(env.unwrapped).state not in (ParallelEnv.state, AECEnv.state):
        warnings.warn(
            f"{type(env.unwrapped).__name__} has state() but no state_space, so central critics "
            "get the agents' observations in its place. Set state_space in __init__.",
            RlkitWarning,
            stacklevel=3,
        )
    return space


def _blank(space: spaces.Space, name: str) -> Any:
    codec = Codec(space, name)
    return codec.row(blank(codec, 1), 0)
