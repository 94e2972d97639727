"""What makes two calls identical."""

import reprlib
from collections.abc import Callable, Iterable
from hashlib import sha256
from json import dumps
from typing import Any

from callgate.checks.arguments import canonical
from callgate.policy.paths import EVERY, ValuePath

_HASHED_TEXT = 1 << 20


def digester(
    name: str,
    ignore: Iterable[ValuePath] = (),
    without_defaults: Callable[[dict[str, Any]], Any] | None = None,
) -> Callable[[dict[str, Any]], str]:
    """A function from the tool's arguments to a digest that identical calls share."""
    prefix = dumps(name).encode()
    ignored = tuple(path.steps[1:] for path in ignore)

    def digest(arguments: dict[str, Any]) -> str:
        for steps in ignored:
            arguments = _without(arguments, steps)
        if without_defaults:
            arguments = without_defaults(arguments)
        return sha256(prefix + canonical(arguments)).hexdigest()

    return digest


def digest_of(value: Any) -> str:
    return sha256(canonical(value)).hexdigest()


def text_digest(*values: object) -> str:
    """For what did not parse. It may be anything, of any size, so the work is bounded."""
    digest = sha256()
    for value in values:
        if not isinstance(value, (str, bytes)):
            value = _sketch(value)
        start = value[:_HASHED_TEXT]
        digest.update(b"%d:" % len(value))
        digest.update(start.encode(errors="surrogatepass") if isinstance(start, str) else start)
    return digest.hexdigest()


def _sketch(value: object) -> str:
    sketcher = reprlib.Repr()
    sketcher.maxlevel, sketcher.maxdict, sketcher.maxstring = 3, 12, 200
    try:
        return sketcher.repr(value)
    except Exception:  # a host's own mapping, or an integer too long to print
        return type(value).__name__


def _without(value: Any, steps: tuple[str, ...]) -> Any:
    if not steps:
        return None
    first, rest = steps[0], steps[1:]
    if first == EVERY:
        return [_without(item, rest) for item in value] if isinstance(value, list) else value
    if not isinstance(value, dict) or first not in value:
        return value
    if rest:
        return {**value, first: _without(value[first], rest)}
    return {name: item for name, item in value.items() if name != first}
