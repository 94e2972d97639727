"""Turn what a model sent into one plain JSON object, read exactly or refused."""

import math
import sys
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any, Final, Literal

from jiter import LosslessFloat, from_json
from msgspec.json import Encoder

canonical: Final[Callable[[Any], bytes]] = Encoder(order="sorted").encode
"""Parsed arguments as compact JSON with sorted keys: equal arguments give equal bytes."""

_FINISHED: Final = frozenset({str, int, bool, type(None)})  # as jiter gives them, these need no more work
_TOO_MANY_DIGITS: Final = 10**4300  # Python will not write such an integer as text

_REPEATED_KEY: Final = "an object has the same key twice"
_INEXACT: Final = "a number is not finite, or cannot be read exactly"
_NOT_UNICODE: Final = "a string is not valid Unicode"

# jiter's own messages can quote the input, so they only choose one of these.
_SYNTAX_FAULTS: Final = {
    "Detected duplicate key": _REPEATED_KEY,
    "EOF": "the JSON ends too early",
    "trailing characters": "there is more text after the JSON",
    "trailing comma": "a comma has nothing after it",
    "key must be a string": "a key is not in double quotes",
    "expected `:`": "a colon is missing",
    "expected `,`": "a comma or a closing bracket is missing",
    "expected": "a JSON value was expected",
    "control character": "a string has an unescaped line break or control character",
    "invalid escape": "a string has an invalid backslash escape",
    "invalid number": "a number is not written as JSON requires",
    "number out of range": _INEXACT,
    "invalid unicode": _NOT_UNICODE,
    "lone leading surrogate": _NOT_UNICODE,
    "unexpected end of hex escape": _NOT_UNICODE,
}


