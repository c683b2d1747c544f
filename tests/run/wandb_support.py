"""The real wandb client, kept on this machine, and a reader of its files."""

import os
import select
import socket
import struct

import pytest

_BLOCK, _HEAD = 32_768, 7


@pytest.fixture
def offline_wandb(tmp_path_factory, monkeypatch):
    """Every address and proxy is a socket of ours, and the test fails if anything calls it."""
    home = tmp_path_factory.mktemp("wandb-home")
    for name in list(os.environ):
        if name.startswith("WANDB_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with socket.create_server(("127.0.0.1", 0)) as trap:
        url = f"http://127.0.0.1:{trap.getsockname()[1]}"
        variables = dict.fromkeys(("WANDB_BASE_URL", "http_proxy", "https_proxy"), url)
        variables |= {f"WANDB_{name}_DIR": str(home) for name in ("CONFIG", "CACHE", "DATA")}
        variables |= {f"WANDB_X_DISABLE_{x}": "true" for x in ("STATS", "META", "MACHINE_INFO")}
        variables |= {"WANDB_ERROR_REPORTING": "false", "WANDB_MODE": "offline"}
        variables |= {"HOME": str(home), "NETRC": str(home / "netrc")}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        import wandb

        yield wandb
        wandb.teardown()
        assert not select.select([trap], [], [], 0)[0], "wandb opened a connection"


def records(file):
    """A .wandb file is a LevelDB log of protobuf records, after a header of 7 bytes."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, place, pieces, found = file.read_bytes(), _HEAD, b"", []
    while place + _HEAD <= len(data):
        if (left := -place % _BLOCK) and left < _HEAD:
            place += left
            continue
        _, size, kind = struct.unpack_from("<IHB", data, place)
        pieces += data[place + _HEAD : place + _HEAD + size]
        place += _HEAD + size
        if kind in (1, 4):  # a whole record, or its last piece
            found.append(Record.FromString(pieces))
            pieces = b""
    return found
