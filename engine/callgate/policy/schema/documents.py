"""The documents that hold schemas, and the places in them that a reference can name."""

import re
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urljoin

import jiter
import jsonschema_rs
from jsonschema_rs import ReferencingError, Registry
from msgspec import Struct

from callgate.policy.hints import json_hint, quoted
from callgate.policy.schema.keywords import LATEST, draft_named
from callgate.policy.text import NotText, decode

MAX_FILE_BYTES = 16 * 2**20

type Steps = tuple[str | int, ...]

_NUMBER = "x-callgate-place"
_DRAFT_CODES = {
    4: jsonschema_rs.Draft4,
    6: jsonschema_rs.Draft6,
    7: jsonschema_rs.Draft7,
    2019: jsonschema_rs.Draft201909,
    LATEST: jsonschema_rs.Draft202012,
}
_DRAFT_OF_CODE = {code: draft for draft, code in _DRAFT_CODES.items()}


class Fault(Struct, frozen=True, kw_only=True):
    """One thing wrong with a schema."""

    file: Path | None  # None: in the schema as it was passed in
    path: Steps
    at_key: bool = False  # the last step's key is at fault, not its value
    cause: str
    fix: str = ""
    position: tuple[int, int] | None = None  # line and column, where the file does not parse


class Unreachable(Exception):
    """A reference leads nowhere. With a `file`, that file's own text is to blame."""

    def __init__(
        self, cause: str, fix: str = "", file: Path | None = None, position: tuple[int, int] | None = None
    ) -> None:
        self.cause, self.fix, self.file, self.position = cause, fix, file, position


class Target(Struct, frozen=True):
    """A schema in a document, with the base URI and the draft that hold there."""

    document: Document
    path: Steps
    schema: Any
    base: str
    draft: int


class Document:
    def __init__(self, contents: Any, uri: str, folder: Path | None, file: Path | None = None) -> None:
        self.folder, self.file = folder, file
        declared = draft_named(contents.get("$schema")) if isinstance(contents, dict) else None
        self.top = Target(self, (), contents, uri, declared or LATEST)
        self._places: list[tuple[Steps, Any]] = []
        self._found: dict[tuple[str, str], Target | None] = {}

    def find(self, base: str, reference: str) -> Target | None:
        """What the reference names, if that is in this document."""
        if (base, reference) not in self._found:
            self._found[base, reference] = self._look_up(base, reference)
        return self._found[base, reference]

    def _look_up(self, base: str, reference: str) -> Target | None:
        try:
            found = self._registry.resolver(base).lookup(_as_uri(reference))
        except ReferencingError, ValueError:
            return None
        outline: Any = found.contents
        if not (isinstance(outline, bool) or (isinstance(outline, dict) and _NUMBER in outline)):
            return None  # no schema, or one of the registry's own metaschemas
        path, schema = self._places[outline[_NUMBER]] if isinstance(outline, dict) else ((outline,), outline)
        draft = _DRAFT_OF_CODE.get(found.draft, self.top.draft)
        return Target(self, path, schema, found.resolver.base_uri, draft)

    @cached_property
    def _registry(self) -> Registry:
        outline = self._outline(self.top.schema, ())
        return Registry([(self.top.base, outline)], draft=_DRAFT_CODES[self.top.draft], retriever=_offline)

    def _outline(self, node: Any, path: Steps) -> Any:
        """The document's structure and identifiers, each object numbered.

        The registry sorts keys and does not say where it found a schema, so the number leads back to the
        original. References are blanked, or it would fetch them all at once and stop at the first fault.
        """
        if isinstance(node, list):
            return [self._outline(item, (*path, index)) for index, item in enumerate(node)]
        if not isinstance(node, dict):
            return node if isinstance(node, bool) else None
        outline: dict[str, Any] = {_NUMBER: len(self._places)}
        self._places.append((path, node))
        for key, value in node.items():
            if isinstance(value, dict | list | bool) and key != _NUMBER:
                outline[str(key)] = self._outline(value, (*path, key))
            elif key in ("$id", "id", "$anchor", "$dynamicAnchor") or (
                key == "$schema" and draft_named(value)
            ):
                outline[key] = _as_uri(value) if isinstance(value, str) else None
            elif key == "$ref":
                outline[key] = "#"
        return outline


