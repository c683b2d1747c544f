"""The agent: what users call, and what an algorithm fills in."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from rlkit import deploy
from rlkit.agent import saving
from rlkit.agent.acting import Acting
from rlkit.agent.assembly import Assembly, Slot
from rlkit.agent.description import Description
from rlkit.agent.devices import choose_device
from rlkit.agent.envs import Envs
from rlkit.agent.loop import Loop
from rlkit.agent.modes import Modes
from rlkit.agent.optimizer import Adam
from rlkit.agent.options import AgentOptions, parse_options
from rlkit.agent.reward_scale import RewardScale
from rlkit.agent.target import Target
from rlkit.common.codec import Leaves, Tree
from rlkit.common.errors import ConfigError
from rlkit.common.module import Clock, Context
from rlkit.common.network import seeded, to_tensor
from rlkit.common.options import Natural, check_value
from rlkit.common.schedules import Schedule, value_at
from rlkit.common.seeding import derive_seed
from rlkit.common.slots import SLOTS
from rlkit.common.transitions import Transitions
from rlkit.rollout import Evaluation
from rlkit.rollout.collector import Explore
from rlkit.run.callbacks import Callback, Callbacks
from rlkit.run.checkpoint import write_checkpoint
from rlkit.run.disk import PathLike, as_path
from rlkit.run.folder import RunFolder
from rlkit.run.stats import Stats
from rlkit.xploit.actor import Actor
from rlkit.xploit.encoder import Encoder, TorchEncoder, default_encoder
from rlkit.xploit.inputs import Inputs
from rlkit.xploit.memory import Memory
from rlkit.xploit.planner import Planner, Plans
from rlkit.xploit.scheduler import Scheduler


class _InSlot:
    """Reads the module in a slot. Assigning is refused, as it would skip `set`'s checks."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.slot = name

    def __get__(self, agent: "Agent | None", owner: type) -> Any:
        if agent is None:
            return self
        module = agent._assembly.modules.get(self.slot)
        return module.module if type(module) is TorchEncoder else module

    def __set__(self, agent: "Agent", value: Any) -> None:
        raise ConfigError(f"agent.{self.slot} cannot be assigned. Use agent.set({self.slot}=...).")


