"""The built-in exporters. Their fields are the options of `export`."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch

from rlkit.common.errors import require
from rlkit.common.network import seeded
from rlkit.common.options import Count, Positive
from rlkit.deploy.checksum import seal
from rlkit.deploy.engine import BatchProfile, Runtime, find_builder
from rlkit.deploy.graph import PolicyGraph
from rlkit.deploy.paths import sidecar_of
from rlkit.deploy.samples import trials
from rlkit.deploy.session import import_onnxruntime
from rlkit.deploy.signature import Signature
from rlkit.deploy.tracing import trace
from rlkit.deploy.verification import Verifier
from rlkit.kernels import references
from rlkit.xploit.actor import Actor


@dataclass(frozen=True, kw_only=True)
class OnnxExporter:
    """One ONNX file, checked against the actor."""

    mask: bool | None = None  # whether there is a mask input; left out, as the env gave masks
    tolerance: Positive = 1e-4

    def write(self, actor: Actor, path: Path) -> None:
        model, _ = self.convert(actor)
        path.write_bytes(model)

    def convert(self, actor: Actor) -> tuple[bytes, Signature]:
        """The bytes of a verified ONNX file, and its signature."""
        import_onnxruntime()
        for package in ("onnx", "onnxscript"):
            require(package, "onnx")
        with references("the policy is being exported"), seeded(0), torch.no_grad():
            graph = PolicyGraph(actor, actor.masked if self.mask is None else self.mask)
            verifier = Verifier(graph, trials(graph.actor, graph.signature), self.tolerance)
            model = seal(trace(graph))
            verifier.check(model)
        return model, graph.signature


@dataclass(frozen=True, kw_only=True)
class EngineExporter(OnnxExporter):
    """A plain TensorRT engine, built from the verified ONNX, and a JSON file that describes it."""

    runtime: Runtime | None = None
    min_batch: Count = 1
    opt_batch: Count | None = None  # left out, min_batch
    max_batch: Count = 64

    def write(self, actor: Actor, path: Path) -> None:
        batch = BatchProfile(self.min_batch, self.opt_batch or self.min_batch, self.max_batch)
        builder = find_builder(self.runtime)
        engine = builder.build(*self.convert(actor), batch)
        path.write_bytes(engine.plan)
        sidecar_of(path).write_text(json.dumps(engine.description, indent=2) + "\n")
