"""IMPALA (Espeholt et al. 2018)."""

from dataclasses import replace

from rlkit.agent.a2c import A2C, A2COptions
from rlkit.common.options import Count, Scheduled
from rlkit.xploit.scheduler import FifoScheduler


class IMPALAOptions(A2COptions):
    num_steps: Count = 20
    ent_coef: Scheduled = 0.01


class IMPALA(A2C):
    """A2C on envs that keep stepping while it learns. V-trace corrects for the policy's lag."""

    Options = IMPALAOptions
    kernels = ("loss", "adam", "vtrace")
    slots = A2C.slots | {
        "scheduler": replace(A2C.slots["scheduler"], default=lambda _: FifoScheduler())
    }
