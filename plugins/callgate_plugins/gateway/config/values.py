"""Reads the values of a gateway file that may hold secrets, and reports their faults without quoting them."""

import os
import re
from collections.abc import Callable, Iterator
from string import Template
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from callgate import PolicyError
from callgate.plugin.commands import Fields, Reader
from callgate_plugins.gateway.config import http_routes

_VARIABLE = re.compile(r"\$\{?[A-Z_]{2}")
_QUOTED_VALUE = re.compile(r", not the (text|number) .*")
_QUOTED_LIST = re.compile(r"^write \[.*\]$")
# A slip such as `key:VALUE`, or a missing name, makes a value into a key.
_VALUE_AS_KEY = re.compile(r"(?<=key )'(?![\w-]{1,24}').*'")
_PAIR_AS_NAME = re.compile(r"^'[^']*[:= ].*'(?= must)")
_WHOLE_VALUE = re.compile(r"^'.*' (?=is not a finite|has a character that only)|(?<=alias |L tag )'.*'")


class ValueReader(Reader):
    def finish(self) -> None:
        """A secret may be written in the file, so a problem shows neither its line nor its value."""
        if self.problems:
            raise PolicyError(
                replace(
                    problem,
                    cause=_without_values(problem.cause),
                    fix=_QUOTED_LIST.sub("write a list, as in [a, b]", problem.fix),
                    source_line="",
                )
                for problem in self.problems
            )

    def refuse(self, node: Any, key: str, fault: http_routes.Fault | None, *, at_key: bool = False) -> None:
        if fault:
            self.report(node, key, *fault, at_key=at_key)

    def filled(self, fields: Fields, key: str) -> Any:
        return self.fill(fields[key], fields.node, key) if key in fields else None

    def fill(self, text: str, node: Any, key: str | int, spell: Callable[[str], str] = str) -> str | None:
        """The text, with each `$NAME` or `${NAME}` taken from the environment; None if one is missing."""
        template = Template(text)
        if not template.is_valid():
            self.report(node, key, "this $ names no variable", "write $NAME, or $$ for a dollar sign")
            return None
        values = {name: _variable(name) for name in template.get_identifiers()}
        missing = [name for name, value in values.items() if not value.strip()]
        for name in missing:
            # Any other name is likely the rest of a password.
            subject = f"the environment variable {name}" if name.isupper() else "the variable after this $"
            self.report(node, key, f"{subject} is not set", "set it, or write $$ for a dollar sign")
        return None if missing else template.substitute({name: spell(values[name]) for name in values})

    def literal(self, node: Any, key: str | int) -> None:
        """Reports a `$NAME` where it would be taken as it is written."""
        value = node[key]
        if isinstance(value, str) and _VARIABLE.match(value):
            self.report(node, key, "this key does not read the environment", "write the value itself")
        elif isinstance(value, list | dict):
            for inner in value if isinstance(value, dict) else range(len(value)):
                self.literal(value, inner)

    def url(self, fields: Fields, key: str, *, needs_tls: bool = False) -> Any:
        if key not in fields:
            return None
        start, mark, query = fields[key].partition("?")
        url = self.fill(start, fields.node, key)
        # In a query, a key's + or & is part of the key. A control character stays, to be reported.
        query = self.fill(query, fields.node, key, _escaped)
        if url is None or query is None:
            return None
        url += mark + query
        self.refuse(fields.node, key, http_routes.url_fault(url, needs_tls=needs_tls))
        return url

    def header_names(self, fields: Fields, taken: set[str]) -> Iterator[str]:
        taken = set(taken)
        for name in fields.get("headers", ()):
            self.refuse(fields["headers"].node, name, http_routes.header_name_fault(name, taken), at_key=True)
            taken.add(name.lower())
            yield name

    def headers(self, fields: Fields) -> dict[str, str]:
        headers = {name: self.filled(fields["headers"], name) for name in self.header_names(fields, set())}
        for name, value in headers.items():
            self.refuse(fields["headers"].node, name, http_routes.header_value_fault(value or ""))
        return headers

    def variables(self, fields: Fields) -> dict[str, str]:
        for name, value in fields.get("env", {}).items():
            if "=" in name or "\0" in name + value:
                cause = "this cannot be an environment variable"
                self.report(fields["env"].node, name, cause, "write NAME: VALUE", at_key=True)
        return {name: self.filled(fields["env"], name) for name in fields.get("env", ())}


def _variable(name: str) -> str:
    """Less what a file adds to a secret that is saved in it."""
    return os.environ.get(name, "").removeprefix("\ufeff").rstrip("\r\n")


def _escaped(value: str) -> str:
    return quote(value, safe=" ") if value.isprintable() else value


def _without_values(cause: str) -> str:
    cause = _QUOTED_VALUE.sub(r", not this \1", cause)
    cause = _WHOLE_VALUE.sub("this value ", _VALUE_AS_KEY.sub("(not shown)", cause))
    return _PAIR_AS_NAME.sub("this name", " ".join(cause.split()))