class BadArguments(ValueError):
    """The arguments cannot be read. `message` is for the model, and quotes nothing that it sent."""

    def __init__(
        self, code: Literal["too_large", "malformed_arguments"], message: str, encoded_twice: bool = False
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.encoded_twice = encoded_twice  # the text was one JSON string


def parse_arguments(raw: object, max_size: int, max_depth: int) -> dict[str, Any]:
    """Read JSON text, UTF-8 bytes or a mapping into a new dict. Blank text and None give `{}`.

    `max_size` is in bytes, of the text or of a mapping's compact JSON. The object itself is level 1.
    """
    if type(raw) is not str and not isinstance(raw, (str, bytes, bytearray)):
        return {} if raw is None else _copy_mapping(raw, max_size, max_depth)
    if len(raw) > max_size:
        raise _too_long(max_size)
    try:
        data = raw.encode() if isinstance(raw, str) else bytes(raw)
        if len(data) > max_size:
            raise _too_long(max_size)
        parsed = from_json(
            data,
            cache_mode="keys",
            allow_inf_nan=False,
            catch_duplicate_keys=True,
            float_mode="lossless-float",
        )
    except BadArguments:
        raise
    except ValueError as error:
        if not raw.strip():
            return {}
        raise _syntax_fault(error, max_depth) from None
    if type(parsed) is not dict:
        if type(parsed) is str:
            raise _malformed("they are a JSON string, not an object", encoded_twice=True)
        raise _malformed("they are not a JSON object")
    for value in parsed.values():
        if type(value) not in _FINISHED:
            return (
                parsed if _is_finished(parsed, max_depth) else _Walk(max_size, max_depth).mapping(parsed, 1)
            )
    return parsed


def parse_value(text: str, levels: int) -> Any:
    """Read any JSON value, nested at most `levels` deep, as strictly as arguments are read."""
    try:
        data = text.encode()
        parsed = from_json(data, allow_inf_nan=False, catch_duplicate_keys=True, float_mode="lossless-float")
    except ValueError as error:
        raise _syntax_fault(error, levels) from None
    return parsed if type(parsed) in _FINISHED else _Walk(sys.maxsize, levels).value(parsed, 1)


def _is_finished(parsed: dict[str, Any], max_depth: int) -> bool:
    """Whether what jiter gave is shallow enough and has no number left to read, and so needs no copy."""
    level: list[Any] = [parsed]
    for _ in range(max_depth):
        level = [
            item
            for holder in level
            for item in (holder.values() if type(holder) is dict else holder)
            if type(item) not in _FINISHED
        ]
        if not level or LosslessFloat in map(type, level):
            break
    return not level


def _copy_mapping(raw: object, max_size: int, max_depth: int) -> dict[str, Any]:
    try:
        if not isinstance(raw, Mapping):
            raise _malformed("they are not a JSON object")
        arguments = _Walk(max_size, max_depth).mapping(raw, 1)
        size = len(canonical(arguments))
    except BadArguments:
        raise
    except UnicodeError:
        raise _malformed(_NOT_UNICODE) from None
    except Exception:  # a mapping is foreign code, and may raise anything
        raise _malformed("they could not be read") from None
    if size > max_size:
        raise _too_long(max_size)
    return arguments


class _Walk:
    """Copies a value into plain JSON types.

    Each part is charged no more than its size as JSON, which stops a huge or endlessly shared value early.
    """

    __slots__ = ("max_depth", "max_size", "size")

    def __init__(self, max_size: int, max_depth: int) -> None:
        self.max_size = max_size
        self.max_depth = max_depth
        self.size = 0

    def value(self, value: Any, level: int) -> Any:
        kind = type(value)
        if kind is str:
            self.size += len(value) + 2
        elif kind is int:
            if abs(value) >= _TOO_MANY_DIGITS:
                raise _malformed(_INEXACT)
            self.size += value.bit_length() // 4
        elif kind is dict:
            return self.mapping(value, level)
        elif kind is list:
            return self.sequence(value, level)
        elif kind is not bool and value is not None:
            return self.unusual(value, level)
        if self.size > self.max_size:
            raise _too_long(self.max_size)
        return value

    def unusual(self, value: Any, level: int) -> Any:
        # The base classes' methods are called, since a subclass can override its own.
        if type(value) is LosslessFloat:
            return self.number(bytes(value).decode())
        if isinstance(value, float):
            return self.number(float.__repr__(value))
        if isinstance(value, Decimal):
            return self.number(Decimal.__str__(value))
        if isinstance(value, str):
            return self.value(str.__str__(value), level)
        if isinstance(value, int):
            return self.value(int.__int__(value), level)
        if isinstance(value, Enum):
            return self.value(value.value, level)
        if isinstance(value, (list, tuple)):
            return self.sequence(value, level)
        if isinstance(value, Mapping):
            return self.mapping(value, level)
        raise _malformed("a value has no JSON form")

    def number(self, text: str) -> int | float:
        number = _exact_number(text)
        if type(number) is int:
            self.charge(number.bit_length() // 4)  # 1e300 is short only until it is written out
        return number

    def mapping(self, value: Mapping[Any, Any], level: int) -> dict[str, Any]:
        if level > self.max_depth:
            raise _too_deep(self.max_depth)
        copy = {}
        for written, item in value.items():
            key = written if type(written) is str else self.value(written, level + 1)
            if type(key) is not str:
                raise _malformed("a key is not a string")
            if key in copy:
                raise _malformed(_REPEATED_KEY)
            self.size += len(key) + 1
            if self.size > self.max_size:
                raise _too_long(self.max_size)
            copy[key] = self.value(item, level + 1)
        return copy

    def sequence(self, value: list[Any] | tuple[Any, ...], level: int) -> list[Any]:
        if level > self.max_depth:
            raise _too_deep(self.max_depth)
        self.charge(len(value))
        return [self.value(item, level + 1) for item in value]

    def charge(self, size: int) -> None:
        self.size += size
        if self.size > self.max_size:
            raise _too_long(self.max_size)


def _exact_number(text: str) -> int | float:
    """A whole number as an exact int, and a fraction as a float that is still a fraction."""
    try:
        nearest = float(text)
        if math.isfinite(nearest):
            if not nearest.is_integer():
                return nearest
            exact = Decimal(text)
            if (whole := int(exact)) == exact:
                return whole
    except ArithmeticError, ValueError:
        pass
    raise _malformed(_INEXACT)


def _syntax_fault(error: ValueError, max_depth: int) -> BadArguments:
    if isinstance(error, UnicodeError):
        return _malformed(_NOT_UNICODE)
    cause, found, place = str(error).rpartition(" at line ")
    if cause.startswith("recursion limit"):
        return _too_deep(max_depth)
    fault = next((ours for its, ours in _SYNTAX_FAULTS.items() if cause.startswith(its)), "they are not JSON")
    return _malformed(f"{fault} (line {place.replace(' column', ', column')})" if found else fault)


def _malformed(fault: str, encoded_twice: bool = False) -> BadArguments:
    message = f"The arguments cannot be read: {fault}. Call again with one complete JSON object."
    return BadArguments("malformed_arguments", message, encoded_twice)


def _too_long(max_size: int) -> BadArguments:
    return BadArguments("too_large", f"The arguments are over {max_size:,} bytes. Call again with less data.")


def _too_deep(max_depth: int) -> BadArguments:
    message = f"The arguments are nested more than {max_depth} levels deep. Call again with flatter data."
    return BadArguments("too_large", message)
