"""What an exported file says about itself, as JSON."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from rlkit.common.errors import ExportError, RlkitError
from rlkit.common.options import Count, check_options, check_value
from rlkit.common.version import __version__
from rlkit.deploy.report import Verification
from rlkit.deploy.signature import FORMAT_VERSION, Signature

METADATA_KEY = "rlkit"
#: What reading JSON of the wrong shape can raise.
MALFORMED = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


@dataclass(frozen=True)
class Description:
    signature: Signature
    precision: str = "fp32"
    verification: Verification | None = None
    env: Mapping[str, Any] | None = None  # as in `Trained`
    versions: Mapping[str, Any] = field(default_factory=dict)  # of what made the graph

    def to_json(self) -> dict[str, Any]:
        return {
            **self.signature.to_json(),
            "precision": self.precision,
            "verification": asdict(self.verification) if self.verification else None,
            "env": self.env,
            "versions": self.versions,
        }

    @classmethod
    def parse(cls, text: str | bytes, source: str) -> Self:
        """The inverse of `to_json`, from its JSON text. `source` names the file in errors."""
        try:
            data = json.loads(text)
            if check_value("format_version", data["format_version"], Count) <= FORMAT_VERSION:
                return cls._from_json(data)
        except MALFORMED as error:
            raise unreadable(source, error) from error
        raise ExportError(
            f"{source} has format {data['format_version']}, from rlkit "
            f"{data.get('rlkit_version')}, but rlkit {__version__} reads only up to format "
            f"{FORMAT_VERSION}. Upgrade rlkit-core."
        )

    @classmethod
    def _from_json(cls, data: Mapping[str, Any]) -> Self:
        verification, env = data.get("verification"), data.get("env")
        if verification is not None:
            known = {*Verification.__dataclass_fields__} & {*verification}
            given = {name: verification[name] for name in known}
            verification = Verification(**check_options("verification", Verification, given))
        if env is not None:
            part = {"part": str(env["part"])} if "part" in env else {}
            env = {"name": str(env["name"]), "recipe": env["recipe"], "seed": int(env["seed"])}
            env |= part
        precision, versions = str(data.get("precision", "fp32")), dict(data.get("versions", {}))
        return cls(Signature.from_json(data), precision, verification, env, versions)


def unreadable(source: str, error: Exception) -> ExportError:
    cause = str(error).rstrip(".") if isinstance(error, RlkitError) else repr(error)
    return ExportError(
        f"{source} is damaged: its description cannot be read ({cause:.200}). "
        "Copy or export it again."
    )
