"""Episodes played from an exported file."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from rlkit.common.errors import ConfigError
from rlkit.deploy.description import Description
from rlkit.env import EnvSource
from rlkit.env.recipe import names_recipe
from rlkit.rollout.evaluation import Act, Evaluation, evaluate


def evaluate_on(
    description: Description, act: Act, env: Any, how: Mapping[str, Any], **options: Any
) -> Evaluation:
    """Plays on `env`, made with the `env_kwargs` and `wrappers` in `how`, or on the file's own."""
    saved: Any = description.env["recipe"] if description.env else None
    if env is None and description.env and "part" in description.env:
        raise ConfigError(
            f"This file acts only for {description.env['part']}, so it cannot play "
            f"{description.env['name']} alone. Evaluate the run that it was exported from."
        )
    if env is None and any(how.values()):
        raise ConfigError("env_kwargs and wrappers apply to an env given here. Pass the env too.")
    if env is None and saved is None:
        raise ConfigError(
            "This policy's env was made by code, which a file does not hold. "
            "Pass the env: policy.eval(env=...)."
        )
    if env is None or (not any(how.values()) and names_recipe(env, saved)):
        source = EnvSource.from_json(saved, num_envs=None)
    else:
        source = EnvSource(env, **how)
    with closing(source):
        source.check_fit(description.signature.obs, description.signature.action)
        return evaluate(act, source, own=source.maker is None, **options)
