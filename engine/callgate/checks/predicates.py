"""Embeds Python predicates in a schema, as subschemas."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Final

from callgate.policy.schema import compile_schema
from callgate.policy.schema.graph import Node

type Predicate = Callable[[Any], bool]

_KEYWORD: Final = "callgate:predicate"  # no keyword that a linked schema can hold

# The validator takes any exception in a keyword, even KeyboardInterrupt, for a mismatch, which `not` passes.
_pending_error: ContextVar[BaseException | None] = ContextVar("pending_error", default=None)


class Predicates:
    def __init__(self) -> None:
        self._by_name: dict[str, Predicate] = {}

    def embed(self, predicate: Predicate) -> Node:
        """A subschema that passes the values for which `predicate` is true."""
        name = str(id(predicate))
        self._by_name[name] = predicate
        return {_KEYWORD: name}

    def compile(self, schema: Any) -> Predicate:
        keywords: list[_Keyword] = []

        def create_keyword(_parent: Node, name: str, _path: object) -> _Keyword:
            keywords.append(_Keyword(self._by_name[name]))
            return keywords[-1]

        run_validator = compile_schema(schema, {_KEYWORD: create_keyword} if self._by_name else None).is_valid

        def is_valid(value: Any) -> bool:
            verdict = run_validator(value)
            if (error := _pending_error.get()) is not None:
                _pending_error.set(None)
                raise error
            return verdict

        return is_valid if keywords else run_validator


class _Keyword:
    def __init__(self, predicate: Predicate) -> None:
        self._predicate = predicate

    def validate(self, instance: Any) -> None:
        try:
            if _pending_error.get() is None and self._predicate(instance):
                return
        except BaseException as error:
            _pending_error.set(error)
        raise ValueError
