"""Turns a source's schema into one that a policy accepts, and says where its meaning changed."""

import json
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

from callgate.policy.hints import described, quoted
from callgate.policy.schema import NEEDS_BACKTRACKING, Fault, link_schema, pattern_fault
from callgate.policy.schema import keywords as kw
from callgate.policy.schema.inert import TYPE_OF_KEYWORD, list_unconfirmed_keywords
from callgate.policy.schema.link import InertReason
from callgate.policy.schema.vet import TYPES, vet_value
from callgate.review.drafting.definitions import DraftError, Note
from callgate.review.drafting.dialects import is_argument_map, names_a_type, or_null, respell

_NO_FOLDER = Path(os.devnull)  # holds no files, so a reference to one fails
_FORMAT_FOR = {"url": "uri", "datetime": "date-time", "date_time": "date-time", "e-mail": "email"}


def mend_schema(tool: str, source: Any) -> tuple[dict[str, Any], list[Note]]:
    """The source is left as it was. Raises DraftError if no schema for an object can be made of it."""
    try:
        mender = _Mender(tool, source)
        schema = mender.mend()
    except RecursionError:
        raise DraftError("its schema nests too deeply") from None
    while True:
        linked = link_schema(schema, _NO_FOLDER / "policy", _NO_FOLDER)
        for fault in linked.faults:
            place = "/".join(map(str, fault.path))
            raise DraftError(f"{place}: {fault.cause}" if place else fault.cause)
        if not linked.inert:
            break
        mender.repair_inert_keywords(schema, linked.inert)
    return schema, list(dict.fromkeys(mender.notes))


def without_surrogates(text: str) -> str:
    """JSON can hold half of a character, as where a description was cut short. A file cannot."""
    return text.encode(errors="replace").decode()


