"""What a protocol has to supply."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from rlkit.language.remote.messages import Reply, Request
from rlkit.language.remote.providers import Provider


@dataclass(frozen=True)
class Wire(ABC):
    package: ClassVar[str]  # of the official client

    provider: Provider
    cache_is_priced: bool

    @property
    @abstractmethod
    def seed_field(self) -> str | None: ...

    @abstractmethod
    def client(self, sdk: Any, **options: Any) -> Any: ...

    @abstractmethod
    def fields(self, request: Request) -> dict[str, Any]:
        """The request's body, apart from the model. A field that is None is left out."""

    @abstractmethod
    async def post(self, client: Any, model: str, fields: dict[str, Any]) -> Any:
        """The client's raw response."""

    @abstractmethod
    def read(self, body: Any) -> Reply:
        """May fail on a malformed body in any way that indexing it does."""
