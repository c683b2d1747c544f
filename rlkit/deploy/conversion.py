"""From a trained actor to an ONNX file that has been checked, and describes itself."""

import json
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import torch

from rlkit.common.errors import ConfigError, ExportError, require
from rlkit.common.network import seeded
from rlkit.deploy.answers import Answer, answers_to
from rlkit.deploy.checksum import seal
from rlkit.deploy.description import METADATA_KEY, Description
from rlkit.deploy.exporting import Trained
from rlkit.deploy.graph import PolicyGraph
from rlkit.deploy.policy import DeployedPolicy, Run
from rlkit.deploy.precision import Precision, narrow
from rlkit.deploy.report import Verification
from rlkit.deploy.session import OnnxSession, import_onnxruntime
from rlkit.deploy.tracing import OPSET, trace
from rlkit.deploy.trials import made_up_trials, real_trials
from rlkit.deploy.verification import Verifier
from rlkit.kernels import references

TOLERANCES: dict[Precision, float] = {"fp32": 1e-4, "fp16": 0.02, "int8": 0.2}
_TRACING_FAULT = (
    "Look for a module that is random in eval mode, keeps state between calls, or branches on the "
    "batch size. If this is only rounding, raise tolerance."
)
_ENGINE_FAULT = "If this is only rounding, raise tolerance. Or else use another runtime, or .onnx."
_NARROWING_FAULT = "Use a wider precision, or raise tolerance and look at the change in return."


class Conversion:
    """Traces the actor, holds the FP32 graph to it, and then narrows the graph if asked."""

    def __init__(
        self,
        trained: Trained,
        masked: bool,
        samples: bool,
        precision: Precision,
        tolerance: float | None,
    ) -> None:
        import_onnxruntime()
        for package in ("onnx", "onnxscript"):
            require(package, "onnx")
        if precision != "fp32" and trained.observations is None:
            raise ConfigError(
                f"precision={precision!r} is calibrated and checked on real observations, but "
                "there are none. Train the agent first, or pass observations=."
            )
        self._trained, self._precision = trained, precision
        self._tolerance = tolerance or TOLERANCES[precision]
        with references("the policy is being exported"), seeded(0), torch.no_grad():
            graph = self._graph = PolicyGraph(trained.actor, masked, samples)
            # Before tracing, which may touch the state of the graph's modules.
            made_up = answers_to(graph, made_up_trials(graph.actor, graph.signature))
            real = answers_to(graph, real_trials(trained.observations, graph.signature))
            self._answers: list[Answer] = real or made_up
            self._model = trace(graph)
        exact = self._tolerance if precision == "fp32" else TOLERANCES["fp32"]
        Verifier(graph, exact, _TRACING_FAULT).check(self._on_the_cpu(), real + made_up)
        if precision != "fp32":
            self._model = narrow(self._model, precision, [answer.feed for answer in real])
        versions = {"opset": OPSET, **{name: version(name) for name in ("torch", "onnx")}}
        self._description = Description(graph.signature, precision, None, trained.env, versions)

    def verify(self, episodes: int, engine: Run | None = None, batch: int = 1) -> Verification:
        """Measures the finished graph on ONNX Runtime, or else an engine built from it.

        Some rows also go through singly and in batches of `batch`, which may take other kernels.
        """
        run, trained = engine or self._on_the_cpu(), self._trained
        narrowed = self._precision != "fp32"
        advice = _NARROWING_FAULT if narrowed else _ENGINE_FAULT
        resized = [answer.resized(rows) for answer in self._answers[:8] for rows in {1, batch}]
        verifier = Verifier(self._graph, self._tolerance, advice, narrowed)
        verifier.check(run, self._answers, again=resized)
        if narrowed:
            verifier.check_share()
        result = Verification(
            ran="engine" if engine else "onnx",
            observations=verifier.rows,
            real=trained.observations is not None,
            tolerance=self._tolerance,
            max_error=verifier.max_error,
            equal_share=verifier.equal_share,
        )
        if not episodes:
            return result
        if trained.compare is None:
            raise ConfigError("episodes needs an env, which an actor lacks. Use agent.export.")
        ours, theirs = trained.compare(DeployedPolicy(self._description, run), episodes)
        return replace(result, episodes=episodes, agent_return=ours, file_return=theirs)

    def described(self, verification: Verification | None) -> dict[str, Any]:
        return replace(self._description, verification=verification).to_json()

    def file(self, verification: Verification | None) -> bytes:
        model = self._model
        model.ClearField("metadata_props")
        model.metadata_props.add(key=METADATA_KEY, value=json.dumps(self.described(verification)))
        return seal(model)

    def _on_the_cpu(self) -> Run:
        def worded(call: Callable, argument: object) -> Any:
            try:
                return call(argument)
            except Exception as error:
                raise ExportError(
                    f"ONNX Runtime cannot run the exported graph: {error!s:.400}\nA node's name "
                    "starts with its module's. Write that step with other operators, in float32."
                ) from error

        session = worded(OnnxSession, self._model.SerializeToString())
        return lambda feed: worded(session.run, feed)
