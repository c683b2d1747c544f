"""Takes the two checking wrappers of `gym.make` out of the way of steps, once they are idle."""

import gymnasium as gym
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker

from rlkit.env.layers import from_gymnasium, layers


def skip_spent_checks(env: gym.Env) -> bool:
    """For an env that has been reset. False if a check is still to come, so ask again later.

    The wrappers stay, for all but `step`. So does every call to an env that is not Gymnasium's,
    which might replace its own `step`.
    """
    *wrappers, core = layers(env)
    for wrapper in reversed(wrappers) if from_gymnasium(core) else ():
        if type(wrapper) not in (OrderEnforcing, PassiveEnvChecker):
            break
        flags = vars(wrapper)
        if not (flags.get("checked_step", True) and flags.get("checked_data_reuse", True)):
            return False
        wrapper.step = wrapper.env.step
    return True
