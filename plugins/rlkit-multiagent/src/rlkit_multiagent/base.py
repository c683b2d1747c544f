"""An agent that plays for a whole team, as users call it."""

from typing import Any

from rlkit.agent import OnPolicyAgent, PPOOptions, RewardScale, Slot
from rlkit.common.codec import Tree
from rlkit.common.errors import ConfigError
from rlkit.common.module import Context, Module
from rlkit.deploy import Trained
from rlkit.xploit.inputs import Inputs
from rlkit_multiagent.calls import Call
from rlkit_multiagent.distribution import TeamDistribution
from rlkit_multiagent.encoder import TeamEncoder
from rlkit_multiagent.export import one_agent
from rlkit_multiagent.layout import is_team
from rlkit_multiagent.policy import TeamPolicy
from rlkit_multiagent.scaling import TeamInputs, TeamRewardScale
from rlkit_multiagent.team import Sharing, Team


class TeamOptions(PPOOptions):
    policies: Sharing = "by_role"  # which agents share their networks
    normalize_reward: bool = True


class TeamAgent(OnPolicyAgent):
    """Takes and gives dicts by agent. A subclass names its policy, and learns."""

    Options = TeamOptions
    options: TeamOptions
    slots = {slot: OnPolicyAgent.slots[slot] for slot in ("storage", "logger")} | {
        "encoder": Slot(TeamEncoder),
        "distribution": Slot(TeamDistribution),
    }

    @property
    def team(self) -> Team:
        return self.policy.team

    @property
    def groups(self) -> list[tuple[str, ...]]:
        """The names of the agents that share each policy."""
        return [group.names for group in self.team.groups]

    def act(
        self, obs: Tree, *, first: Any = False, mask: Any = None, deterministic: bool = True
    ) -> Tree:
        """The actions of the agents in `obs`, as a parallel env's `step` takes them.

        `mask` is a dict by agent too, for masks that are not in the observations. A `TeamEnv`'s
        own observation and mask also work.
        """
        if is_team(obs):
            return super().act(obs, first=first, mask=mask, deterministic=deterministic)
        call = Call(self.team, self.actor.obs_codec, obs, mask)
        joint = super().act(call.obs, first=first, mask=call.mask, deterministic=deterministic)
        return call.actions(joint)

    def value(self, obs: Tree, *, first: Any = True, mask: Any = None, state: Tree = None) -> Any:
        """The value of each agent in `obs`, in reward units. MAPPO needs any `env.state()`."""
        inputs: Any = self.actor.inputs
        reads_state = inputs.state is not None and not is_team(obs)
        if (state is not None) != reads_state:
            raise ConfigError(
                "These critics read the global state. Give state=env.state() too."
                if reads_state
                else "These critics read only what is in obs, so state would be ignored. Remove it."
            )
        if is_team(obs):
            return super().value(obs, first=first, mask=mask)
        call = Call(self.team, self.actor.obs_codec, obs, mask)
        if reads_state:
            call.add_state(inputs.state.codec, state)
        return call.values(super().value(call.obs, first=first))

    def check_options(self) -> None:
        super().check_options()
        if self.pretraining:
            raise ConfigError(
                "pretraining needs a reward module, and a team takes none. Remove it."
            )

    @classmethod
    def adopt(cls, slot: str, module: Module) -> Module:
        holders = {"encoder": TeamEncoder, "distribution": TeamDistribution}
        holder = holders.get(slot)
        return module if holder is None or isinstance(module, holder) else holder(module)

    def make_inputs(self, context: Context) -> Inputs:
        policy: type[Module] = self.slots["policy"].base
        assert issubclass(policy, TeamPolicy)
        return TeamInputs(context, self.options.normalize_obs, policy.sees_state)

    def make_reward_scale(self, context: Context) -> RewardScale:
        return TeamRewardScale(context, self.options.gamma)

    def to_export(self, trained: Trained, options: dict[str, Any]) -> Trained:
        if (name := options.pop("agent", None)) is None:
            first = self.team.names[0]
            raise ConfigError(
                f"A file holds one agent's policy. Say whose, as agent={first!r} or "
                f"--set agent={first}. The agents are {', '.join(self.team.names)}."
            )
        return one_agent(trained, self.team.place(name))
