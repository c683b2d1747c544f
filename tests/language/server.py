"""A real llama.cpp server on loopback, with the test model.

By hand, `python -m tests.language.server`. In a test:

with llama_server() as server:
    OpenAIBackbone(server.model, base_url=server.openai_url)
    AnthropicBackbone(server.model, base_url=server.url)
"""

import argparse
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock

from tests.language.support import MODEL

BUILD = Path(__file__).parents[2] / "build"
ALIAS = "smollm2"


@dataclass(frozen=True)
class Server:
    url: str  # the base URL of Anthropic's protocol
    process: subprocess.Popen
    model: str = ALIAS

    @property
    def openai_url(self):
        return f"{self.url}/v1"


@contextmanager
def llama_server(*, context=4096, slots=1, threads=1, port=0, api_key=None, weights="Q8_0"):
    """Yields a Server that is ready. Each of its `slots` has `context` tokens and its own cache."""
    binary, port = find_binary(), port or free_port()
    options = {
        "--model": converted(weights),
        "--alias": ALIAS,
        "--host": "127.0.0.1",
        "--port": port,
        "--ctx-size": context * slots,
        "--parallel": slots,
        "--threads": threads,
        "--cache-ram": 512,
        **({"--api-key": api_key} if api_key else {}),
    }
    command = [binary, "--offline", "--no-webui", "--no-warmup"]
    command += [str(word) for pair in options.items() for word in pair]
    env = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
    env |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
    with tempfile.TemporaryFile("a+", errors="replace") as log:
        process = subprocess.Popen(
            command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            deadline = time.monotonic() + 300
            while not is_ready(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"llama-server did not start:\n{log.read()[-2000:]}")
                time.sleep(0.05)
            yield Server(f"http://127.0.0.1:{port}", process)
        finally:
            process.kill()
            process.wait()


def find_binary():
    folders = os.pathsep.join([str(BUILD / "llama" / "bin"), os.environ.get("PATH", "")])
    if binary := shutil.which("llama-server", path=folders):
        return binary
    give_up = pytest.fail if os.environ.get("RLKIT_REQUIRE_LLAMA") == "1" else pytest.skip
    give_up("llama-server is not in build/llama/bin or on PATH: run .ci/llama-cpp")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_ready(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def converted(weights="Q8_0"):
    """The test model as a GGUF file with Q8_0, F16 or F32 matrices, made once."""
    path = BUILD / "gguf" / f"{MODEL.partition('/')[2]}-{weights}.gguf"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            _write_gguf(path.with_suffix(".part"), weights)
            path.with_suffix(".part").replace(path)
    return path


def _write_gguf(path, weights):
    import gguf
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    config, tokenizer, chat = (
        json.loads(Path(hf_hub_download(MODEL, f"{name}.json")).read_bytes())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads, layers = config["num_attention_heads"], config["num_hidden_layers"]
    head_size = config["hidden_size"] // heads
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if t in special else kinds.NORMAL for t in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, tensor in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # transformers rotates a head's two halves together, and llama.cpp its adjacent rows.
            tensor = tensor.unflatten(0, (-1, 2, head_size // 2)).transpose(1, 2).flatten(0, 2)
        kind = gguf.GGMLQuantizationType[weights if tensor.ndim == 2 else "F32"]
        data = gguf.quantize(tensor.float().numpy(), kind)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main():
    parser = argparse.ArgumentParser(description="Serves the test model on loopback, until Ctrl-C.")
    parser.add_argument("--port", type=int, default=0, help="by default, any free one")
    parser.add_argument("--context", type=int, default=4096, help="tokens for each slot")
    parser.add_argument("--slots", type=int, default=1, help="requests served at once")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--weights", choices=["Q8_0", "F16", "F32"], default="Q8_0")
    options = vars(parser.parse_args())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), llama_server(**options) as server:
            print(f"{server.model}: openai {server.openai_url}, anthropic {server.url}", flush=True)
            sys.exit(server.process.wait())
    except (pytest.skip.Exception, pytest.fail.Exception, RuntimeError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
