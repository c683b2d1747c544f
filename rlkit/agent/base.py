"""The agent, as users call it."""

import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import torch
from torch import Tensor, nn

from rlkit import deploy
from rlkit.agent import finetuning, saving, shipping
from rlkit.agent.acting import Acting
from rlkit.agent.algorithm import Algorithm
from rlkit.agent.assembly import Assembly
from rlkit.agent.definition import check_class
from rlkit.agent.description import Description
from rlkit.agent.devices import better_device, check_speed_ups, choose_device, move
from rlkit.agent.envs import Envs
from rlkit.agent.habits import CalledHere, check_assignment, check_policy_name
from rlkit.agent.learners.team import Team
from rlkit.agent.loop import Loop
from rlkit.agent.meter import metered
from rlkit.agent.modes import Modes
from rlkit.agent.options import parse_options
from rlkit.agent.reward_scale import RewardScale
from rlkit.common.codec import Tree
from rlkit.common.errors import CheckpointError, ClusterError, ConfigError, EnvError, RlkitWarning
from rlkit.common.module import Clock, Context, Module
from rlkit.common.network import seeded
from rlkit.common.options import Count, Natural, check_value
from rlkit.common.ranks import check_ranks, is_later_rank
from rlkit.common.seeding import derive_seed
from rlkit.common.slots import SLOTS
from rlkit.deploy.recording import Recording
from rlkit.rollout import Evaluation
from rlkit.run.callbacks import Callback, Callbacks
from rlkit.run.checkpoint import write_checkpoint
from rlkit.run.disk import PathLike, as_path
from rlkit.run.folder import RunFolder
from rlkit.run.loggers import Logger, choosing
from rlkit.run.stats import Stats
from rlkit.xploit.actor import Actor
from rlkit.xploit.inputs import Inputs
from rlkit.xploit.scheduler import FifoScheduler


