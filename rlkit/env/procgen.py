"""The 16 Procgen games of Cobbe et al. 2020, as EnvPool builds them."""

from typing import Annotated, Any, Literal

import gymnasium as gym

from rlkit.common.errors import ConfigError, require, suggest
from rlkit.common.options import Natural, Range
from rlkit.env.envpool import pooled
from rlkit.env.layers import EVALUATION_OPTIONS
from rlkit.env.suite import RenderMode, SuiteEnvs, checked, full_id, suite_envs

Mode = Literal["easy", "hard", "extreme", "memory", "exploration"]
Level = Annotated[int, Range(0, 2**30)]


def make_procgen_env(
    env_id: str = "bigfish",
    num_envs: int = 64,
    device: Any = "cpu",
    seed: int = 0,
    gamma: float | None = None,
    num_levels: int = 200,
    start_level: int = 0,
    distribution_mode: str = "easy",
    asynchronous: bool = False,
    **options: Any,
) -> SuiteEnvs:
    """Procgen games, to give to an agent. The arguments from `num_levels` on are `create`'s."""
    if gamma is not None:
        raise ConfigError(
            f"gamma={gamma!r} cannot take effect, because the agent scales rewards, so that "
            "reported returns stay the game's. Give the agent gamma and normalize_reward=True."
        )
    env_id = full_id("procgen", env_id)
    how = {"num_envs": num_envs, "device": device, "asynchronous": asynchronous}
    options.update(num_levels=num_levels, start_level=start_level)
    options.update(distribution_mode=distribution_mode)
    return suite_envs("procgen", env_id, **how, env_id=env_id, seed=seed, **options)


@checked
def create(
    env_id: str = "bigfish",
    *,
    seed: Natural = 0,
    num_levels: Level = 200,
    start_level: Level = 0,
    distribution_mode: Mode = "easy",
    eval_on_all_levels: bool = False,
    render_mode: RenderMode = None,
    **options: Any,
) -> gym.Env:
    """One env. This is what the registered name "procgen" stands for.

    Args:
        num_levels, start_level: The range of levels. With `num_levels=0` it is all of them.
        eval_on_all_levels: Evaluation draws from all levels, to measure generalisation.
        options: Procgen's own, such as `use_backgrounds`.
    """
    game = env_id.removeprefix("procgen/")
    modes = _modes()
    if game not in modes:
        raise ConfigError(f"Procgen has no game {game!r}. {suggest(game, modes)}")
    if distribution_mode not in modes[game]:
        raise ConfigError(
            f"{game} has no distribution_mode {distribution_mode!r}. Choose from: "
            f"{', '.join(modes[game])}."
        )
    if start_level and not num_levels:
        raise ConfigError("start_level cannot take effect with num_levels=0, which is all levels.")
    options.update(num_levels=num_levels, start_level=start_level)
    everywhere = {EVALUATION_OPTIONS: {"num_levels": 0, "start_level": 0}}
    task = f"{game.capitalize()}{distribution_mode.capitalize()}-v0"
    return pooled(task, seed, render_mode, options, everywhere if eval_on_all_levels else {})


def _modes() -> dict[str, list[str]]:
    """Each game's distribution modes."""
    require("envpool", "procgen")
    from envpool.procgen.registration import distribution, procgen_game_config

    return {
        game: [distribution[mode].lower() for mode in modes]
        for game, _, modes in procgen_game_config
    }
