"""What an exporter gets of an agent."""

from typing import TYPE_CHECKING

from rlkit.common.errors import ConfigError, ExportError
from rlkit.deploy import Contestant, Trained

if TYPE_CHECKING:
    from rlkit.agent.core.base import Agent


def trained(agent: "Agent") -> Trained:
    envs, seed = agent._envs, agent.seed
    if agent.backbone is not None:
        raise ExportError(
            "A language agent needs its backbone and tokenizer, which an exported file cannot "
            "hold. Use save(path)."
        )

    def compare(policy: Contestant, episodes: int) -> tuple[float, float]:
        try:
            ours = agent.eval(episodes, deterministic=policy.deterministic)
            with agent._modes.inference():  # the agent may play beside a file of one part
                theirs = envs.evaluate(policy.player(seed), episodes=episodes, seed=seed)
        except ConfigError as error:
            error.add_note("To export without comparing returns, give episodes=0.")
            raise
        return ours.mean_return, theirs.mean_return

    env = {"name": envs.name, "recipe": envs.evaluation_recipe, "seed": seed}
    return Trained(agent.actor, agent._recording.observations(), env, compare)