class Agent(Algorithm):
    """An algorithm and its modules, on an environment.

    `env` is a Gymnasium id, an Env, a VectorEnv or a function that returns an Env. `options` are
    the fields of the class's `Options`, and any slot that `set` takes.
    """

    _logged_at: int | None  # the steps of the latest row of metrics, and of the latest save
    _saved_at: int | None
    _inheritance: finetuning.Inheritance | None = None

    learn = CalledHere("agent.train(num_train_steps)")
    predict = CalledHere("agent.act(obs)")
    load = CalledHere("rlkit.load(path)")
    set_env = CalledHere("agent.finetune(env), or rlkit.load(path, env)")
    num_timesteps = CalledHere("agent.steps", is_call=False)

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
        check_class(type(self))
        check_policy_name(type(self).__name__, env, options)
        modules = {slot: options.pop(slot) for slot in SLOTS if slot in options}
        self.options = parse_options(type(self).__name__, self.Options, options)
        self.seed: int = check_value("seed", seed, Natural)
        self.tag: str | None = check_value("tag", tag, str | None)
        self.pretraining: bool = check_value("pretraining", pretraining, bool)
        self._explicit = frozenset(options)
        self._writes = self.options.num_learners == 1 or not is_later_rank()
        self._folder = RunFolder.create(run_dir) if run_dir is not None and self._writes else None
        if tag is not None and run_dir is None and self._writes:
            self._folder = RunFolder.tagged(tag)
        is_new = not isinstance(env, Envs)
        if is_new:  # `load` has made its own, and adds the folder later
            if run_dir is tag is None and "save_every" in options and self.options.save_every:
                raise ConfigError("save_every needs somewhere to save. Give run_dir or tag.")
            how = {"env_kwargs": env_kwargs, "wrappers": wrappers}
            actors = self.options.num_actors or 1
            usual = -(-self.default_num_envs // actors) * actors
            env = Envs.make(env, eval_env, usual, num_envs, **how)
        self._envs: Envs = env
        if self.options.num_actors and not self._takes_stale_rows():
            raise ConfigError(
                f"{type(self).__name__} cannot have num_actors: its update does not correct for "
                "rows that an older policy chose. Use num_workers, or an agent such as PPO."
            )
        env.configure(self.seed, self.options)
        self.num_envs: int = env.num_envs
        self.observation_space, self.action_space = env.obs.space, env.action.space
        self.device = choose_device(device, env.obs, modules)
        self._chooses_device = device == "auto"
        if is_new:  # a saved agent opens on any device
            check_speed_ups(options, self.device)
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
            env_method=env.method,
            options=vars(self.options),
            explicit=self._explicit,
            **self._replay_needs(),
        )
        self._assembly = Assembly(type(self).__name__, self.slots, context, adopt=self.adopt)
        self._begin(self._assembly.swap(_with_one_logger(modules, None)))
        if self.options.num_learners > 1:
            self._team = Team(self)
        self._busy = False

    @property
    def steps(self) -> int:
        return self.clock.steps

    @property
    def updates(self) -> int:
        return self.clock.updates

    @property
    def run_dir(self) -> Path | None:
        return self._folder.path if self._folder else None

    @property
    def stop_reason(self) -> str | None:
        """Why early stopping has ended this run, or None if it has not."""
        return self.logger.stop_reason() if self.logger else None

    def set(self, **modules: Any) -> Self:
        """Swaps modules: `encoder=`, `policy=`, `storage=`, `distribution=` and so on.

        Each is a module, its registered name, or a dict of a name and options; an encoder may be
        any torch module. A refusal changes nothing. The step count and stored experience stay, as
        do all networks that do not depend on the swap.
        """
        self._check_idle("set")
        for name in modules.keys() & vars(self.options).keys():
            raise ConfigError(
                f"set() swaps modules, but {name} is an option. Give it when the agent is made, "
                f"or go on from these networks with finetune({name}=...)."
            )
        assembly = self._assembly.swap(_with_one_logger(modules, self.logger))
        if choosing.is_a_change(modules.get("logger")):
            choosing.hand_over(self.logger, assembly.modules.get("logger"))
        is_another = assembly.modules["encoder"] is not self._assembly.modules["encoder"]
        self._install(assembly, afresh=False)
        if self._chooses_device and is_another and (device := better_device(assembly)):
            self._move(device)
        return self

    def reset(self) -> Self:
        """Starts afresh with the current modules, as a new agent with the same seed would."""
        self._check_idle("reset")
        if self._fine_tuned and not self._inheritance:
            raise ConfigError(
                "This agent was fine-tuned from weights that its checkpoint does not hold, so "
                "reset() cannot go back to them. Call finetune() on the first agent again."
            )
        if self._folder and self._writes:
            self._folder.archive()
        self._envs.load_state_dict(None)
        self._assembly.restart()
        self._begin(self._assembly)
        return self

    def finetune(self, env: Any = None, **changes: Any) -> Self:
        """A new agent that starts from this one's networks, and learns the env's own reward.

        It has this agent's env, options and modules, except the reward module, the logger, and what
        `env` and `changes` replace. Its optimisers, storage and step count are new, and after
        pre-training so are its critics.
        """
        self._check_idle("finetune")
        return finetuning.finetune(self, env, changes)

    def train(
        self,
        num_train_steps: int,
        *,
        progress: bool | None = None,
        callbacks: Iterable[Callback | Callable[[Any], Any]] = (),
        log_interval: int | None = None,
    ) -> dict[str, float]:
        """Trains for that many more steps, rounded up to a multiple of `num_envs`.

        Returns the metrics. Splitting a run over several calls changes nothing. `log_interval`
        is RLLTE's name for `log_every`, and takes its place in this call.
        """
        self._check_idle("train")
        steps = check_value("num_train_steps", num_train_steps, Natural)
        progress = check_value("progress", progress, bool | None)
        log_every = check_value("log_interval", log_interval, Count | None)
        self.check_modules()
        if self._team or "num_learners" not in self._explicit:
            check_ranks(self.options.num_learners, ", or 1 for a separate agent in each")
        if self._team and not self._writes:
            return self._team.follow()
        self._warn_of_idling(steps)
        if steps and self.stop_reason:
            warnings.warn(
                f"No step is taken, as the run has stopped early: {self.stop_reason}. To go on, "
                "change that rule, or take it out: set(logger={'early_stopping': False}).",
                RlkitWarning,
                stacklevel=2,
            )
        listeners = Callbacks(callbacks, self.logger.listeners() if self.logger else ())
        loop = Loop(self, listeners, log_every or self.options.log_every)
        is_new, had_saved = self._logged_at is None, self._folder and self._folder.has_saved
        run = partial(loop.run, self.steps + -(-steps // self.num_envs) * self.num_envs, progress)
        try:
            return self._team.lead(run) if self._team else run()
        except (EnvError, ConfigError, ClusterError) as error:
            folder = self._folder if is_new and not self.steps else None
            if folder and (isinstance(error, EnvError) or not had_saved):
                folder.abandon()  # leave it free for a corrected run
                self._logged_at = self._saved_at = None
            raise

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

        def play() -> Evaluation:
            with self._modes.inference(), seeded(seed):
                act = Acting(self.actor, rng).policy(deterministic)
                return self._envs.evaluate(
                    act, episodes=num_eval_episodes, seed=seed, on_frame=on_frame
                )

        return metered(play, self.backbone, self._meter) if self._meter else play()

    def act(
        self, obs: Tree, *, first: Any = False, mask: Any = None, deterministic: bool = True
    ) -> Tree:
        """The action for one raw observation, or the actions for a batch, as `env.step` takes.

        `first` marks an episode's first observation, and clears a planner's memory of that row.
        """
        leaves, flags, first, batched = self._acting.accept(obs, mask, first)
        if mask is None and self.actor.masked:
            warnings.warn(
                "This agent was trained with action masks, and without one it may choose an action "
                "that is forbidden. Pass act(obs, mask=info['action_mask']).",
                RlkitWarning,
                stacklevel=2,
            )
        with self._modes.inference():
            action = self._acting.policy(deterministic)(leaves, flags, first)
        codec = self.actor.action_codec
        return codec.rows(action) if batched else codec.row(action, 0)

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
        if self.reward:
            tensors.update(self.reward.networks.state_dict(prefix="reward."))
        return {name: t.detach().clone() for name, t in tensors.items() if isinstance(t, Tensor)}

    def save(
        self, path: PathLike, *, replay: bool = True, info: Mapping[str, Any] | None = None
    ) -> Path:
        """Writes a checkpoint folder for `rlkit.load`. Without `replay`, it is far smaller.

        `info` is any JSON to keep in the manifest, under that key. Of the learners that torchrun
        has started, only rank 0 writes.
        """
        if not self._writes:
            return as_path(path)
        header, state = saving.header(self), saving.state(self, check_value("replay", replay, bool))
        if info is not None:
            header["info"] = info
        folder, target = self._folder, as_path(path)
        if folder and target.resolve() in (
            folder.path.resolve(),
            folder.path.resolve() / "checkpoint",
        ):
            folder.save(header, state)
        elif target.name == "checkpoint" and RunFolder.holds_run(target.parent):
            raise CheckpointError(
                f"{target} belongs to the run in {target.parent}, which saving there would lose. "
                "Choose another folder."
            )
        else:
            write_checkpoint(target, header, state)
        return target

    def export(self, path: PathLike, **options: Any) -> deploy.Exported:
        """Writes the whole policy as `.onnx` or as a TensorRT `.engine`, and checks the file."""
        trained = self.to_export(shipping.trained(self), options)
        written = deploy.export(trained, path, **options)
        self._envs.warn_of_export()
        return written

    def close(self) -> None:
        """Stops worker processes and closes the envs that rlkit made. The agent stays usable."""
        self._check_idle("close")
        if self._team:
            self._team.close()
        self._envs.close()
        if self.backbone is not None:
            self.backbone.close()

    def __setattr__(self, name: str, value: Any) -> None:
        if not vars(self).get("_busy", True):
            check_assignment(self.options, name)
        super().__setattr__(name, value)

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise ConfigError(
            "An agent cannot be pickled or copied. Use save(path) and rlkit.load(path)."
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self._envs.name}, {self.steps:,} steps>"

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

    def to_export(self, trained: deploy.Trained, options: dict[str, Any]) -> deploy.Trained:
        """What `export` writes. It may remove options of its own before the exporter gets them."""
        return trained

    # The inside.

    def _begin(self, assembly: Assembly) -> None:
        """Sets everything to step 0."""
        options = self.options
        self.clock.steps = self.clock.updates = 0
        self.target_steps = 0  # where the latest `train` call was to end
        self._stored_since = 0  # the step from which the storage has been filling
        self._logged_at = None
        self._last_evaluation: dict[str, float] = {}
        self._stats = Stats()
        self._recording = Recording(self._envs.obs, self.num_envs)
        if "backbone" in assembly.modules:  # nothing is exported, so nothing is recorded
            self._recording.due = sys.maxsize
        self._reward_scale = (
            self.make_reward_scale(assembly.context) if options.normalize_reward else None
        )
        self._torch_state = (
            torch.Generator().manual_seed(derive_seed(self.seed, "torch")).get_state()
        )
        self._install(assembly, afresh=True)
        self._fine_tuned = self._inheritance is not None
        if self._inheritance:
            self._inheritance.give_to(self)

    def _install(self, assembly: Assembly, afresh: bool) -> None:
        """Switches to `assembly`, with new optimisers and targets if any weights are new."""
        before, previous, modules = dict(vars(self)), self._assembly, assembly.modules
        if (
            "scheduler" in modules
            and "num_workers" in self._explicit
            and not self.options.num_workers
        ):
            raise ConfigError(
                "A scheduler steps the envs in workers, but num_workers=0. Leave that out, or to "
                "step them in this process, give scheduler=None."
            )
        inputs = self.make_inputs(assembly.context).to(self.device) if afresh else self.actor.inputs
        networks: list[Any] = [
            modules.get(slot) for slot in ("encoder", "policy", "distribution", "planner")
        ]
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
        self._saved_at = None
        try:
            if same_weights:
                actor.trace = before["actor"].trace  # the optimisers read it
            else:
                self._busy = True
                with seeded(derive_seed(self.seed, "setup")):
                    self.setup()
                self._busy = False
            self._envs.schedule(self._scheduler)
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise
        assembly.take_over_from(previous)
        self._installed(afresh, same_actor)
        if self._curiosity and not afresh and self._storage is not before["_storage"]:
            self._curiosity.notes.follow(before["_storage"], self._storage)

    def _move(self, device: str) -> None:
        """Right after a new encoder has come in, when the optimisers and targets are new anyway."""
        self._assembly = move(self._assembly, device)
        self.device = self.actor.device = device
        self.actor.to(device)
        self._modes, self._busy = Modes(self.actor), True
        with seeded(derive_seed(self.seed, "setup")):
            self.setup()
        self._busy = False

    def _takes_stale_rows(self) -> bool:
        slot = self.slots.get("scheduler")
        return slot is not None and not (slot.fault and slot.fault(FifoScheduler()))

    def _check_idle(self, call: str) -> None:
        if self._busy:
            raise ConfigError(
                f"{call}() cannot run during train() or setup(). Call it between train() calls."
                + " An algorithm chooses its own modules in `slots`." * (call == "set")
            )


def _with_one_logger(modules: dict[str, Any], present: Logger | None) -> dict[str, Any]:
    if "logger" not in modules:
        return modules
    return modules | {"logger": choosing.combined(modules["logger"], present)}