def _as_uri(text: str) -> str:
    """People write spaces and accents in references and identifiers, and a URI may hold neither."""
    return quote(text, safe="%/:?#@!$&'()*+,;=")


def _offline(uri: str) -> Any:
    raise LookupError(uri)


class Files:
    """Opens what references name: JSON files inside one folder, and the standard metaschemas."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.read: dict[Path, bytes] = {}
        self._opened: dict[Path, Document] = {}

    def follow(self, reference: str, document: Document, base: str) -> Target:
        if found := document.find(base, reference):
            return found
        address, _, fragment = reference.partition("#")
        if address and not document.find(base, address):
            if document.folder is None or re.match(r"[A-Za-z][\w+.-]+:|[/\\]{2}", address):
                document = _metaschema(urljoin(base, address))
            else:
                document = self._open(document.folder, unquote(address))
            if found := document.find(document.top.base, f"#{fragment}"):
                return found
        raise Unreachable(
            f"{quoted(reference)} does not lead to a schema", _nearest_place(document, fragment)
        )

    def _open(self, folder: Path, name: str) -> Document:
        try:
            file = (folder / name.replace("\\", "/")).resolve()
            if not file.is_relative_to(self.root.resolve()):
                raise Unreachable(f"{quoted(name)} is outside the policy's folder", "move the file into it")
            if file.suffix.lower() != ".json":
                raise Unreachable(f"{quoted(name)} is not a .json file", "'$ref' reaches only JSON files")
            if file not in self.read:
                if not file.is_file():
                    fix = "give its path from the folder of the file that refers to it"
                    raise Unreachable(f"there is no file {quoted(name)}", fix)
                if file.stat().st_size > MAX_FILE_BYTES:
                    raise Unreachable(f"{quoted(name)} is larger than {MAX_FILE_BYTES >> 20} MiB")
                self.read[file] = file.read_bytes()
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "it is not a usable path"
            raise Unreachable(f"{quoted(name)} cannot be read: {reason}") from None
        if file not in self._opened:
            self._opened[file] = _parse(file, self.read[file])
        return self._opened[file]


def _nearest_place(document: Document, fragment: str) -> str:
    top = document.top.schema if isinstance(document.top.schema, dict) else {}
    groups = [key for key in ("$defs", "definitions") if isinstance(top.get(key), dict)]
    near = get_close_matches(fragment, [f"/{key}/{name}" for key in groups for name in top[key]], n=1)
    return f"did you mean '#{near[0]}'?" if near else ""


@lru_cache(maxsize=16)  # many tools often share one large file
def _parse(file: Path, data: bytes) -> Document:
    try:
        lines = re.split("\r\n?|\n", decode(data))
    except NotText as error:
        raise Unreachable(error.cause, error.fix, file, error.mark) from None
    try:
        contents = jiter.from_json("\n".join(lines).encode(), allow_inf_nan=False, catch_duplicate_keys=True)
    except ValueError as error:
        reason, fix, line, column = str(error), "", 1, 1
        if at := re.fullmatch(r"(.*) at line (\d+) column (\d+)", reason, re.DOTALL):
            reason, line = at[1], int(at[2])
            with suppress(IndexError):  # the parser counts bytes, and people count characters
                column = len(lines[line - 1].encode()[: int(at[3])].decode(errors="replace")) or 1
                fix = json_hint(lines[line - 1], column - 1)
        reason = reason.replace("Detected duplicate", "duplicate")
        raise Unreachable(f"this file is not valid JSON: {reason}", fix, file, (line, column)) from None
    return Document(contents, file.as_uri(), file.parent, file)


@lru_cache(maxsize=32)
def _metaschema(uri: str) -> Document:
    try:
        registry = Registry([("urn:callgate", {"$ref": uri})], retriever=_offline)
        return Document(registry.resolver("urn:callgate").lookup(uri).contents, uri, None)
    except ReferencingError, ValueError:
        fix = "save the schema as a JSON file in the policy's folder, and give its relative path"
        raise Unreachable(f"{quoted(uri)} is an address, and schemas are never fetched", fix) from None