class _Mender:
    def __init__(self, tool: str, source: Any) -> None:
        self.tool = tool
        self.notes: list[Note] = []
        self.losses = 0
        self.root = self._as_schema(source)
        self.draft = kw.draft_named(self.root.get("$schema")) or kw.LATEST
        self.moved: dict[str, str] = {}  # references into keys that JSON Schema lacks, and their new names
        self.definitions: dict[str, Any] = {}
        # By id: each mended schema (held so that its id stays unique), its argument's path, and its source.
        self._origins: dict[int, tuple[dict[str, Any], str, dict[str, Any]]] = {}

    def _as_schema(self, source: Any) -> dict[str, Any]:
        if isinstance(source, str):
            try:
                source = json.loads(source or "null")
            except ValueError:
                raise DraftError("its schema is text that is not JSON") from None
        if source is None or source == []:
            return {"properties": {}}
        if not isinstance(source, dict):
            raise DraftError(f"its schema is {described(source)}, not an object")
        if not is_argument_map(source):
            return source
        arguments = dict(source)
        required = arguments.pop("required") if isinstance(arguments.get("required"), list) else []
        if not all(isinstance(value, dict) or names_a_type(value) for value in arguments.values()):
            text = "its schema holds sample values, so each key is an optional argument of any type"
            self._note("assumed", "", text)
            arguments = {name: {} for name in arguments}
        return {"properties": arguments, "required": required}

    def mend(self) -> dict[str, Any]:
        schema: dict[str, Any] = {"type": "object"}
        schema |= self._schema(self.root | {"nullable": False}, "", nested=False)
        if "object" not in schema["type"]:
            raise DraftError(f"its arguments are of type {quoted(schema['type'])}, not an object")
        if self.draft <= 7 and "$ref" in schema and "type" not in self.root:
            del schema["type"]  # it would be ignored
        if self.definitions:
            schema["$defs"] = schema.get("$defs", {}) | self.definitions
        return schema

    def repair_inert_keywords(self, root: dict[str, Any], inert: dict[Fault, InertReason]) -> None:
        """Repairs those of one reason, since that can give the others a type."""
        reason = next(r for r in ("beside_reference", "no_type", "wrong_type") if r in inert.values())
        holders = [
            (_get_subschema(root, fault.path[:-1]), fault) for fault in inert if inert[fault] == reason
        ]
        for schema, fault in holders:
            keyword = str(fault.path[-1])
            _, path, source = self._origins.get(id(schema), (schema, "", {}))
            if reason == "wrong_type":
                self._loosen(path, f"dropped {keyword} {_shown(schema.pop(keyword))}: {fault.cause}")
            elif reason == "no_type" and source.get("type"):  # `any`, or a name that is unknown
                schema["type"] = [name for name in TYPES if name != "integer"]
                self._loosen(path, f"{quoted(keyword)} checks only {TYPE_OF_KEYWORD[keyword]}s")
            elif reason == "no_type":
                types = list(dict.fromkeys(map(TYPE_OF_KEYWORD.get, list_unconfirmed_keywords(schema))))
                types += ["null"] * (source.get("nullable") is True or schema.get("default", ...) is None)
                schema["type"] = types if len(types) > 1 else types[0]
                self._note("assumed", path, f"{quoted(keyword)} implies type {' or '.join(map(str, types))}")
            else:
                if "$ref" in schema:
                    schema.setdefault("allOf", []).append({"$ref": schema.pop("$ref")})
                self._note(
                    "assumed",
                    path,
                    f"{quoted(keyword)} applies, though draft {self.draft} ignores it beside '$ref'",
                )

    def _loosen(self, place: str, text: str) -> None:
        self.losses += 1
        self._note("loosened", place, text)

    def _note(self, kind: Literal["loosened", "assumed"], place: str, text: str) -> None:
        self.notes.append(Note(kind, self.tool, f"{place}: {text}" if place else text))

    def _schema(self, node: Any, place: str, nested: bool) -> Any:
        if isinstance(node, bool):
            return node
        if names_a_type(node):
            node = {"type": node}
        if not isinstance(node, dict):
            self._loosen(place, f"{described(node)} is no schema, so any value passes")
            return {}
        written = respell(node, self.draft)
        nullable = written.pop("nullable", False) is True
        _gather_required(written)
        schema: dict[str, Any] = {}
        weakened = set()
        # Unknown keys come last, when it is known whether references lead into them.
        for key in sorted(written, key=lambda key: key not in kw.KNOWN):
            losses = self.losses
            schema |= self._keyword(key, written[key], place, nested)
            if self.losses > losses:
                weakened.add(key)
        self._keep_looser(schema, weakened, place)
        if nested and schema.get("properties") == {}:
            del schema["properties"]  # closing would leave this free-form object no keys
        self._declare_required(schema, place)
        self._origins[id(schema)] = (schema, place, node)
        return or_null(schema) if nullable else schema

    def _keyword(self, key: str, value: Any, place: str, nested: bool) -> dict[str, Any]:
        """What stands in this keyword's place."""
        if key not in kw.KNOWN_IN[self.draft]:
            return self._unknown(key, value, place)
        if key in kw.TEXTS:
            return {key: without_surrogates(value)} if isinstance(value, str) else {}
        if key == "format" and isinstance(value, str) and vet_value(key, value, self.draft):
            return self._near_format(value, place)
        if key in kw.BOUNDS | kw.COUNTS and value == (math.inf if "max" in key.lower() else -math.inf):
            return {}
        if complaints := vet_value(key, value, self.draft):
            if key != "$schema":
                self._loosen(place, f"dropped {key} {_shown(value)}: {_reason(complaints[0][1])}")
            return {}
        if key in kw.SCHEMA_MAPS:
            return {key: dict(self._entries(key, value, place, nested))}
        if key in kw.SCHEMA_LISTS or key in kw.ONE_SCHEMA:
            if key not in kw.IN_PLACE:
                place, nested = f"{place}[*]", True
            if isinstance(value, list) and (key in kw.SCHEMA_LISTS or key == "items"):
                return {key: [self._schema(item, place, nested) for item in value]}
            return {key: self._schema(value, place, nested)}
        if key == "$ref":
            return {key: self._reference(value)}
        return {key: value} if key not in kw.ANNOTATIONS or _is_json(value) else {}

    def _entries(self, key: str, nodes: dict[str, Any], place: str, nested: bool) -> Iterator[Any]:
        for name, node in nodes.items():
            if key == "patternProperties" and (cause := pattern_fault(name)):
                self._loosen(place, f"any key passes in place of those like {_shown(name)}: {_reason(cause)}")
                yield "", {}
            elif key == "dependencies" and isinstance(node, list):
                yield name, node
            elif key in kw.IN_PLACE:
                yield name, self._schema(node, place, nested)
            else:
                yield name, self._schema(node, f"{place}.{name}" if place else name, nested=True)

    def _unknown(self, key: str, value: Any, place: str) -> dict[str, Any]:
        if key in ("id", "$id") or any(reference.startswith(f"#/{key}/") for reference in self.moved):
            return {}
        if not key.startswith("x-"):
            self._note(
                "loosened",
                place,
                f"{quoted(key)} is no keyword of this JSON Schema draft, and checks nothing",
            )
            key = f"x-{key}"
        return {key: value} if _is_json(value) else {}

    def _near_format(self, name: str, place: str) -> dict[str, Any]:
        meant = _FORMAT_FOR.get(name.lower(), name.lower().replace("_", "-"))
        if vet_value("format", meant, self.draft):
            self._note("loosened", place, f"format {quoted(name)} checks nothing")
            return {"x-format": name}
        self._note("assumed", place, f"format {quoted(name)} means {quoted(meant)}")
        return {"format": meant}

    def _reference(self, reference: str) -> str:
        """Moves to `$defs` what is kept under a key such as Gemini's `defs` or OpenAPI's `components`."""
        steps = [unquote(step).replace("~1", "/").replace("~0", "~") for step in reference.split("/")]
        if steps[0] != "#" or len(steps) < 3 or steps[1] in kw.KNOWN:
            return reference
        if reference not in self.moved:
            target: Any = self.root
            for step in steps[1:]:
                target = target.get(step) if isinstance(target, dict) else None
            if target is None:
                return reference
            name = self.moved[reference] = f"moved-{len(self.moved) + 1}"
            self.definitions[name] = self._schema(target, steps[-1], nested=True)
        return kw.DEFS + self.moved[reference]

    def _keep_looser(self, schema: dict[str, Any], weakened: set[str], place: str) -> None:
        """Under these keywords, a dropped test would refuse calls that the source allows."""
        if "not" in weakened:
            schema.pop("not", None)
            self._loosen(place, "dropped the 'not' that held it")
        if "if" in weakened and schema.pop("if", None) is not None:
            schema.setdefault("allOf", []).append({"anyOf": [schema.pop("then", {}), schema.pop("else", {})]})
            self._loosen(place, "dropped the 'if' that held it, so either 'then' or 'else' passes")
        if "oneOf" in weakened and "oneOf" in schema:
            schema.setdefault("allOf", []).append({"anyOf": schema.pop("oneOf")})
            self._loosen(place, "the 'oneOf' that held it became 'anyOf'")

    def _declare_required(self, schema: dict[str, Any], place: str) -> None:
        """A closed object refuses a key that it does not list, so no call could supply a required one."""
        others = schema.get("additionalProperties", schema.get("unevaluatedProperties"))
        parts = list(_parts(schema))
        if others not in (None, False) or not any("properties" in part for part in parts):
            return
        if others is False and ("patternProperties" in schema or any("$ref" in part for part in parts)):
            return
        declared = {name for part in parts for name in part.get("properties", ())}
        for name in (name for part in parts for name in part.get("required", ()) if name not in declared):
            schema.setdefault("properties", {})[name] = {}
            if others is False:
                self._loosen(place, f"{quoted(name)} was both required and forbidden; it may be any value")


