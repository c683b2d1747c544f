"""Reads exported files, and refuses those that are damaged, newer or not from rlkit."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple, get_args

from rlkit.common.errors import ExportError, RlkitError
from rlkit.common.options import check_value
from rlkit.deploy.checksum import CHECKSUM_KEY, is_intact
from rlkit.deploy.description import MALFORMED, METADATA_KEY, Description, unreadable
from rlkit.deploy.engine import BatchProfile, Engine, Runtime
from rlkit.deploy.paths import sidecar_of
from rlkit.deploy.session import OnnxSession, import_onnxruntime

_EDITED = (
    "is damaged or was edited: it does not match its checksum. Copy or export it again. If you "
    "changed it on purpose, pass checksum=False, or --no-checksum to the command."
)


class OnnxFile(NamedTuple):
    model: bytes
    description: Description
    session: OnnxSession


class EngineFile(NamedTuple):
    engine: Engine
    description: Description
    batch: BatchProfile


def read_onnx(path: Path, checksum: bool = True, **how: Any) -> OnnxFile:
    """`how` are the options of its session."""
    model = _read(path)
    import_onnxruntime()
    try:
        session = OnnxSession(model, **how)
    except RlkitError:
        raise
    except Exception as error:
        raise ExportError(
            f"{path} is damaged, or is not an ONNX file that this ONNX Runtime can open "
            f"({error!s:.300}). Copy or export it again."
        ) from error
    if METADATA_KEY not in session.metadata:
        raise ExportError(
            f"{path} does not describe its spaces, so rlkit did not export it. "
            "Write it with agent.export, or run it with ONNX Runtime directly."
        )
    description = Description.parse(session.metadata[METADATA_KEY], str(path))
    if checksum and not is_intact(model, session.metadata.get(CHECKSUM_KEY, "")):
        raise ExportError(f"{path} {_EDITED}")
    _check_names(path, [*session.input_names, *session.output_names], description)
    return OnnxFile(model, description, session)


def read_engine(path: Path, checksum: bool = True) -> EngineFile:
    plan, sidecar = _read(path), sidecar_of(path)
    if not sidecar.exists():
        raise ExportError(
            f"{path} needs {sidecar.name} beside it, which export wrote to describe it. Copy that "
            "too. To build an engine from an exported .onnx file, use `rlkit build`."
        )
    text = _read(sidecar)
    description = Description.parse(text, str(sidecar))
    try:
        data = json.loads(text)
        batch = BatchProfile.from_json(data["batch"])
        if data["runtime"] not in get_args(Runtime):
            raise ValueError(f"{data['runtime']!r} is no runtime")
        check_value("runtime_version", data["runtime_version"], str)
        names, digest = [port["name"] for port in data["inputs"] + data["outputs"]], data["sha256"]
    except MALFORMED as error:
        raise unreadable(str(sidecar), error) from error
    if checksum and hashlib.sha256(plan).hexdigest() != digest:
        raise ExportError(f"{path} is not the engine that {sidecar.name} describes, or {_EDITED}")
    _check_names(path, names, description)
    return EngineFile(Engine(plan, data), description, batch)


def write_engine(path: Path, engine: Engine) -> None:
    path.write_bytes(engine.plan)
    sidecar_of(path).write_text(json.dumps(engine.description, indent=2) + "\n")


def _check_names(path: Path, found: list[str], description: Description) -> None:
    signature = description.signature
    if found != (described := [port.name for port in (*signature.inputs, *signature.outputs)]):
        raise ExportError(
            f"{path} has the inputs and outputs {found}, but describes {described}. "
            "Export it again, and keep the names if you edit it."
        )


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ExportError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from error
