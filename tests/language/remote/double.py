"""A scripted server on loopback, for the faults that llama.cpp cannot be made to show."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from rlkit.common.dialogue import Message
from rlkit.language import AnthropicBackbone, OpenAIBackbone

READ, WRITTEN = 20, 5  # the tokens of every reply
PRICES = {"input": 2.0, "output": 10.0}
COST = (READ * PRICES["input"] + WRITTEN * PRICES["output"]) / 1e6


def ask(text):
    return [Message("user", text)]


def backbone_for(protocol, url, model="model", **options):
    if protocol == "openai":
        return OpenAIBackbone(model, base_url=f"{url}/v1", **options)
    return AnthropicBackbone(model, base_url=url, **options)


def echo(call):
    """A reply that both protocols can read, which repeats the last message."""
    text = call.body["messages"][-1]["content"]
    usage = {"prompt_tokens": READ, "completion_tokens": WRITTEN}
    usage |= {"input_tokens": READ, "output_tokens": WRITTEN}
    blocks = [{"type": "text", "text": text}]
    call.answer(
        200, {"choices": [{"message": {"content": text}}], "content": blocks, "usage": usage}
    )


def answer(status, body, headers=None):
    return lambda call: call.answer(status, body, headers)


def error(status, message="No", headers=None):
    return answer(status, {"error": {"message": message}}, headers)


def hang(call):
    call.server.over.wait()


def drop(call):
    pass


def trickle(call):
    call.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
    while not call.server.over.wait(0.01):
        call.wfile.write(b" ")


class Call(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        with self.server.lock:
            self.server.calls.append(self)
            step = self.server.script.pop(0) if self.server.script else self.server.otherwise
        with suppress(ConnectionError):
            step(self)

    def answer(self, status, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response_only(status)
        usual = {"content-type": "application/json", "content-length": len(data)}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)


class Double(ThreadingHTTPServer):
    """Meets each call with the next step of `script`, and after that with `otherwise`."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Call)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.otherwise, self.calls = [], echo, []
        self.lock, self.over = threading.Lock(), threading.Event()


@contextmanager
def serving():
    with Double() as double:
        threading.Thread(target=double.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield double
        finally:
            double.over.set()
            double.shutdown()
