"""What went wrong with a request, and what can be done about it."""

import re
from dataclasses import dataclass
from typing import Any, Literal, get_args

from rlkit.language.remote.backoff import retry_after

Omissible = Literal["temperature", "stop", "seed"]
_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|prompt is too long"
    r"|exceeds the maximum (number of tokens|allowed length)",
    re.IGNORECASE,
)
# llama.cpp's answer when the model's output is not valid UTF-8. It quotes that output.
_GARBLED = re.compile(r"Failed to parse input at pos \d+: (.*)", re.DOTALL)


@dataclass(frozen=True)
class Fault:
    problem: str  # completes "The server ..."
    advice: str
    remedy: Literal["retry", "shorten", "salvage"] | None = None
    said: str = ""  # in the server's or the client's words
    wait: float = 0.0
    maybe_billed: bool = False
    reached: bool = True


def slow(timeout: float) -> Fault:
    advice = "Raise timeout, or lower max_concurrent."
    return Fault(f"gave no answer within {timeout:g} s", advice, "retry", maybe_billed=True)


def malformed(body: str) -> Fault:
    problem = "sent something that is not a reply with counts of tokens"
    advice = "Check that base_url is its API, and that it speaks this backbone's protocol."
    return Fault(problem, advice, "retry", body, maybe_billed=True)


def disconnected(cause: BaseException) -> Fault:
    said, advice = str(cause), "Check base_url, and that the server is running."
    if type(cause).__name__ in ("ConnectError", "ConnectTimeout", "ProxyError"):
        return Fault("cannot be reached", advice, "retry", said, reached=False)
    return Fault("dropped the connection", advice, "retry", said, maybe_billed=True)


def refused(response: Any, model: str, key_env: str | None) -> Fault:
    """The fault in a response with an error status."""
    status, said = response.status_code, _message(response)
    code = f"(HTTP {status})"
    if status == 500 and (garbled := _GARBLED.match(said)):
        return Fault("could not decode the output", "", "salvage", garbled[1], maybe_billed=True)
    if status == 402 or "insufficient_quota" in response.text:
        return Fault(f"says that the account has no credit {code}", "Add some.", said=said)
    if status in (408, 409, 429) or status >= 500:
        problem, advice = (
            ("is limiting the rate of requests", "Lower max_concurrent, or go on later.")
            if status == 429
            else ("failed", "Look at its log, or go on later.")
        )
        wait = retry_after(response.headers)
        return Fault(f"{problem} {code}", advice, "retry", said, wait, maybe_billed=status == 504)
    if status in (401, 403) or re.search("api[ _]key", said, re.IGNORECASE):
        if key_env:
            return Fault(f"refused the key in {key_env} {code}", "Check that key.", said=said)
        advice = "Put it in an environment variable, and name that in api_key_env."
        return Fault(f"wants a key {code}", advice, said=said)
    if status == 413 or _TOO_LONG.search(said):
        advice = "Lower max_tokens, or use a model or server with a longer context."
        return Fault(f"has no room for even the shortest chat {code}", advice, "shorten", said)
    if status < 400:
        advice = "No redirect is followed, so give the final address as base_url."
        return Fault(f"redirects {code}", advice, said=response.headers.get("location", ""))
    for name in get_args(Omissible):
        if re.search(rf"(?<![a-z]){name}(?![a-z])", said):
            advice = f"Change its value, or if the model takes none, add {name!r} to omit."
            return Fault(f"refused {name} {code}", advice, said=said)
    if status == 404 or re.search(r"(invalid|unknown) model|model.* not (exist|found)", said, re.I):
        advice = "Check model and base_url, which usually ends in /v1 for OpenAI's protocol only."
        return Fault(f"has no model {model!r}, or no such path {code}", advice, said=said)
    return Fault(f"refused the request {code}", "Check model and extra_body.", said=said)


def _message(response: Any) -> str:
    try:
        body = response.json()
        body = body[0] if isinstance(body, list) else body  # as Gemini's is
        message = body.get("error", body)["message"]
    except (ValueError, LookupError, TypeError, AttributeError):
        return response.text
    return message if isinstance(message, str) else response.text
