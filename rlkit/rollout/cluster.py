"""The connection to Ray, which everything in a process that needs one shares."""

import itertools
import os
import secrets
import shutil
import signal
import site
import socket
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

from rlkit.common.errors import ClusterError, ConfigError, require

# Without these, Ray asks a public DNS server for this machine's address, and reports its use.
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
}
_KNOCKING = 10.0  # seconds for a cluster that is just starting to open its port
#: Names the placement group that a benchmark holds for this run. The first bundle is the run's own.
RESERVATION = "RLKIT_PLACEMENT_GROUP"


class Cluster:
    """One user's hold on Ray. If rlkit made the connection, the last to `close` ends it.

    It is the cluster that this process has joined already, or else the one at `address` or
    RAY_ADDRESS. With none of those, Ray is started on this machine, for this process alone.
    """

    _users: ClassVar[int] = 0
    _spawned: ClassVar[Iterator[int]] = itertools.count()
    _address: ClassVar[str | None] = None
    _connection: ClassVar[ExitStack | None] = None  # None while the program has made its own

    def __init__(self, address: str | None = None) -> None:
        wanted = address or os.environ.get("RAY_ADDRESS") or None
        if wanted == "local":  # Ray's word for a new one
            wanted = address = None
        with _environment({} if wanted else _PRIVATE):  # Ray reads some as it is imported
            self.ray: Any = require("ray", "ray")
        if not self.ray.is_initialized():
            Cluster._connection, Cluster._address = _connect(self.ray, wanted), wanted
        elif address not in (None, "auto", Cluster._address, self.address):
            raise ConfigError(
                f"ray_address is {address!r}, but this process has joined the cluster at "
                f"{self.address}, and can be in only one. Leave it out, or close what uses that."
            )
        Cluster._users += 1
        self._held, self._joined = True, self._session()

    @property
    def address(self) -> str:
        return str(self.ray.get_runtime_context().gcs_address)

    @property
    def connected(self) -> bool:
        """False once the program has shut Ray down. A call to Ray would then start another."""
        return self.ray.is_initialized() and self._session() == self._joined

    @property
    def is_private(self) -> bool:
        """Whether rlkit started it. Its workers then share the cores as any processes do."""
        return Cluster._connection is not None and Cluster._address is None

    def spawn(self, cls: type, *args: Any, cpus: float = 1, gpus: float = 0, **options: Any) -> Any:
        """A Ray actor, on the least busy node. It is not restarted, and dies with this process."""
        options = {"num_cpus": 0 if self.is_private else cpus, "num_gpus": gpus, **options}
        options = {"scheduling_strategy": "SPREAD", **options}
        if group := os.environ.get(RESERVATION):
            options |= self._within(group, gpus)
        return self.ray.remote(cls).options(**options).remote(*args)

    def _within(self, group_id: str, gpus: float) -> dict[str, Any]:
        """Its CPUs are reserved already. To ask again could wait for ever on a full cluster."""
        from ray.util.placement_group import PlacementGroup
        from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

        group = PlacementGroup(self.ray.PlacementGroupID.from_hex(group_id))
        if not (helpers := group.bundle_count - 1):
            return {"num_cpus": 0}
        bundle = -1 if gpus else 1 + next(Cluster._spawned) % helpers
        strategy = PlacementGroupSchedulingStrategy(group, bundle)
        return {"num_cpus": 0, "scheduling_strategy": strategy}

    def close(self) -> None:
        if not self._held:
            return
        self._held, Cluster._users = False, Cluster._users - 1
        if not Cluster._users and Cluster._connection is not None:
            connection, Cluster._connection, Cluster._address = Cluster._connection, None, None
            connection.close()

    def _session(self) -> tuple[str, str]:
        return self.address, self.ray.get_runtime_context().get_job_id()


def _connect(ray: Any, address: str | None) -> ExitStack:
    """Joins or starts a cluster. Closing the result undoes that."""
    if address is not None:
        _knock(address)
    with ExitStack() as stack, _keeping_sigterm():
        stack.callback(ray.shutdown)
        try:
            if address is None:
                _start(ray, stack)
            else:
                ray.init(address, logging_level="ERROR")
        except Exception as error:
            where = "be started here" if address is None else f"be reached at {address!r}"
            raise ClusterError(f"Ray cannot {where}: {str(error).strip():.800}") from error
        return stack.pop_all()


def _knock(address: str) -> None:
    """Ray would keep trying a closed port for many minutes, and not hear Ctrl-C."""
    if "://" in address:
        raise ConfigError(
            f"The Ray address {address!r} is for a client or for jobs, but rlkit has to be part of "
            "the cluster. Run it on a node, as `ray job submit` does, with ray_address='auto'."
        )
    host, _, port = address.rpartition(":")
    deadline = time.monotonic() + _KNOCKING
    while host and port.isdecimal():
        try:
            return socket.create_connection((host.strip("[]"), int(port)), _KNOCKING).close()
        except (OSError, OverflowError, ValueError) as error:
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"Ray cannot be reached at {address!r}: {error}. Start it with "
                    "`ray start --head`, or leave the address out."
                ) from error
            time.sleep(0.2)


def _start(ray: Any, stack: ExitStack) -> None:
    """Ray asks cloud metadata services where it runs, unless its home folder has this file."""
    home = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    Path(home, ".ray").mkdir(mode=0o700)
    shutil.copy(_token_file(), Path(home, ".ray"))
    for_workers = {"HOME": str(Path.home())}
    with _environment({**_PRIVATE, "HOME": home, "PYTHONUSERBASE": site.getuserbase()}):
        ray.init(
            "local",
            include_dashboard=False,
            logging_level="ERROR",
            runtime_env={"env_vars": for_workers},
            _node_ip_address="127.0.0.1",
        )


def _token_file() -> Path:
    """Where Ray's workers look for the secret that they share. Ray would make it likewise."""
    path = Path.home() / ".ray" / "auth_token"
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as new, suppress(FileExistsError):
        print(secrets.token_hex(32), end="", file=new, flush=True)
        os.link(new.name, path)
    return path


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray puts in a handler of its own, which would exit without a checkpoint."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
