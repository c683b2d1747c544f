"""Reads a model from the hub or a folder: safetensors only, and never its code."""

import copy
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from rlkit.common.allowance import allowing
from rlkit.common.errors import BackboneError, ConfigError, RlkitError, require

_ATTENTION = {"full_attention", "sliding_attention"}
_NO_LIMIT = 2**20  # for a config that states none


class Source:
    """The files of one model. Each part is read when it is first needed."""

    def __init__(self, name: str, revision: str | None, layers: int | None) -> None:
        self.name, self.revision, self.layers = name, revision, layers

    @cached_property
    def config(self) -> Any:
        config = self._read("AutoConfig")
        # A config can ask for kernels by their name on the hub, which would be fetched and run.
        config._attn_implementation = config._experts_implementation = None
        text = config.get_text_config()
        kinds = getattr(text, "layer_types", None)
        if config.is_encoder_decoder or set(kinds or ()) - _ATTENTION:
            raise unsupported(self.name, "not all of its layers are causal self-attention")
        if self.layers is not None:
            if self.layers > text.num_hidden_layers:
                raise ConfigError(
                    f"layers is {self.layers}, but {self.name} has {text.num_hidden_layers}. "
                    "Give no more than that."
                )
            text.num_hidden_layers = self.layers
            if kinds:
                text.layer_types = kinds[: self.layers]
        return config

    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = self._read("AutoTokenizer")
        if len(tokenizer) <= len(tokenizer.added_tokens_decoder):
            raise BackboneError(f"{self.name} has no tokenizer. Save one beside the weights.")
        return tokenizer

    @cached_property
    def limit(self) -> int:
        """The longest context in which a token's keys do not depend on how many follow it."""
        text = self.config.get_text_config()
        rope = getattr(text, "rope_parameters", None) or {}
        if rope.get("rope_type") == "longrope":
            return rope["original_max_position_embeddings"]
        return getattr(text, "max_position_embeddings", None) or _NO_LIMIT

    def skeleton(self) -> torch.nn.Module:
        """The model's modules, with shapes but no weights."""
        with self._quietly() as transformers, torch.device("meta"):
            return transformers.AutoModelForCausalLM.from_config(
                copy.deepcopy(self.config), trust_remote_code=False
            )

    def network(self, dtype: torch.dtype, quantize: str | None, device: str) -> Any:
        self._check_files()
        options = {"quantization_config": _quantization(quantize, dtype)} if quantize else {}
        network, report = self._read(
            "AutoModelForCausalLM",
            config=copy.deepcopy(self.config),
            dtype=dtype,
            device_map=device,
            use_safetensors=True,
            use_kernels=False,  # or on a GPU it would fetch code from the hub, for inference alone
            output_loading_info=True,
            **options,
        )
        if missing := sorted(report["missing_keys"]):
            raise BackboneError(
                f"{self.name} lacks {len(missing)} weights, such as {missing[0]}, which would be "
                "random. Name a whole causal language model."
            )
        return network.eval().requires_grad_(False)

    def _check_files(self) -> None:
        """With `use_safetensors`, transformers still reads a pickle that a model's JSON names."""
        names = [getattr(self.config, "transformers_weights", None) or ".safetensors"]
        with self._quietly() as transformers:
            find = partial(
                transformers.utils.cached_file,
                self.name,
                revision=self.revision,
                _raise_exceptions_for_missing_entries=False,
                _raise_exceptions_for_connection_errors=False,
            )
            if find("adapter_config.json"):
                raise ValueError("it has a PEFT adapter, whose config can name code. Merge that.")
            if index := find("model.safetensors.index.json"):
                names += json.loads(Path(index).read_bytes())["weight_map"].values()
            if others := [name for name in names if not name.endswith(".safetensors")]:
                raise ValueError(f"it names {others[0]!r:.80} for its weights.")

    def _read(self, part: str, **options: Any) -> Any:
        if self.revision is not None and Path(self.name).is_dir():
            raise ConfigError(f"{self.name} is a folder, which has no revision. Leave it out.")
        if self.name.startswith(("/", ".")) and not Path(self.name).is_dir():
            raise BackboneError(f"{self.name!r} could not be loaded: there is no such folder.")
        with self._quietly() as transformers:
            return getattr(transformers, part).from_pretrained(
                self.name, revision=self.revision, trust_remote_code=False, **options
            )

    @contextmanager
    def _quietly(self) -> Iterator[Any]:
        transformers = require("transformers", "language")
        hub = require("huggingface_hub.constants", "language")
        log = transformers.utils.logging
        level, bars = log.get_verbosity(), log.is_progress_bar_enabled()
        telemetry, hub.HF_HUB_DISABLE_TELEMETRY = hub.HF_HUB_DISABLE_TELEMETRY, True  # type: ignore[attr-defined]
        try:
            with warnings.catch_warnings(action="ignore"), allowing():
                log.set_verbosity(logging.CRITICAL)
                log.disable_progress_bar()
                yield transformers
        except RlkitError:
            raise
        except Exception as error:
            raise BackboneError(
                f"{self.name!r} could not be loaded: {str(error).strip():.400}\nName a causal "
                "model, on the hub or in a folder, that has safetensors and no code of its own."
            ) from error
        finally:
            hub.HF_HUB_DISABLE_TELEMETRY = telemetry  # type: ignore[attr-defined]
            log.set_verbosity(level)
            if bars:
                with warnings.catch_warnings(action="ignore"):
                    log.enable_progress_bar()


def unsupported(name: str, why: str) -> BackboneError:
    return BackboneError(
        f"{name} cannot be run from a shared cache: {why}. Choose a model like Llama or Qwen, or "
        "serve this one and use a remote backbone."
    )


def _quantization(quantize: str, dtype: torch.dtype) -> Any:
    require("bitsandbytes", "quantize")
    settings = require("transformers", "language").BitsAndBytesConfig
    if quantize == "int8":
        logging.getLogger("bitsandbytes.autograd._functions").addFilter(_not_about_casts)
        # With a threshold, a token's result would depend on the outliers of others in its pass.
        return settings(load_in_8bit=True, llm_int8_threshold=0.0)
    return settings(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype)


def _not_about_casts(record: logging.LogRecord) -> bool:
    """bitsandbytes repeats that warning for every layer of every pass."""
    return "inputs will be cast" not in str(record.msg)
