"""The objects of an OpenAPI document, with the fields that a draft reads."""

from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from callgate.review.drafting.definitions import DraftError


class Parameter(Struct):
    name: str
    place: Literal["path", "query", "header", "cookie"] = field(name="in")
    required: bool = False
    description: str | None = None
    schema: dict[str, Any] | bool = {}
    style: str | None = None
    explode: bool | None = None
    content: Any = None


class Body(Struct):
    content: dict[str, dict[str, Any] | None] = {}
    required: bool = False


class Server(Struct):
    url: str
    variables: dict[str, dict[str, Any]] = {}


class Scheme(Struct):
    type: str
    scheme: str = "bearer"
    name: str = ""
    place: str = field(name="in", default="")


class Operation(Struct, rename="camel"):
    operation_id: str | None = None
    summary: str | None = None
    description: str | None = None
    parameters: list[Any] | None = None
    request_body: Any = None
    security: list[dict[str, Any]] | None = None
    servers: list[Server] | None = None


def parsed[T](value: Any, kind: type[T], what: str) -> T:
    try:
        return msgspec.convert(value, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise DraftError(f"{what} is not valid OpenAPI: {error}") from None
