"""The chief's followers: started when they are needed, replaced when lost, and ended with it."""

import warnings
import weakref
from contextlib import ExitStack

from rlkit.agent.core.options import AgentOptions
from rlkit.agent.core.replica import Replica
from rlkit.agent.learners import launching, torchrun
from rlkit.agent.learners.link import Link, LinkError
from rlkit.common.devices import is_cuda
from rlkit.common.errors import ClusterError, RlkitWarning
from rlkit.common.module import Clock
from rlkit.common.ranks import torchrun_ranks
from rlkit.rollout.cluster import Cluster

_MOST_LOSSES = 3  # of followers, with no shared update between


class Crew:
    """It does not hold its agent, so dropping an agent ends the followers at once."""

    def __init__(self, options: AgentOptions, clock: Clock) -> None:
        self.size, self.ranks = options.num_learners, torchrun_ranks()
        self.link: Link | None = None
        self.losses = 0  # in a row
        self._options, self._clock = options, clock
        self._cluster: Cluster | None = None
        self._followers, self._connection = ExitStack(), ExitStack()
        for stack in (self._connection, self._followers):
            weakref.finalize(self, stack.close)

    def meet(self, device: str) -> None:
        """Begins a `train` call, which torchrun's other ranks wait for."""
        self.losses = 0
        if self.ranks:
            self._adopt(torchrun.lead(self.ranks, device))

    def gather(self, replica: Replica, device: str) -> None:
        """Starts followers if there are none, and has each build `replica`."""
        while self.link is not None or not self.ranks:
            try:
                link = self.link or self._adopt(self._launch(device))
                for rank in range(1, link.size):
                    link.send(rank, ("become", replica))
                faults = [link.receive(rank) for rank in range(1, link.size)]
            except LinkError as error:
                self.dismiss()
                self.note_loss(error)
                continue
            for fault in filter(None, faults):
                raise ClusterError(f"Another learner cannot build this agent: {fault}")
            return

    def dismiss(self) -> None:
        self.link = None
        self._followers.close()

    def note_loss(self, error: LinkError) -> None:
        self.losses += 1
        if self.losses >= _MOST_LOSSES:
            raise ClusterError(
                f"Learners were lost {self.losses} times in a row, so no more are started. See "
                f"what they printed, or go on with num_learners=1. {error}"
            ) from None
        cure = "This one goes on alone" if self.ranks else "New ones take over"
        warnings.warn(
            f"A learner was lost at step {self._clock.steps:,}. {cure}, and no update is missed.",
            RlkitWarning,
            stacklevel=2,
        )

    def close(self) -> None:
        """Ends the followers, and leaves any cluster. The next `train` starts others."""
        self.dismiss()
        self._connection.close()
        self._cluster = None

    def _launch(self, device: str) -> Link:
        options, how = self._options, (self.size, device, self._followers)
        if not (options.num_actors or options.ray_address):
            return launching.start_processes(*how)
        if self._cluster is None or not self._cluster.connected:
            self._connection.close()
            self._cluster = Cluster(options.ray_address)
            self._connection.callback(self._cluster.close)
        if self._cluster.is_private and is_cuda(device):
            return launching.start_processes(*how)  # Ray would hand out the chief's GPU first
        return launching.start_actors(*how, self._cluster)

    def _adopt(self, link: Link) -> Link:
        self.link = link
        self._followers.callback(link.close)
        return link
