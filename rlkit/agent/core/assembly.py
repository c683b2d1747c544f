"""Builds an agent's modules, and works out what a swap keeps."""

import copy
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from rlkit.agent.core import speaking
from rlkit.agent.core.slot import Slot
from rlkit.common.errors import ConfigError, RlkitWarning, SpaceError, suggest
from rlkit.common.module import Context, Module
from rlkit.common.network import Network
from rlkit.common.seeding import derive_seed
from rlkit.common.slots import SLOTS
from rlkit.plugin import registry
from rlkit.plugin.specs import make_module
from rlkit.xploit.encoder import TorchEncoder
from rlkit.xploit.policy import DecoupledActorCritic
from rlkit.xploit.storage import Replay, Storage
from rlkit.xplore.reward import IntrinsicReward

#: The modules and parameters that some agent holds, each with that agent's clock.
_HELD = WeakIdKeyDictionary()


@dataclass(frozen=True)
class Assembly:
    """The built modules of one agent. A swap makes a new Assembly, so a refusal changes nothing."""

    owner: str
    slots: Mapping[str, Slot]
    context: Context
    modules: Mapping[str, Any] = field(default_factory=dict)
    initial: Mapping[str, dict[str, Any]] = field(default_factory=dict)  # weights, for `reset`
    adopt: Callable[[str, Module], Module] = field(kw_only=True)  # see `Agent.adopt`

    def swap(self, changes: Mapping[str, Any]) -> "Assembly":
        """Puts in `changes`, fills empty slots with defaults, and rebuilds what depends on them."""
        if not self.modules:
            speaking.check_spaces(self.owner, self.slots, self.context)
        if "backbone" in changes or ("backbone" in self.slots and not self.modules):
            return self._swap_backbone(dict(changes))
        return self._swap(changes)

    def _swap_backbone(self, changes: dict[str, Any]) -> "Assembly":
        """The other modules are built against the backbone, so it goes in first."""
        if "backbone" in changes:
            given, old = changes.pop("backbone"), self.context.backbone
            backbone = self._resolve("backbone", given)
            if isinstance(given, Mapping) and type(backbone) is type(old):
                backbone.load_state_dict(old.state_dict())  # or what was spent would be forgotten
        else:
            backbone = self.slots["backbone"].make_default(self.context)
        speaking.check_modules({"backbone": backbone}, self.context)
        if backbone is self.context.backbone:
            return self._swap(changes)
        context = replace(self.context, backbone=backbone)
        backbone.bind(replace(context, seed=derive_seed(context.seed, "backbone")))
        rebuilds = self.modules and backbone.weights != self.context.backbone.weights
        for slot in ("encoder", "policy", "distribution") if rebuilds else ():
            module, usual = self.modules[slot], self.slots[slot].make_default(self.context)
            is_default = usual and (type(module), module.config) == (type(usual), usual.config)
            successor = self.slots[slot].make_default(context) if is_default else module.fresh()
            changes.setdefault(slot, successor)
        return replace(self, context=context)._swap(changes)

    def _swap(self, changes: Mapping[str, Any]) -> "Assembly":
        new = {slot: self._resolve(slot, given) for slot, given in changes.items()}
        if not self.modules:
            empty = [slot for slot in self.slots if slot not in (*new, "backbone")]
            new |= {slot: self.slots[slot].make_default(self.context) for slot in empty}
        speaking.check_modules(new, self.context)
        cleared = {slot for slot, m in new.items() if m is None and slot in self.modules}
        new = {slot: m for slot, m in new.items() if m is not None and not self._holds(slot, m)}

        modules = {slot: m for slot, m in self.modules.items() if slot not in cleared}
        if self.context.backbone is not None:
            modules["backbone"] = self.context.backbone
        copies_encoder = self._build_actor(modules, new, cleared, "distribution" in changes)
        for slot in new.keys() & {"scheduler", "augmentation", "logger"}:
            unbuilt = new[slot].fresh() if new[slot].built else new[slot]
            modules[slot] = unbuilt.bind(self._context(slot))
        self._check_together({**modules, "storage": new.get("storage", modules.get("storage"))})
        if "reward" in new:
            modules["reward"] = self._reward(new["reward"])
        self._build_storage(modules, new)
        modules = {slot: modules[slot] for slot in SLOTS if slot in modules}
        assembly = replace(self, modules=modules).starting_here(new)
        if copies_encoder and isinstance(modules["policy"], DecoupledActorCritic):
            start = assembly.initial["encoder"]  # the one that it copied may be trained
            assembly.initial["policy"].update({f"critic.encoder.{k}": v for k, v in start.items()})
        return assembly

    def starting_here(self, slots: Iterable[str] = SLOTS) -> "Assembly":
        """Makes the present weights in those slots the ones that `restart` goes back to."""
        initial = dict(self.initial)
        for slot in slots:
            if isinstance(module := self.modules.get(slot), IntrinsicReward):
                initial[slot] = module.learned()
            elif isinstance(module, Network):
                initial[slot] = copy.deepcopy(module.state_dict())
        return replace(self, initial=initial)

    def take_over_from(self, previous: "Assembly") -> None:
        """Marks these modules as held, and frees those that were swapped out."""
        for module in previous.modules.values():
            for part in _parts(module):
                _HELD.pop(part, None)
        for module in self.modules.values():
            _HELD.update((part, self.context.clock) for part in _parts(module))
            if module.context.backbone is not self.context.backbone:
                module.context = replace(module.context, backbone=self.context.backbone)

    def restart(self) -> None:
        """Puts every module back as it was when it came in."""
        for slot, module in self.modules.items():
            if isinstance(module, Network):
                module.load_state_dict(self.initial[slot])
                module.rng = np.random.default_rng(module.context.seed)
            elif isinstance(module, IntrinsicReward):
                module.bind(module.context).load_learned(self.initial[slot])
            else:
                module.bind(module.context)

    def _build_actor(
        self, modules: dict[str, Any], new: dict[str, Any], cleared: set[str], chosen: bool
    ) -> bool:
        """Builds the `new` networks into `modules`, and adds to `new` those that must follow.

        `chosen` is whether the user gave the distribution. Returns whether it has built a policy.
        """
        if "encoder" in new:
            modules["encoder"] = self._network(new["encoder"], self._context("encoder"))
            if "planner" in modules:
                new.setdefault("planner", modules["planner"].fresh())
        feature_dim = modules["encoder"].feature_dim
        if "planner" in new:
            context = self._context("planner", feature_dim=feature_dim)
            modules["planner"] = self._network(new["planner"], context)
        if "planner" in modules:
            feature_dim += modules["planner"].plan_dim
        if "distribution" in new:
            try:
                context = self._context("distribution")
                modules["distribution"] = self._network(new["distribution"], context)
            except SpaceError as error:
                if chosen:
                    raise
                raise SpaceError(
                    f"{self.owner} cannot act in {self.context.action}. {error} "
                    "PPO takes any action space."
                ) from None
        context = self._policy_context(modules, feature_dim)
        if "policy" not in new and (
            {"encoder", "planner"} & {*new, *cleared}
            or _widths(modules["policy"].context) != _widths(context)
        ):
            new["policy"] = modules["policy"].fresh()
        unbuilt = "policy" in new and not new["policy"].built
        if unbuilt:
            new["policy"].meet(modules["encoder"], modules["distribution"])
        if "policy" in new:
            modules["policy"] = self._network(new["policy"], context)
        return unbuilt

    def _build_storage(self, modules: dict[str, Any], new: dict[str, Any]) -> None:
        """Builds any new storage into `modules`, with the rows that are still of use."""
        networks = {slot for slot, module in new.items() if isinstance(module, Network)}
        old = modules.get("storage")
        if networks and old is not None and not isinstance(old, Replay):
            # An unfinished rollout belongs to the policy that is going away.
            new.setdefault("storage", old.fresh())
            old = None
        elif old is not None and speaking.cannot_score(modules, self.modules):
            new.setdefault("storage", old.fresh())
            _warn_of_loss("Only the policy and backbone that wrote a reply can score it", old)
            old = None
        if "storage" in new:
            if isinstance(old, Replay) and not isinstance(new["storage"], Replay):
                _warn_of_loss("A rollout holds only what the present policy chose", old)
                old = None
            modules["storage"] = self._storage(new["storage"], old)

    def _context(self, slot: str, **sizes: Any) -> Context:
        return replace(self.context, seed=derive_seed(self.context.seed, slot), **sizes)

    def _policy_context(self, modules: Mapping[str, Any], feature_dim: int) -> Context:
        encoder, distribution = modules["encoder"], modules["distribution"]
        return self._context(
            "policy",
            feature_dim=feature_dim,
            deep_features=encoder.deep and "planner" not in modules,
            head_dim=distribution.head_dim,
            head_is_hidden=distribution.reads_hidden,
            copy_encoder=torch.no_grad()(partial(copy.deepcopy, encoder)),
        )

    def _check_together(self, modules: Mapping[str, Any]) -> None:
        for slot, module in modules.items():
            if (find := self.slots[slot].fault) and (fault := find(module)):
                name = module.summary().partition("(")[0]
                raise ConfigError(f"{self.owner} cannot use {name} as its {slot}: {fault}")
        storage = modules["storage"]
        if "planner" in modules and isinstance(storage, Replay) and storage.relabels:
            raise ConfigError(
                f"{type(storage).__name__} changes the goals of the rows that it draws, "
                "but a planner would read the steps before them with the old goals. Keep just one."
            )

    def _holds(self, slot: str, module: Module) -> bool:
        current = self.modules.get(slot)
        both_wrapped = isinstance(module, TorchEncoder) and isinstance(current, TorchEncoder)
        return module is current or (both_wrapped and module.module is current.module)  # type: ignore[attr-defined,union-attr]

    def _resolve(self, slot: str, given: Any) -> Any:
        """The module that `given` stands for, or None to leave an optional slot empty."""
        if slot not in SLOTS:
            raise ConfigError(f"There is no slot {slot!r}. {suggest(slot, SLOTS)}")
        if given is None and (slot not in self.slots or self.slots[slot].optional):
            return None
        if slot not in self.slots:
            raise ConfigError(
                f"{self.owner} has no use for a {slot} module, so {given!r} would be ignored. "
                f"Its slots are {', '.join(self.slots)}."
            )
        if isinstance(given, Mapping) and "name" not in given:
            like = self.modules.get(slot) or self.slots[slot].make_default(self.context)
            if like is None:
                raise ConfigError(
                    f"There is no {slot} to take the options {dict(given)}. Name one too: "
                    f"{', '.join(registry.names(slot))}."
                )
            given = type(like)(**{**like.config, **given})
        elif isinstance(given, str | Mapping):
            given = make_module(slot, given)
        elif slot == "encoder" and isinstance(given, nn.Module) and not isinstance(given, Module):
            given = TorchEncoder(given)
        if isinstance(given, Module) and given.kind == slot:
            given = self.adopt(slot, given)
        if not self.slots[slot].takes(type(given)):
            raise ConfigError(self.slots[slot].misfit(self.owner, slot, given))
        return given

    def _network(self, module: Network, context: Context) -> Network:
        """Builds a new network, or checks a built one and keeps its weights."""
        if any(_HELD.get(part, context.clock) is not context.clock for part in _parts(module)):
            module = copy.deepcopy(module)  # another agent goes on learning with the original
        if not module.built:
            return module.bind(context)
        module.check_expectations(context)
        before = module.context
        sees, acts = module.kind == "encoder", module.kind != "encoder"
        if (
            (sees and not before.obs.same_layout(context.obs))
            or (acts and not before.action.same_layout(context.action))
            or _widths(before) != _widths(context)
        ):
            raise SpaceError(
                f"This {type(module).__name__} was built for {_sizes(before)}, but here it would "
                f"have {_sizes(context)}. Give a new one."
            )
        module.context, module.rng = context, np.random.default_rng(context.seed)
        return module.to(context.device)

    def _reward(self, reward: IntrinsicReward) -> IntrinsicReward:
        """Builds a reward module. One that was built keeps its weights, but not its memories."""
        context = self._context("reward")
        if not reward.built:
            return reward.bind(context)
        reward.check_spaces(context)
        learned = reward.learned()
        reward = (reward.fresh() if reward in _HELD else reward).bind(context)
        reward.load_learned(learned)
        return reward

    def _storage(self, storage: Storage, old: Storage | None) -> Storage:
        """Builds a storage, with whatever it already held and then what the old one holds."""
        context, sources = self._context("storage"), [] if old is None else [old]
        clock = storage.context.clock if storage.built else context.clock
        if clock is not context.clock:  # what this agent once stored in it is in `old` too
            own = storage.context
            if len(storage) and isinstance(storage, Replay):
                if not (
                    own.obs.same_layout(context.obs) and own.action.same_layout(context.action)
                ):
                    raise SpaceError(
                        f"This {type(storage).__name__} holds {_sizes(own)}, but the agent has "
                        f"{_sizes(context)}. Give an empty one."
                    )
                sources.insert(0, _filled(storage.fresh().bind(context), [storage]))
            if storage in _HELD:
                storage = storage.fresh()
        return _filled(storage.bind(context), sources)


def _warn_of_loss(reason: str, old: Storage) -> None:
    if len(old):
        left = f"{reason}, so the {len(old):,} rows of {type(old).__name__} are left behind."
        warnings.warn(left, RlkitWarning, stacklevel=8)


def _widths(context: Context) -> tuple[int, int, bool]:
    return context.feature_dim, context.head_dim, context.head_is_hidden


def _filled(storage: Storage, sources: list[Storage]) -> Storage:
    num_envs = storage.context.num_envs
    for source in sources:
        for rows in source.contents():
            storage.store(replace(rows, env=rows.env % num_envs))
    return storage


def _parts(module: Module) -> list[Any]:
    return [module, *module.parameters()] if isinstance(module, nn.Module) else [module]


def _sizes(context: Context) -> str:
    features = f", {context.feature_dim} features" if context.feature_dim else ""
    return f"observations {context.obs}{features} and actions {context.action}"
