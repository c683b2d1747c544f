"""The agent, as users call it."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import torch
from torch import Tensor, nn

from rlkit import deploy
from rlkit.agent.core import finetuning, installing, saving, shipping
from rlkit.agent.core.acting import Acting
from rlkit.agent.core.algorithm import Algorithm
from rlkit.agent.core.assembly import Assembly
from rlkit.agent.core.definition import check_class
from rlkit.agent.core.description import Description
from rlkit.agent.core.devices import check_speed_ups, choose_device
from rlkit.agent.core.envs import Envs
from rlkit.agent.core.habits import CalledHere, check_assignment, check_policy_name
from rlkit.agent.core.loop import Loop
from rlkit.agent.core.meter import metered
from rlkit.agent.core.options import check_saving, parse_options, warn_of_idling
from rlkit.agent.learners.checks import check_algorithm
from rlkit.agent.learners.crew import Crew
from rlkit.agent.learners.team import Team
from rlkit.common.codec import Tree
from rlkit.common.errors import ClusterError, ConfigError, EnvError, RlkitWarning
from rlkit.common.module import Clock, Context
from rlkit.common.network import seeded
from rlkit.common.options import Count, Natural, check_value
from rlkit.common.ranks import check_ranks, is_later_rank
from rlkit.common.seeding import derive_seed
from rlkit.common.slots import SLOTS
from rlkit.deploy.recording import Recording
from rlkit.rollout import Evaluation
from rlkit.run.callbacks import Callback, Callbacks
from rlkit.run.disk import PathLike, as_path
from rlkit.run.folder import RunFolder
from rlkit.xploit.scheduler import FifoScheduler

_BY_CHECKPOINT = "save(path) and rlkit.load(path), or finetune() for the networks alone"


class Agent(Algorithm):
    """An algorithm and its modules, on an environment.

    `env` is a Gymnasium id, an Env, a VectorEnv or a function that returns an Env. `options` are
    the fields of the class's `Options`, and any slot that `set` takes.
    """

    _logged_at: int | None  # the steps of the latest row of metrics, and of the latest save
    _saved_at: int | None
    _stored_since: int  # the step from which the storage has been filling
    _last_evaluation: dict[str, float]
    _recording: Recording
    _crew: Crew | None = None  # with several learners
    _inheritance: finetuning.Inheritance | None = None

    learn = CalledHere("agent.train(num_train_steps)")
    predict = CalledHere("agent.act(obs)")
    load = CalledHere("rlkit.load(path)")
    set_parameters = CalledHere(_BY_CHECKPOINT)
    load_state_dict = CalledHere(_BY_CHECKPOINT)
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
            check_saving(options | {"run_dir": run_dir, "tag": tag})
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
        installing.begin(self, installing.assembled(self, modules))
        if self.options.num_learners > 1:
            check_algorithm(self)
            self._crew = Crew(self.options, self.clock)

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
        installing.swap(self, modules)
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
        installing.begin(self, self._assembly)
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
        if self._crew or "num_learners" not in self._explicit:
            check_ranks(self.options.num_learners, ", or 1 for a separate agent in each")
        if self._crew and not self._writes:
            return Team(self, self._crew).follow()
        warn_of_idling(self.options.lr, self.steps, steps)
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
            return Team(self, self._crew).lead(run) if self._crew else run()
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
        env: Any = None,
        env_kwargs: Mapping[str, Any] | None = None,
        wrappers: Any = (),
        deterministic: bool = True,
        seed: int | None = None,
        on_frame: Callable[[np.ndarray], object] | None = None,
    ) -> Evaluation:
        """Plays episodes on separate envs, the same ones each time unless `seed` changes.

        With `env`, they are played on that, made with these `env_kwargs` and `wrappers`.
        """
        if isinstance(num_eval_episodes, str) or hasattr(num_eval_episodes, "step"):
            raise ConfigError("eval() takes the number of episodes first. Write eval(10, env=...).")
        how = {"env_kwargs": env_kwargs, "wrappers": wrappers}
        seed = self.seed if seed is None else check_value("seed", seed, Natural)
        rng = np.random.default_rng(derive_seed(seed, "evaluation noise"))

        def play() -> Evaluation:
            with self._modes.inference(), seeded(seed):
                act = Acting(self.actor, rng).policy(deterministic)
                return self._envs.evaluate(
                    act, env, how, episodes=num_eval_episodes, seed=seed, on_frame=on_frame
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
        target, replay = as_path(path), check_value("replay", replay, bool)
        if self._writes:
            saving.save(self, target, replay, info)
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
        if self._crew:
            self._crew.close()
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

    def _takes_stale_rows(self) -> bool:
        slot = self.slots.get("scheduler")
        return slot is not None and not (slot.fault and slot.fault(FifoScheduler()))

    def _check_idle(self, call: str) -> None:
        if self._busy:
            raise ConfigError(
                f"{call}() cannot run during train() or setup(). Call it between train() calls."
                + " An algorithm chooses its own modules in `slots`." * (call == "set")
            )