class Agent:
    """An algorithm and its modules, on an environment.

    `env` is a Gymnasium id, an Env, a VectorEnv or a function that returns an Env. `options` are
    the fields of the class's `Options`, and any slot that `set` takes.
    """

    Options: type[AgentOptions] = AgentOptions
    options: AgentOptions
    slots: ClassVar[dict[str, Slot]] = {
        "encoder": Slot(Encoder, lambda context: default_encoder(context.obs)),
        "planner": Slot(Planner, optional=True),
        "scheduler": Slot(Scheduler, optional=True),
    }
    default_num_envs: ClassVar[int] = 1
    kernels: ClassVar[tuple[str, ...]] = ("adam",)  # those that `update` uses, for `describe`

    encoder, planner, policy, storage = _InSlot(), _InSlot(), _InSlot(), _InSlot()
    scheduler, distribution, augmentation, reward = _InSlot(), _InSlot(), _InSlot(), _InSlot()
    actor: Actor
    # For asynchronous collection: what keeps the envs stepping while the agent learns, and the
    # most rows that may be collected ahead of it.
    _pump: Callable[[], object] | None = None
    _backlog_limit: int = 1_024

    def __init__(
        self,
        env: Any,
        eval_env: Any = None,
        *,
        num_envs: int | None = None,
        seed: int = 1,
        device: str | torch.device = "auto",
        tag: str | None = None,
        run_dir: PathLike | None = None,
        pretraining: bool = False,
        env_kwargs: Mapping[str, Any] | None = None,
        wrappers: Any = (),
        **options: Any,
    ) -> None:
        modules = {slot: options.pop(slot) for slot in SLOTS if slot in options}
        self.options = parse_options(type(self).__name__, self.Options, options)
        self.seed: int = check_value("seed", seed, Natural)
        self.tag: str | None = check_value("tag", tag, str | None)
        self.pretraining: bool = check_value("pretraining", pretraining, bool)
        self._explicit, self._busy = frozenset(options), False
        self._folder = RunFolder.create(run_dir) if run_dir is not None else None
        if tag is not None and run_dir is None:
            self._folder = RunFolder.tagged(tag)
        if not isinstance(env, Envs):  # `load` has made its own, and adds the folder later
            if self._folder is None and "save_every" in options and self.options.save_every:
                raise ConfigError("save_every needs somewhere to save. Give run_dir or tag.")
            how = {"env_kwargs": env_kwargs, "wrappers": wrappers}
            env = Envs.make(env, eval_env, self.default_num_envs, num_envs, **how)
        self._envs: Envs = env
        env.configure(self.seed, self.options.num_workers, self.options.env_timeout)
        self.num_envs: int = env.num_envs
        self.observation_space, self.action_space = env.obs.space, env.action.space
        self.device = choose_device(device, env.obs)
        self.clock = Clock()
        self.check_options()
        context = Context(
            env.obs,
            env.action,
            self.num_envs,
            self.seed,
            self.device,
            self.clock,
            frame_stack=env.frame_stack,
            options=vars(self.options),
            explicit=self._explicit,
            **self._replay_needs(),
        )
        self._assembly = Assembly(type(self).__name__, self.slots, context)
        self._begin(self._assembly.swap(modules))

    # What an algorithm fills in.

    def setup(self) -> None:
        """Makes optimisers and targets. It runs again when a network is swapped.

        Each public attribute that is a torch module or parameter, or has a `state_dict`, is saved.
        """
        raise NotImplementedError

    def check_options(self) -> None:
        """Refuses options that cannot work together."""

    def check_modules(self) -> None:
        """Refuses, as training starts, what the modules that are set cannot give effect to."""
        if self.pretraining and self.reward is None:
            raise ConfigError("pretraining=True learns from a reward module, but none is set.")

    def explorer(self) -> Explore:
        """The function that chooses actions during one `train` call."""
        raise NotImplementedError

    def learn(self, transitions: Transitions) -> None:
        """Called once `transitions` are stored and counted, to make any updates that are due."""
        raise NotImplementedError

    def update(self, batch: Any) -> Any:
        """Takes one gradient step."""
        raise NotImplementedError

    def estimate_value(self, obs: Tree, mask: Tensor | None) -> Tensor:
        """The critic's value (B,) of raw observations under the current policy."""
        raise NotImplementedError

    # What an algorithm can use.

    def adam(self, *parts: nn.Module | nn.Parameter, **options: Any) -> Adam:
        """An optimiser for `parts`, by default with the agent's `lr` and `max_grad_norm`.

        The one that trains the planner adds the planner's own loss to each that it minimises.
        """
        options = {"lr": self.options.lr, "max_grad_norm": self.options.max_grad_norm, **options}
        optimizer = Adam(parts, clock=self.clock, **options)
        if self.actor.planner is not None and optimizer.holds(self.actor.planner):
            optimizer.extra_loss = self.actor.trace.take_loss
        return optimizer

    def now(self, value: float | Schedule) -> float:
        """An option's value at this step."""
        return value_at(value, self.clock.steps)

    def record(self, **figures: float) -> None:
        """Adds figures to the metrics, which show their means since the last row."""
        self._stats.add(figures)
        if self._scheduler and (loss := figures.get("policy_loss", figures.get("q_loss"))):
            self._scheduler.record_update(loss)

    # What users call.

    @property
    def steps(self) -> int:
        return self.clock.steps

    @property
    def updates(self) -> int:
        return self.clock.updates

    @property
    def run_dir(self) -> Path | None:
        return self._folder.path if self._folder else None

    def set(self, **modules: Any) -> Self:
        """Swaps modules: `encoder=`, `policy=`, `storage=`, `distribution=` and so on.

        Each is a module, its registered name, or a dict of a name and options; an encoder may be
        any torch module. A refusal changes nothing. The step count and stored experience stay, as
        do all networks that do not depend on the swap.
        """
        self._check_idle("set")
        self._install(self._assembly.swap(modules), afresh=False)
        return self

    def reset(self) -> Self:
        """Starts afresh with the current modules, as a new agent with the same seed would."""
        self._check_idle("reset")
        if self._folder:
            self._folder.archive()
        self._envs.load_state_dict(None)
        self._assembly.restart()
        self._begin(self._assembly)
        return self

    def train(
        self,
        num_train_steps: int,
        *,
        progress: bool | None = None,
        callbacks: Iterable[Callback | Callable[[Any], Any]] = (),
    ) -> dict[str, float]:
        """Trains for that many more steps, rounded up to a multiple of `num_envs`.

        Returns the metrics. Splitting a run over several calls changes nothing.
        """
        self._check_idle("train")
        steps = check_value("num_train_steps", num_train_steps, Natural)
        progress = check_value("progress", progress, bool | None)
        self.check_modules()
        loop = Loop(self, Callbacks(callbacks))
        self._envs.collector()
        return loop.run(self.steps + -(-steps // self.num_envs) * self.num_envs, progress)

    def eval(
        self,
        num_eval_episodes: int = 10,
        *,
        deterministic: bool = True,
        seed: int | None = None,
        on_frame: Callable[[np.ndarray], object] | None = None,
    ) -> Evaluation:
        """Plays episodes on separate envs, the same ones each time unless `seed` changes."""
        seed = self.seed if seed is None else check_value("seed", seed, Natural)
        rng = np.random.default_rng(derive_seed(seed, "evaluation noise"))
        with self._modes.inference(), seeded(seed):
            act = Acting(self.actor, rng).policy(deterministic)
            return self._envs.evaluate(
                act, episodes=num_eval_episodes, seed=seed, on_frame=on_frame
            )

    def act(
        self, obs: Tree, *, first: Any = False, mask: Any = None, deterministic: bool = True
    ) -> Tree:
        """The action for one raw observation, or the actions for a batch, as `env.step` takes.

        `first` marks an episode's first observation, and clears a planner's memory of that row.
        """
        leaves, flags, first, batched = self._acting.accept(obs, mask, first)
        with self._modes.inference():
            action = self._acting.policy(deterministic)(leaves, flags, first)
        codec = self.actor.action_codec
        return codec.unflatten(action) if batched else codec.row(action, 0)

    def value(self, obs: Tree, *, first: Any = True, mask: Any = None) -> Any:
        """The critic's estimate in the env's reward units: a scalar, or an array for a batch.

        With `first=False`, a planner reads `obs` as the next after those that `act` was given.
        """
        leaves, flags, first, batched = self._acting.accept(obs, mask, first)
        with self._modes.inference():
            value = self._estimate(self._acting.preview(leaves, first), flags)
        if self._reward_scale:
            value = value * np.float32(self._reward_scale.spread)
        return value if batched else value[0]

    def describe(self) -> Description:
        """The modules, their sizes, and which pieces run natively or why not."""
        return Description.of(self)

    def state_dict(self) -> dict[str, Tensor]:
        """A copy of every network's tensors, by flat name."""
        tensors = dict(self.actor.state_dict())
        for name, part in self._learners().items():
            if isinstance(part, nn.Module):
                tensors.update(part.state_dict(prefix=f"{name}."))
            elif isinstance(part, nn.Parameter):
                tensors[name] = part
        return {name: t.detach().clone() for name, t in tensors.items() if isinstance(t, Tensor)}

    def save(self, path: PathLike, *, replay: bool = True) -> Path:
        """Writes a checkpoint folder for `rlkit.load`. Without `replay`, it is far smaller."""
        header, state = saving.header(self), saving.state(self, check_value("replay", replay, bool))
        folder, target = self._folder, as_path(path)
        if folder and target.resolve() in (
            folder.path.resolve(),
            folder.path.resolve() / "checkpoint",
        ):
            folder.save(header, state)
        else:
            write_checkpoint(target, header, state)
        return target

    def export(self, path: PathLike, **options: Any) -> Path:
        """Writes the whole policy as `.onnx`, or as a TensorRT `.engine`."""
        return deploy.export(self.actor, path, **options)

    def close(self) -> None:
        """Stops worker processes and closes the envs that rlkit made. The agent stays usable."""
        self._check_idle("close")
        self._envs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self._envs.name}, {self.steps:,} steps>"

    # The inside.

    def _begin(self, assembly: Assembly) -> None:
        """Sets everything to step 0."""
        options = self.options
        self.clock.steps = self.clock.updates = 0
        self.target_steps = 0  # where the latest `train` call was to end
        self._stored_since = 0  # the step from which the storage has been filling
        self._logged_at: int | None = None
        self._last_evaluation: dict[str, float] = {}
        self._stats = Stats()
        self._reward_scale = (
            RewardScale(self.num_envs, options.gamma) if options.normalize_reward else None
        )
        self._torch_state = (
            torch.Generator().manual_seed(derive_seed(self.seed, "torch")).get_state()
        )
        self._install(assembly, afresh=True)

    def _install(self, assembly: Assembly, afresh: bool) -> None:
        """Switches to `assembly`, with new optimisers and targets if any weights are new."""
        before, previous, modules = dict(vars(self)), self._assembly, assembly.modules
        if afresh:
            inputs = Inputs(assembly.context.obs, self.options.normalize_obs).to(self.device)
        else:
            inputs = self.actor.inputs
        networks = [modules.get(slot) for slot in ("encoder", "policy", "distribution", "planner")]
        same_actor = not afresh and all(
            module is previous.modules.get(slot)
            for slot, module in modules.items()
            if isinstance(module, nn.Module)
        )
        actor = self.actor if same_actor else Actor(inputs, *networks)
        actor.masked = not afresh and self.actor.masked
        same_weights = (
            not afresh
            and actor.policy is self.actor.policy
            and ({*actor.parameters()} == {*self.actor.parameters()})
        )
        self._assembly, self.actor, self._modes = assembly, actor, Modes(actor)
        self._storage, self._scheduler = modules["storage"], modules.get("scheduler")
        self._saved_at: int | None = None
        try:
            if same_weights:
                actor.trace = before["actor"].trace  # the optimisers read it
            else:
                with seeded(derive_seed(self.seed, "setup")):
                    self.setup()
            if self._scheduler or "scheduler" in previous.modules:
                self._envs.schedule(self._scheduler)
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise
        assembly.take_over_from(previous)
        self._installed(afresh, same_actor)

    def _installed(self, afresh: bool, same_actor: bool) -> None:
        """Makes anew whatever state belonged to the modules that have gone."""
        if not same_actor:
            rng = np.random.default_rng(derive_seed(self.seed, "act"))
            self._acting: Acting = Acting(self.actor, rng if afresh else self._acting.rng)
            self._memory = Memory(self.actor, self.num_envs) if self.actor.planner else None

    def _replay_needs(self) -> dict[str, Any]:
        """The fields of `Context` that tell a replay what this algorithm needs of it."""
        return {}

    def _own_state(self) -> dict[str, Any]:
        return {"memory": self._memory.state_dict() if self._memory else None}

    def _load_own_state(self, state: Mapping[str, Any]) -> None:
        if self._memory:
            self._memory.load_state_dict(state["memory"])

    def _update(self, batch: Any) -> tuple[Any, Plans | None]:
        """Runs `update`. Returns its result, and the plans that it computed."""
        trace = self.actor.trace
        trace.active = True
        self._modes.learning(True)
        try:
            result = self.update(batch)
        finally:
            self._modes.learning(False)
            plans, trace.plans, trace.active = trace.plans, None, False
        self.clock.updates += 1
        if plans is not None and plans.figures:
            self._stats.add(plans.figures)
        if self._pump:
            self._pump()
        return result, plans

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

    def _check_idle(self, call: str) -> None:
        if self._busy:
            raise ConfigError(f"{call}() cannot run during train(). Call it between train() calls.")
