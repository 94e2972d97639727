"""Turns a schema, and all that it refers to, into one vetted 2020-12 document."""

import math
import re
from collections import deque
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from callgate.policy.hints import quoted
from callgate.policy.schema import keywords as kw
from callgate.policy.schema.documents import Document, Fault, Files, Steps, Target, Unreachable
from callgate.policy.schema.drafts import modernise
from callgate.policy.schema.inert import TypeInference, list_unconfirmed_keywords
from callgate.policy.schema.validator import compile_schema, pattern_fault
from callgate.policy.schema.vet import unknown_keyword, vet_names, vet_value

MAX_DEPTH = 96  # steps into one document
MAX_CHAIN = 32  # references followed in a row for one value
MAX_DEFINITIONS = 20_000

_RECURSIVE = ""  # `$recursiveAnchor` is a dynamic anchor without a name
# A discriminator's mapping holds references, which linking would leave stale.
_DROPPED = kw.IDENTIFIERS | {"discriminator"}


type InertReason = Literal["wrong_type", "no_type", "beside_reference"]


class Linked(Struct, frozen=True):
    schema: dict[str, Any] | None  # None if there are faults
    faults: tuple[Fault, ...]
    files: dict[Path, bytes]
    inert: dict[Fault, InertReason]  # valid JSON Schema that does not check what it seems to


def link_schema(schema: Any, file: Path, root: Path) -> Linked:
    """Link a schema written in `file`. Its references may reach the JSON files inside `root`."""
    linker = Linker(Files(root))
    linked = None
    try:
        linked = linker.link(Document(schema, "file:///policy", file.parent).top)
        if linked is not None:
            compile_schema(linked)
    except (ValueError, RecursionError) as error:
        reason = "it nests too deeply" if isinstance(error, RecursionError) else str(error).partition("\n")[0]
        linker.faults[Fault(file=None, path=(), cause=f"this schema cannot be used: {reason}")] = None
    return Linked(None if linker.faults else linked, tuple(linker.faults), linker.files.read, linker.inert)


class Scope(Struct, frozen=True):
    """What holds at a place in a document."""

    document: Document
    base: str
    draft: int
    resources: tuple[tuple[Document, str], ...]  # those entered on the way here, outermost first


