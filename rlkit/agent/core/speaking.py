"""How an agent's slots differ on a text task."""

from collections.abc import Mapping
from typing import Any

from rlkit.agent.core.slot import Slot, names_that
from rlkit.common.dialogue import is_dialogue
from rlkit.common.errors import ConfigError, SpaceError
from rlkit.common.module import Context
from rlkit.plugin.specs import make_module
from rlkit.xploit.backbone import Backbone

#: For an algorithm that gets its distribution's input from `actor.params`.
SPEAKING = {
    "backbone": Slot(
        Backbone,
        lambda context: (
            make_module("backbone", "rlkit:local") if is_dialogue(context.obs) else None
        ),
        optional=True,
    )
}
#: The slots whose modules are either for text or for numbers. The others serve both.
_PARTICULAR = ("backbone", "encoder", "policy", "distribution", "augmentation", "reward")


def silent(slots: Mapping[str, Slot]) -> dict[str, Slot]:
    """`slots`, for a variant of an algorithm that cannot play text tasks as the original can."""
    return {name: slot for name, slot in slots.items() if name not in SPEAKING}


def check_spaces(owner: str, slots: Mapping[str, Slot], context: Context) -> None:
    leaves = (*context.obs.leaves, *context.action.leaves)
    if not any(leaf.kind == "Prose" for leaf in leaves):
        return
    if not is_dialogue(context.obs) or str(context.action) != f"Prose({context.action.width})":
        raise SpaceError(
            f"The env has {context.obs} → {context.action}, which are not the spaces of a text "
            "task. Derive it from rlkit.language.TextEnv."
        )
    if "backbone" not in slots:
        raise SpaceError(f"{owner} cannot play a text task. Use PPO, EchoRL, GRPO, A2C or IMPALA.")


def check_modules(modules: Mapping[str, Any], context: Context) -> None:
    """Refuses new modules that are for the other kind of task. None clears a slot."""
    text = is_dialogue(context.obs)
    if text and modules.get("backbone", ...) is None:
        raise ConfigError("A text task needs a backbone. Give one, such as LocalBackbone().")
    for slot in _PARTICULAR:
        module = modules.get(slot)
        if module is None or module.for_text == text:
            continue
        name = module.summary().partition("(")[0]
        if not text:
            raise SpaceError(
                f"{name} is for text tasks, but the observation is {context.obs}. Leave it out, "
                "or use an env such as text/BabyAI-GoToLocalS5N2-v0."
            )
        fitting = names_that(slot, lambda cls: getattr(cls, "for_text", False))
        advice = f"Choose from: {', '.join(fitting)}." if fitting else "Leave it out."
        raise SpaceError(f"{name} works on numbers, but this is a text task. {advice}")


def cannot_score(modules: Mapping[str, Any], before: Mapping[str, Any]) -> bool:
    """Whether replies that were stored with the modules `before` mean nothing to the new ones."""
    policy, old = modules["policy"], before["policy"]
    return policy.for_text and (
        modules["backbone"].weights != before["backbone"].weights
        or (type(policy), policy.config) != (type(old), old.config)
    )