def _get_subschema(schema: Any, path: Iterable[str | int]) -> Any:
    for step in path:
        schema = schema[step]
    return schema


def _gather_required(schema: dict[str, Any]) -> None:
    """Collects in one list the names marked on their properties, or listed among them."""
    listed = schema.get("required", [])
    names = [] if isinstance(listed, bool) else listed
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        return
    if schema.get("properties") == []:  # PHP and Lua write an empty object so
        schema["properties"] = {}
    if isinstance(properties := schema.get("properties"), dict):
        if isinstance(misplaced := properties.get("required"), list):
            names = [*names, *map(str, misplaced)]
            schema["properties"] = {name: node for name, node in properties.items() if name != "required"}
        marked = [(name, node.get("required")) for name, node in properties.items() if isinstance(node, dict)]
        names = [*names, *(name for name, mark in marked if mark is True or mark in ("true", "True"))]
    schema["required"] = list(dict.fromkeys(names))
    if not names:
        del schema["required"]


def _parts(schema: Any) -> Iterator[dict[str, Any]]:
    """The schema, and those inside it that describe the same value."""
    if isinstance(schema, dict):
        yield schema
        branches = [branch for key in ("allOf", "anyOf", "oneOf") for branch in schema.get(key, ())]
        for branch in (*branches, schema.get("then"), schema.get("else")):
            yield from _parts(branch)


def _is_json(value: Any) -> bool:
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        return False
    return True


def _shown(value: Any) -> str:
    return quoted(value if isinstance(value, str) else json.dumps(value))


def _reason(cause: str) -> str:
    return "it needs a look-ahead, look-behind or back-reference" if cause == NEEDS_BACKTRACKING else cause