class Linker:
    def __init__(self, files: Files) -> None:
        self.files = files
        self.faults: dict[Fault, None] = {}
        self.inert: dict[Fault, InertReason] = {}
        self._unconfirmed: list[tuple[dict[str, Any], list[str], Scope, Steps]] = []
        self._definitions: dict[str, Any] = {}
        self._names: dict[object, str] = {}
        self._waiting: deque[tuple[str, Target, Scope]] = deque()
        self._dynamic_anchors: set[str] = set()
        # For each definition, the references that it follows without stepping into the value.
        self._in_place: dict[str, dict[str, tuple[Scope, Steps]]] = {}

    def link(self, top: Target) -> dict[str, Any] | None:
        while True:
            known = len(self._dynamic_anchors)
            schema = self._schema(top.schema, (), _entered(top, ()), None)
            while self._waiting:
                name, target, scope = self._waiting.popleft()
                self._definitions[name] = self._schema(target.schema, target.path, scope, name)
            if known == len(self._dynamic_anchors):
                break
            # Definitions were shared without regard to the anchors just found.
            self._definitions, self._names, self._in_place = {}, {}, {}
        self._report_loops()
        if self.faults:
            return None
        self._report_inert_keywords(schema)
        schema = _as_object(schema)
        while "$ref" in schema and schema.keys() - kw.ANNOTATIONS == {"$ref"}:
            schema = {**_as_object(self._definitions[schema["$ref"].removeprefix(kw.DEFS)]), **_notes(schema)}
        return kw.with_definitions(schema, self._definitions)

    def _report_inert_keywords(self, root: Any) -> None:
        if not self._unconfirmed:
            return
        inference = TypeInference(root, self._definitions)
        for node, keywords, scope, path in self._unconfirmed:
            is_untyped = inference.is_untyped(node)
            for keyword in keywords[:1] if is_untyped else keywords:
                if diagnosis := inference.diagnose_keyword(node, keyword):
                    self._add_inert(
                        "no_type" if is_untyped else "wrong_type", scope, (*path, keyword), *diagnosis
                    )

    def _add_inert(self, reason: InertReason, scope: Scope, path: Steps, cause: str, fix: str) -> None:
        if scope.document.folder is not None:  # a standard metaschema is not the author's to fix
            self.inert[Fault(file=scope.document.file, path=path, at_key=True, cause=cause, fix=fix)] = reason

    def _fault(self, scope: Scope, path: Steps, cause: str, fix: str = "", at_key: bool = False) -> None:
        self.faults[Fault(file=scope.document.file, path=path, at_key=at_key, cause=cause, fix=fix)] = None

    def _schema(self, node: Any, path: Steps, scope: Scope, owner: str | None) -> Any:
        """A linked copy. `owner` is the definition that judges the same value as this node, if any."""
        if isinstance(node, bool):
            return node
        if not isinstance(node, dict):
            fix = f"write {{type: {node}}}" if isinstance(node, str) and node.isalpha() else ""
            fix = "write {} to allow any value" if node is None else fix
            self._fault(scope, path, "a schema must be a mapping, such as {type: string}", fix)
            return {}
        if len(path) > MAX_DEPTH:
            raise RecursionError
        if "$id" in node or "id" in node:
            scope = self._identified(node, path, scope)
        known = kw.KNOWN_IN[scope.draft]
        linked: dict[str, Any] = {}
        for key, value in node.items():
            here = (*path, key)
            if key not in known:
                if str(key).startswith("x-"):
                    linked[key] = self._data(value, here, scope)
                else:
                    self._fault(scope, here, *unknown_keyword(str(key), value, scope.draft), at_key=True)
            elif complaints := vet_value(key, value, scope.draft):
                for steps, cause, fix in complaints:
                    self._fault(scope, here + steps, cause, fix)
            elif key not in _DROPPED:
                ignored = scope.draft <= 7 and "$ref" in node and key != "$ref"
                same_value = not ignored and (key in kw.IN_PLACE or key in kw.REFERENCES)
                copy = self._keyword(key, value, here, scope, owner if same_value else None)
                if key not in kw.DEFINITIONS and (not ignored or key in kw.ANNOTATIONS):
                    linked[key] = copy
                elif key not in kw.DEFINITIONS:
                    cause = f"{quoted(key)} would be ignored: draft {scope.draft} reads nothing beside '$ref'"
                    fix = "move the reference into allOf: [{$ref: ...}], or remove '$schema' to use 2020-12"
                    self._add_inert("beside_reference", scope, here, cause, fix)
        for key in ("$dynamicRef", "$recursiveRef"):
            if key in linked and "$ref" in linked:
                linked.setdefault("allOf", []).append({"$ref": linked.pop(key)})
            elif key in linked:
                linked["$ref"] = linked.pop(key)
        modern = modernise(linked, scope.draft)
        if keywords := list_unconfirmed_keywords(linked):
            self._unconfirmed.append((modern, keywords, scope, path))
        return modern

    def _keyword(self, key: str, value: Any, path: Steps, scope: Scope, owner: str | None) -> Any:
        if key in kw.SCHEMA_MAPS:
            return {name: self._entry(key, name, value[name], (*path, name), scope, owner) for name in value}
        if key in kw.SCHEMA_LISTS or (key == "items" and isinstance(value, list)):
            return [self._schema(item, (*path, index), scope, owner) for index, item in enumerate(value)]
        if key in kw.ONE_SCHEMA:
            return self._schema(value, path, scope, owner)
        if key in kw.REFERENCES:
            return self._reference(key, value, path, scope, owner)
        return self._data(value, path, scope)

    def _entry(self, key: str, name: Any, node: Any, path: Steps, scope: Scope, owner: str | None) -> Any:
        if not isinstance(name, str):
            self._fault(scope, path, "a name must be text", "put it in quotes", at_key=True)
        elif key == "patternProperties" and (cause := pattern_fault(name)):
            self._fault(scope, path, cause, at_key=True)
        if key == "dependencies" and isinstance(node, list):
            for steps, cause, fix in vet_names(key, node):
                self._fault(scope, path + steps, cause, fix)
            return list(node)
        if key == "properties" and name == "required" and isinstance(node, list):
            self._fault(scope, path, "'required' is inside 'properties'", "move it out, beside it", True)
            return {}
        return self._schema(node, path, scope, owner)

    def _data(self, value: Any, path: Steps, scope: Scope) -> Any:
        """A plain copy of a value that is no schema."""
        if isinstance(value, list):
            return [self._data(item, (*path, index), scope) for index, item in enumerate(value)]
        if isinstance(value, dict):
            for name in value:
                if not isinstance(name, str):
                    self._fault(scope, (*path, name), "a name must be text", "put it in quotes", at_key=True)
            return {name: self._data(item, (*path, name), scope) for name, item in value.items()}
        if isinstance(value, float) and not math.isfinite(value):
            self._fault(scope, path, "a number in a schema must be finite")
        return value

    def _identified(self, node: dict[str, Any], path: Steps, scope: Scope) -> Scope:
        """The scope inside a schema that may name itself, and so move the base of its references."""
        identifier = node.get("id" if scope.draft == 4 else "$id")
        if not isinstance(identifier, str) or identifier.startswith("#"):
            return scope
        found = scope.document.find(scope.base, identifier)
        return _entered(found, scope.resources) if found and found.path == path else scope

    def _reference(self, key: str, reference: str, path: Steps, scope: Scope, owner: str | None) -> str:
        try:
            target = self.files.follow(reference, scope.document, scope.base)
        except Unreachable as error:
            if error.file is None:
                self._fault(scope, path, error.cause, error.fix)
            else:
                fault = Fault(file=error.file, path=(), cause=error.cause, fix=error.fix)
                self.faults[replace(fault, position=error.position)] = None
            return reference
        anchor = reference.partition("#")[2]
        if key != "$ref" and _has_dynamic_anchor(target, anchor):
            self._dynamic_anchors.add(anchor)
            target = _outermost(scope, anchor) or target
        name = self._define(target, _entered(target, scope.resources))
        if owner is not None:
            self._in_place.setdefault(owner, {})[name] = (scope, path)
        return kw.DEFS + name

    def _define(self, target: Target, scope: Scope) -> str:
        """The name of the target's definition: one for each meaning that its dynamic references have."""
        bindings = (_outermost(scope, anchor) for anchor in self._dynamic_anchors)
        key = (target.document, target.path, *(found and (found.document, found.path) for found in bindings))
        if key not in self._names:
            if len(self._names) >= MAX_DEFINITIONS:
                raise ValueError(f"it refers to more than {MAX_DEFINITIONS} schemas")
            file = target.document.file
            word = str(target.path[-1]) if target.path else file.stem if file else "root"
            name = stem = re.sub(r"[^A-Za-z0-9_-]+", "_", word).strip("_") or "schema"
            count = 1
            while name in self._definitions:
                count += 1
                name = f"{stem}_{count}"
            self._names[key] = name
            self._definitions[name] = {}
            self._waiting.append((name, target, scope))
        return self._names[key]

    def _report_loops(self) -> None:
        while self._in_place:
            try:
                chains: dict[str, int] = {}
                for name in TopologicalSorter(self._in_place).static_order():
                    chains[name] = 1 + max(map(chains.__getitem__, self._in_place.get(name, ())), default=0)
                if max(chains.values()) > MAX_CHAIN:
                    raise RecursionError
                return
            except CycleError as error:
                target, source = error.args[1][:2]
                cause = "this reference leads back to itself, so checking a value would never end"
                fix = "a schema may refer to itself only inside 'properties' or 'items'"
                self._fault(*self._in_place[source].pop(target), cause, fix)


def _entered(target: Target, resources: tuple[tuple[Document, str], ...]) -> Scope:
    resource = (target.document, target.base)
    return Scope(*resource, target.draft, resources if resource in resources else (*resources, resource))


def _has_dynamic_anchor(target: Target, anchor: str) -> bool:
    key, value = ("$recursiveAnchor", True) if anchor == _RECURSIVE else ("$dynamicAnchor", anchor)
    return isinstance(target.schema, dict) and target.schema.get(key) == value


def _outermost(scope: Scope, anchor: str) -> Target | None:
    found = (document.find(base, f"#{anchor}") for document, base in scope.resources)
    return next((target for target in found if target and _has_dynamic_anchor(target, anchor)), None)


def _as_object(schema: Any) -> dict[str, Any]:
    return schema if isinstance(schema, dict) else {} if schema else {"not": {}}


def _notes(schema: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in schema.items() if key != "$ref"}
