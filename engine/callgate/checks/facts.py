"""What JSON Schema cannot work out for itself: a URL's host, a resolved path, and comparisons of two values.

A fact mirrors the value at a path, and is filed under the path's text, so that two policies name it alike:

    {"args.urls": {"value": [...], "items": [{"value": ..., "host": ..., "one_of session.seen": True}]}}

A fact that cannot be established is None.
"""

import re
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, Final
lazy from urllib.parse import urlsplit

lazy from ada_url import parse_url

from callgate.policy.case_folding import fold_case
from callgate.policy.model import Clause, Condition, Test
from callgate.policy.paths import ValuePath
from callgate.policy.places import fold_path, normal_host, normal_path
from callgate.policy.reads import clauses

QUANTIFIERS: Final = ("each", "some")
FOLDED_PATH: Final = "folded path"  # accompanies the fact "path"

_JSON_TYPES: Final[dict[type, str]] = {
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
}
_UNSAFE_IN_URL: Final = re.compile(r"[\\\s\x00-\x1f\x7f-\x9f]")
_URL_START: Final = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*)://(?P<authority>[^/?#]+)")
_MAX_HOST: Final = 255  # DNS allows no more


def json_type(value: Any) -> str | None:
    """The value's type as JSON Schema names it, or None for null."""
    return _JSON_TYPES.get(type(value))


def inner_tests(test: Test) -> list[Test]:
    """The tests inside `each` or `some`, with its `ignore_case` passed on."""
    return [Test(inner.name, inner.operand, inner.ignore_case or test.ignore_case) for inner in test.operand]


def fact_name(test: Test) -> str | None:
    """The key of the mirror that this test reads, or None if the value itself is enough."""
    if test.name in QUANTIFIERS:
        return "items" if any(map(fact_name, test.operand)) else None
    if test.name in ("same_as", "one_of"):
        return f"{test.name}{'_ignoring_case' if test.ignore_case else ''} {test.operand}"
    return {"host_in": "host", "under": "path"}.get(test.name)


def needs_mirror(clause: Clause) -> bool:
    """A `[*]` list is not in the document as such, so a test of the whole list needs a mirror too."""
    whole_list = clause.path.is_list and clause.test.name not in (*QUANTIFIERS, "has", "present")
    return whole_list or fact_name(clause.test) is not None


class Facts:
    """The facts that some conditions read. It is false if there are none."""

    def __init__(self, conditions: Iterable[Condition | None]) -> None:
        mirrors: dict[ValuePath, _Mirror] = {}
        for condition in conditions:
            for clause in filter(needs_mirror, clauses(condition)):
                mirrors.setdefault(clause.path, _Mirror()).want(clause.test)
        self._mirrors = [(str(path), path, mirror) for path, mirror in mirrors.items()]

    def __bool__(self) -> bool:
        return bool(self._mirrors)

    def added_to(self, document: dict[str, Any]) -> dict[str, Any]:
        facts = {name: mirror.of([path.read(document)], document)[0] for name, path, mirror in self._mirrors}
        return {**document, "facts": facts}


class _Mirror:
    """The facts wanted of one value, and of its items."""

    def __init__(self) -> None:
        self.tests: dict[str, Test] = {}
        self.items: _Mirror | None = None

    def want(self, test: Test) -> None:
        name = fact_name(test)
        if name == "items":
            self.items = self.items or _Mirror()
            for inner in inner_tests(test):
                self.items.want(inner)
        elif name:
            self.tests[name] = test

    def of(self, values: list[Any], document: dict[str, Any]) -> list[dict[str, Any]]:
        """Mirror all the values of one depth together, so that a compared list is indexed only once."""
        mirrors = [{"value": value} for value in values]
        for name, test in self.tests.items():
            find = _finder(test, document)
            for mirror in mirrors:
                mirror[name] = find(mirror["value"])
                if name == "path":
                    mirror[FOLDED_PATH] = fold_path(mirror[name])
        if self.items:
            lists = [mirror for mirror in mirrors if type(mirror["value"]) is list]
            items = iter(self.items.of([item for mirror in lists for item in mirror["value"]], document))
            for mirror in lists:
                mirror["items"] = [next(items) for _ in mirror["value"]]
        return mirrors


def _finder(test: Test, document: dict[str, Any]) -> Callable[[Any], Any]:
    if test.name == "host_in":
        return url_host
    if test.name == "under":
        return normal_path
    other = test.operand.read(document)
    candidates = [other] if test.name == "same_as" else other
    if type(candidates) is not list:
        return lambda value: None
    keys = {_identity(candidate, test.ignore_case) for candidate in candidates}
    types = set(map(_JSON_TYPES.get, map(type, candidates)))
    return partial(_is_among, keys, types, test.ignore_case)


def _is_among(keys: set[Hashable], types: set[str | None], ignore_case: bool, value: Any) -> bool | None:
    kind = json_type(value)
    if kind is None:
        return None
    if _identity(value, ignore_case) in keys:
        return True
    return False if types <= {kind} else None


def _identity(value: Any, ignore_case: bool = False) -> Hashable:
    """Equal for equal JSON values: 1 is 1.0, and is not true."""
    if type(value) is str:
        return fold_case(value) if ignore_case else value
    if type(value) is list:
        return tuple(map(_identity, value))
    if type(value) is dict:
        return frozenset((key, _identity(item)) for key, item in value.items())
    if type(value) is float and value.is_integer():
        value = int(value)
    return repr(value).encode()  # as text, since integers can be chosen so that their hashes collide


def url_host(url: Any) -> str | None:
    """The host that a browser's parser and Python's both find in a URL, or None if they might differ."""
    start = _URL_START.match(url) if type(url) is str and not _UNSAFE_IN_URL.search(url) else None
    if not start or start["scheme"].lower() in ("file", "javascript", "data"):
        return None
    authority = start["authority"]
    # Normalising Unicode can take quadratic time, so no parser is given a long stretch of it.
    if authority.count("@") > 1 or (len(authority) > _MAX_HOST and not authority.isascii()):
        return None
    try:
        name = urlsplit(url).hostname
        if not name or len(name) > _MAX_HOST:
            return None
        host = normal_host(parse_url(url, attributes=("hostname",))["hostname"])
        if host is None:
            return None
        pythons = normal_host(name) if ":" in name else name.encode("idna").decode().removesuffix(".")
    except ValueError:
        return None
    return host if host == pythons else None
