"""A server's address, and which key may go to it.

The address and the variable's name can come from a stranger's checkpoint, so they never suffice to
send a key. Nor does an error repeat either before it is known to hold no key.
"""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from typing import Any

from rlkit.common.errors import BackboneError, ConfigError
from rlkit.language.remote.providers import PROVIDERS, Provider

GRANTS = "RLKIT_SEND_KEYS"
# Narrow on purpose: no parser can find another host in what this accepts.
_URL = re.compile(
    r"(https?)://([\w.-]+|\[[0-9a-f:]+\])(?::([1-9]\d{0,4}))?(/[\w./~%-]*)?", re.ASCII | re.I
)
_NAME = re.compile(r"[A-Z_][A-Z0-9_]*")
_PLAIN_HEADERS = {
    *("accept", "accept-encoding", "connection", "content-length", "content-type", "host"),
    *("anthropic-version", "user-agent", "x-stainless-raw-response"),
}


class Endpoint:
    def __init__(self, url: str, key_env: str | None) -> None:
        if re.search("[@?#]", url):
            raise ConfigError(
                "base_url has a user, a password or a query, which would be saved in checkpoints. "
                "Remove it, put the key in an environment variable, and name that in api_key_env."
            )
        if not (parts := _split(url)):
            raise ConfigError(
                "base_url is not an http or https URL. Write it like http://127.0.0.1:8080/v1."
            )
        if key_env is not None and not _NAME.fullmatch(key_env):
            raise ConfigError(
                "api_key_env is not the name of an environment variable, in capitals. A key given "
                "here would be saved in checkpoints: export it, and give a name like MY_API_KEY."
            )
        self.url = url
        self.origin, self.host = parts
        self.provider = PROVIDERS.get(self.origin, Provider())
        self.key_env = key_env or self.provider.key_env

    @property
    def is_loopback(self) -> bool:
        address = _address(self.host)
        return address.is_loopback if address else self.host == "localhost"

    def credentials(self) -> "Credentials":
        name, headers = self.key_env, self.provider.account_headers
        if name is None:
            return Credentials("", headers)
        if name != self.provider.key_env and (name, self.origin) not in _grants():
            raise BackboneError(
                f"The backbone would send the variable {name} to {self.origin}, which has not been "
                f"allowed on this machine. If you trust that server with it, set "
                f"{GRANTS}={name}={self.origin} in the environment."
            )
        key = os.environ.get(name, "").strip()
        if not re.fullmatch(r"[!-~]+", key):
            fault = "has spaces or characters outside ASCII" if key else "is not set"
            raise BackboneError(
                f"The variable {name} {fault}. Set it to the key for {self.origin}."
            )
        return Credentials(key, headers)


@dataclass(frozen=True)
class Credentials:
    key: str = field(repr=False)  # empty if there is none
    account_headers: tuple[str, ...]

    async def sign(self, request: Any) -> None:
        """Adds the key, and removes what a client took from the environment on its own."""
        for name in set(request.headers) - _PLAIN_HEADERS - set(self.account_headers):
            del request.headers[name]
        if self.key:
            request.headers["authorization"] = f"Bearer {self.key}"

    def scrubbed(self, text: str) -> str:
        """`text` without the words that quote the key, whole, in part or starred out."""
        size = min(len(self.key), 8)
        pieces = {self.key[i : i + size] for i in range(len(self.key) - size + 1)} | {"****"}

        def hidden(word: re.Match[str]) -> str:
            return "[key]" if any(piece in word[0] for piece in pieces) else word[0]

        return re.sub(r"\S+", hidden, text) if self.key else text


def _split(url: str) -> tuple[str, str] | None:
    """The origin, without a default port, and the host."""
    if not (match := _URL.fullmatch(url)) or int(match[3] or 0) >= 2**16:
        return None
    scheme, host, port = match[1].lower(), match[2].lower(), match[3]
    if re.fullmatch(r"[\d.]+|\[.*", host) and not _address(host):
        return None
    is_default = port in (None, "443" if scheme == "https" else "80")
    return f"{scheme}://{host}" + ("" if is_default else f":{port}"), host


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None


def _grants() -> set[tuple[str, str]]:
    grants = set()
    for entry in os.environ.get(GRANTS, "").replace(",", " ").split():
        name, _, url = entry.partition("=")
        if not _NAME.fullmatch(name) or not (parts := _split(url)):
            raise ConfigError(
                f"{GRANTS} has an entry that is not NAME=URL. "
                "Write it like MY_API_KEY=https://example.com,OTHER_KEY=http://127.0.0.1:8080."
            )
        grants.add((name, parts[0]))
    return grants
