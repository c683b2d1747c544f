"""The side of an agent that an algorithm sees: what it fills in, and what it can use."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from rlkit.agent.core.acting import Acting
from rlkit.agent.core.assembly import Assembly
from rlkit.agent.core.definition import calling_super, read_slots
from rlkit.agent.core.envs import Envs
from rlkit.agent.core.meter import Meter
from rlkit.agent.core.modes import Modes
from rlkit.agent.core.optimizers import GRACE, check_stepping
from rlkit.agent.core.options import AgentOptions
from rlkit.agent.core.slot import InSlot, Slot, Slots
from rlkit.agent.parts.curiosity import Curiosity
from rlkit.agent.parts.prior import Prior
from rlkit.agent.parts.reward_scale import RewardScale
from rlkit.agent.parts.target import Target
from rlkit.common.codec import Leaves, Tree
from rlkit.common.errors import ConfigError
from rlkit.common.module import Clock, Context, Module
from rlkit.common.network import to_tensor
from rlkit.common.schedules import Schedule, value_at
from rlkit.common.seeding import derive_seed
from rlkit.common.transitions import Transitions
from rlkit.deploy import Trained
from rlkit.kernels.adam import Adam
from rlkit.rollout.collector import Explore
from rlkit.run import Logger
from rlkit.run.stats import Stats
from rlkit.xploit.actor import Actor
from rlkit.xploit.encoder import Encoder, default_encoder
from rlkit.xploit.inputs import Inputs
from rlkit.xploit.memory import Memory
from rlkit.xploit.planner import Planner, Plans
from rlkit.xploit.scheduler import Scheduler
from rlkit.xploit.storage import Replay
from rlkit.xplore.augmentation import Augmentation
from rlkit.xplore.distribution.stream import NoiseStream
from rlkit.xplore.reward import IntrinsicReward

if TYPE_CHECKING:
    from rlkit.agent.learners.team import Team


class Algorithm:
    """The modules in their slots, and the hooks of the training loop. `Agent` adds the calls."""

    Options: type[AgentOptions] = AgentOptions
    options: AgentOptions
    #: What each slot takes. In a subclass, a module's name in place of a Slot sets the default.
    slots: ClassVar[Slots] = {
        "encoder": Slot(Encoder, lambda context: default_encoder(context.obs)),
        "planner": Slot(Planner, optional=True),
        "scheduler": Slot(Scheduler, optional=True),
        "augmentation": Slot(Augmentation, optional=True),
        "reward": Slot(IntrinsicReward, optional=True),
        "logger": Slot(Logger, optional=True),
    }
    #: Whether an augmentation changes every observation in an update, or only under `augmented`.
    augments_all: ClassVar[bool] = True
    default_num_envs: ClassVar[int] = 1
    learns: ClassVar[bool] = True  # a benchmark only evaluates one that does not
    kernels: ClassVar[tuple[str, ...]] = ("adam",)  # those that `update` uses, for `describe`
    #: Whether `num_learners` may split an update by rows. Each class that has methods must say so
    #: itself: its losses are means over rows, and any share of the rows takes the same steps.
    shares_updates: ClassVar[bool] = False

    encoder, planner, policy, storage = InSlot(), InSlot(), InSlot(), InSlot()
    scheduler, distribution, augmentation, reward = InSlot(), InSlot(), InSlot(), InSlot()
    backbone, logger = InSlot(), InSlot()
    actor: Actor
    # For asynchronous collection: what keeps the envs stepping while the agent learns, and the
    # most rows that may be collected ahead of it.
    _pump: Callable[[], object] | None = None
    _backlog_limit: int = 1_024
    _rescores: bool  # whether the storage wants to hear of each update
    _traces: bool  # whether a planner or the storage has a use for an update's plans

    clock: Clock
    device: str
    num_envs: int
    seed: int
    pretraining: bool
    rng: np.random.Generator  # for the algorithm's own draws
    target_steps: int  # where the latest `train` call was to end
    _busy: bool  # within `train` or `setup`
    _reward_scale: RewardScale | None
    _curiosity: Curiosity | None = None
    _meter: Meter | None = None  # on a text task
    _team: "Team | None" = None  # while several learners train
    _fine_tuned = False
    _not_inherited: ClassVar[tuple[str, ...]] = ()  # own networks that `finetune` starts anew
    _prior: Prior
    _assembly: Assembly
    _envs: Envs
    _modes: Modes
    _stats: Stats
    _storage: Any
    _scheduler: Scheduler | None
    _torch_state: Tensor

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "slots" in vars(cls):
            inherited = super(cls, cls).slots  # type: ignore[misc]
            cls.slots = read_slots(cls.__name__, cls.slots, inherited)
        if "__init__" in vars(cls) and hasattr(super(cls, cls), "train"):
            cls.__init__ = calling_super(cls.__init__)  # type: ignore[method-assign]

    # What an algorithm fills in.

    def setup(self) -> None:
        """Makes optimisers and targets. It runs again when a network is swapped.

        Each public attribute that is a torch module or parameter, or has a `state_dict`, is saved.
        """
        raise self._lacks("setup(self)", "makes its optimiser: self.adam(self.actor)")

    def check_options(self) -> None:
        """Refuses options that cannot work together."""

    def check_modules(self) -> None:
        """Refuses, as training starts, what the modules that are set cannot give effect to."""
        if self.pretraining and self.reward is None:
            raise ConfigError(
                "pretraining=True learns from a reward module, but none is set. Give one, such as "
                "reward='re3'."
            )

    def explorer(self) -> Explore:
        """The function that chooses actions during one `train` call."""
        raise NotImplementedError

    def absorb(self, transitions: Transitions) -> None:
        """Called once `transitions` are stored and counted, to make any updates that are due."""
        raise NotImplementedError

    @property
    def offline(self) -> bool:
        """Until it turns false, no env is stepped, and each step is one update from the replay."""
        return False

    def update(self, batch: Any) -> Any:
        """Takes one gradient step."""
        raise self._lacks("update(self, batch)", "calls self.optimizer.minimize(loss)")

    def estimate_value(self, obs: Tree, mask: Tensor | None) -> Tensor:
        """The critic's value (B,) of raw observations under the current policy."""
        raise self._lacks("estimate_value(self, obs, mask)", "returns each row's value")

    # For an algorithm whose steps have several parts, such as one for each agent of a team.

    @classmethod
    def adopt(cls, slot: str, module: Module) -> Module:
        """What goes in a slot when `module` is given for it, such as a holder of copies of it."""
        return module

    def make_inputs(self, context: Context) -> Inputs:
        """The actor's first step, which holds the statistics of observations."""
        return Inputs(context.obs, self.options.normalize_obs)

    def make_reward_scale(self, context: Context) -> RewardScale:
        """What finds `reward_spread`, with `normalize_reward`."""
        return RewardScale(context.num_envs, self.options.gamma)

    @property
    def reward_spread(self) -> float:
        """What rewards are divided by when learning."""
        return self._reward_scale.spread if self._reward_scale else 1.0

    def to_export(self, trained: Trained, options: dict[str, Any]) -> Trained:
        """What `export` writes. It may remove options of its own before the exporter gets them."""
        return trained

    # What an algorithm can use.

    def adam(self, *parts: nn.Module | Iterable[nn.Parameter], **options: Any) -> Adam:
        """An optimiser for `parts`, by default with the agent's options.

        The one that trains the planner adds the planner's own loss to each that it minimises.
        """
        options = {"lr": self.options.lr, "max_grad_norm": self.options.max_grad_norm, **options}
        options.setdefault("eps", self.options.adam_eps)
        flat: list[Any] = []
        for part in parts:
            flat += [part] if isinstance(part, nn.Module | Tensor) else part
        if not flat:
            raise ConfigError("adam() was given nothing to train. Write self.adam(self.actor).")
        optimizer = Adam(flat, clock=self.clock, **options)
        if self.actor.planner is not None and optimizer.holds(self.actor.planner):
            optimizer.extra_loss = self.actor.trace.take_loss
        return optimizer

    @contextmanager
    def augmented(self) -> Iterator[None]:
        """Augments what the actor reads. These passes add nothing to a planner's own loss."""
        trace = self.actor.trace
        before = trace.augment, trace.active
        trace.augment, trace.active = self.augmentation, False
        try:
            yield
        finally:
            trace.augment, trace.active = before

    def run_update(self, update: Callable[[Any], Any], batch: Any) -> tuple[Any, Plans | None]:
        """Calls `update(batch)` as one counted update. Returns its result, and its plans."""
        make = self._update_here if self._team is None else self._team.update
        result, plans = make(update, batch)
        self.clock.updates += 1
        if self.clock.updates <= GRACE:
            parts = self._learners().values()
            check_stepping(type(self).__name__, parts, self.clock.updates, result)
        if plans is not None and plans.figures:
            self._stats.add(plans.figures)
        if self._pump:
            self._pump()
        return result, plans

    @property
    def env_recipe(self) -> dict[str, Any] | None:
        """The training env as `EnvSource.from_json` takes it, or None if code made it."""
        return copy.deepcopy(self._envs.to_json()["train"])

    def now(self, value: float | Schedule) -> float:
        """An option's value at this step."""
        return value_at(value, self.clock.steps)

    def record(self, **figures: float | Tensor) -> None:
        """Adds figures to the metrics, which show their means since the last row."""
        numbers: dict[str, Any] = figures
        for name, value in figures.items():
            if type(value) is not float:
                numbers[name] = _as_figure(name, value)
        self._stats.add(numbers)
        if self._meter:
            self._meter.learner_cost += abs(numbers.get("policy_loss", 0.0))
        if self._scheduler and (loss := numbers.get("policy_loss", numbers.get("q_loss"))):
            self._scheduler.record_update(loss)

    # The inside.

    def _lacks(self, method: str, duty: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} needs a method {method} that {duty}.")

    def _update_here(self, update: Callable[[Any], Any], batch: Any) -> tuple[Any, Plans | None]:
        trace = self.actor.trace
        trace.active, trace.augment = self._traces, self._augment
        self._modes.learning(True)
        try:
            result = update(batch)
        finally:
            self._modes.learning(False)
            plans, trace.plans, trace.active, trace.augment = trace.plans, None, False, None
        return result, plans

    def _installed(self, afresh: bool, same_actor: bool) -> None:
        """Makes anew whatever state belonged to the modules that have gone."""
        self._rescores = (
            getattr(type(self._storage), "rescore", Replay.rescore) is not Replay.rescore
        )
        self._traces = self._rescores or self.actor.planner is not None
        self._augment = self.augmentation if self.augments_all else None
        if self.reward is None:
            self._curiosity = None
        elif afresh or self._curiosity is None or self._curiosity.module is not self.reward:
            self._curiosity = Curiosity(self.reward, alone=self.pretraining)
        if self.backbone is not None:
            self.backbone.follow(self.scheduler)
        if afresh:
            self._prior = Prior()
            self._meter = None if self.backbone is None else Meter()
            self.rng = np.random.default_rng(derive_seed(self.seed, "algorithm"))
        if not same_actor:
            self._noise = NoiseStream(self.actor.distribution, self.num_envs)
            rng = np.random.default_rng(derive_seed(self.seed, "act"))
            self._acting: Acting = Acting(self.actor, rng if afresh else self._acting.rng)
            self._memory = Memory(self.actor, self.num_envs) if self.actor.planner else None

    def _get_ready(self) -> None:
        """Runs as `train` starts, before anything is evaluated or written."""

    def _learn_offline(self) -> None:
        """Makes the updates of the last `num_envs` steps."""
        raise ConfigError(
            f"{type(self).__name__} is offline, but cannot learn without an env. Derive it from "
            "OffPolicyAgent."
        )

    def _figures(self) -> dict[str, float]:
        """The agent's own totals, for each row of metrics."""
        return self._meter.figures() if self._meter else {}

    def _replay_needs(self) -> dict[str, Any]:
        """The fields of `Context` that tell a replay what this algorithm needs of it."""
        return {}

    def _own_state(self) -> dict[str, Any]:
        return {
            "memory": self._memory.state_dict() if self._memory else None,
            "noise": self._noise.state_dict(),
            "generator": self.rng.bit_generator.state,
            **({"meter": self._meter.state_dict()} if self._meter else {}),
        }

    def _load_own_state(self, state: Mapping[str, Any]) -> None:
        self._noise.load_state_dict(state["noise"])
        self.rng.bit_generator.state = state["generator"]
        if self._meter:
            self._meter.load_state_dict(state["meter"])
        if self._memory:
            self._memory.load_state_dict(state["memory"])

    def _worth(self, obs: Leaves, mask: Any, first: np.ndarray, env: np.ndarray) -> np.ndarray:
        """For a scheduler: the value of training envs that wait for an action."""
        memory = self._memory
        return self._estimate(
            memory.history(obs, env, first) if memory else self.actor.tensors(obs), mask
        )

    def _estimate(self, obs: Any, mask: np.ndarray | None) -> np.ndarray:
        with torch.no_grad():
            allowed = None if mask is None else to_tensor(mask, self.device)
            return self.estimate_value(obs, allowed).cpu().numpy()

    def _learners(self) -> dict[str, Any]:
        """What `setup` made that has state: optimisers, targets and extra parameters."""
        return {
            name: part
            for name, part in vars(self).items()
            if not name.startswith("_")
            and name != "actor"
            and (isinstance(part, nn.Parameter) or hasattr(part, "load_state_dict"))
        }

    @contextmanager
    def _training(self, target: int) -> Iterator[None]:
        """Gives dropout and the like the agent's own stream of torch's global generator."""
        for part in self._learners().values():
            if isinstance(part, Adam | Target):
                part.refresh()
        self.target_steps = target
        with torch.random.fork_rng(devices=[]), torch.enable_grad(), self._modes.inference():
            torch.set_rng_state(self._torch_state)
            self._busy = True
            try:
                yield
            finally:
                self._busy, self._torch_state = False, torch.get_rng_state()


def _as_figure(name: str, value: Any) -> float:
    """A tensor would keep its whole graph alive until the next row of metrics."""
    try:
        return float(value.item() if isinstance(value, Tensor | np.ndarray) else value)
    except (RuntimeError, TypeError, ValueError):
        found = (
            f"has shape {tuple(value.shape)}" if hasattr(value, "shape") else f"is {value!r:.80}"
        )
        raise ConfigError(f"record() takes one number for each name, but {name} {found}.") from None
