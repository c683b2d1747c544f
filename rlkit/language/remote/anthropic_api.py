"""Anthropic's Messages API."""

from typing import Any

from rlkit.language.remote.base import RemoteBackbone
from rlkit.language.remote.messages import Reply, Request, text_of
from rlkit.language.remote.wire import Wire


class Messages(Wire):
    package = "anthropic"
    seed_field = None

    def client(self, sdk: Any, **options: Any) -> Any:
        return sdk.AsyncAnthropic(open_telemetry=False, **options)

    def fields(self, request: Request) -> dict[str, Any]:
        messages = request.messages()
        return {
            "system": messages.pop(0)["content"] if messages[0]["role"] == "system" else None,
            "messages": messages,
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "stop_sequences": request.stops(blank=False),
            # Anthropic caches only when asked to, and charges extra for it.
            "cache_control": {"type": "ephemeral"} if self.cache_is_priced else None,
        }

    async def post(self, client: Any, model: str, fields: dict[str, Any]) -> Any:
        required = {name: fields.pop(name) for name in ("messages", "max_tokens")}
        create = client.messages.with_raw_response.create
        return await create(model=model, **required, extra_body=fields)

    def read(self, body: Any) -> Reply:
        usage = body["usage"]
        reused = usage.get("cache_read_input_tokens") or 0
        written = usage.get("cache_creation_input_tokens") or 0
        return Reply(
            text_of(body["content"]),
            context=usage["input_tokens"] + reused + written,
            reused=reused,
            cache_written=written,
            output=usage["output_tokens"],
        )


class AnthropicBackbone(RemoteBackbone):
    """A model behind Anthropic, or behind another server with its Messages API."""

    wire = Messages
