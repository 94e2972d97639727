"""Reads a YAML file into values that carry their positions.

    document = read_document(Path("orders.yaml"))   # never raises: see document.problems
    tools = document.root["tools"]                  # a Map; lists are Seq, scalars are plain
    tools.source("refund", at_key=True)             # Source("orders.yaml", 12, 3)
    plain(tools["refund"])                          # ordinary dicts and lists

Scalars follow YAML 1.2, keys are always text, and an alias is the very object that it names.
`callgate.policy.reader` checks the values against a grammar.
"""

import math
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from callgate.errors import Problem
from callgate.policy.hints import CURLY_QUOTES, LOOK_ALIKE, ODD_SPACES, look_alike_hint, quoted, syntax_hint
from callgate.policy.nodes import Document, Map, Mark, Seq, mark_after
from callgate.policy.text import NotText, decode

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
_CHARACTERS_PER_VALUE = 32
_TOO_DEEP = (f"nested more than {MAX_DEPTH} levels deep", "flatten it")

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_NUMBER = re.compile(
    r"(?P<based>0x[0-9a-fA-F]+|0o[0-7]+)|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
)
_THOUSANDS = re.compile(r"[0-9],0[0-9][0-9]")
_HALF_A_PAIR = re.compile(r"(?<=\\u)[dD](?=[89a-fA-F])")


def read_document(path: Path, *, foreign: bool = False) -> Document:
    try:
        with path.open("rb") as stream:
            return parse_document(stream.read(MAX_BYTES + 1), str(path), foreign=foreign)
    except (OSError, ValueError) as error:
        document = Document(str(path))
        reason = str(getattr(error, "strerror", None) or error).lower()
        document.problems.append(document.problem((1, 1), f"cannot read this path: {reason}"))
        return document


def parse_document(data: bytes, file: str, *, foreign: bool = False) -> Document:
    """A `foreign` file was written for another program, so values that look like slips are let be."""
    document = Document(file)
    try:
        _decode(data, document)
        _Builder(document, foreign).build()
    except _Unreadable as stop:
        document.root = None
        document.problems.append(stop.problem)
    return document


class _Unreadable(Exception):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem


def _decode(data: bytes, document: Document) -> None:
    if len(data) > MAX_BYTES:
        raise _Unreadable(document.problem((1, 1), "the file is larger than 16 MiB", "split it up"))
    try:
        document.text = decode(data)
    except NotText as error:
        raise _Unreadable(document.problem(error.mark, error.cause, error.fix)) from None


def _mark(position: Any) -> Mark:
    return position.line + 1, position.column + 1


def _syntax_problem(error: yaml.MarkedYAMLError, document: Document) -> Problem:
    complaint = f"{error.problem} {error.context or ''}".strip()
    mark = _mark(error.problem_mark)
    if "nesting depth" in complaint:  # the parser reads ahead, and can meet its own limit first
        return document.problem(mark, *_TOO_DEEP)
    # These are noticed only on a later line than the one that is at fault.
    if error.context_mark and re.search("simple key|flow (seq|map)|(stream|indicator) while", complaint):
        opened = _mark(error.context_mark)
        if opened[0] != mark[0] and "[*]" not in document.line(mark[0]):
            mark = opened
    elif re.search("mapping values|<document start>", complaint) and mark[0] > 1:
        number = mark[0] - 1
        while number > 1 and document.line(number).lstrip()[:1] in ("", "#"):
            number -= 1
        above = document.line(number)
        if ": " not in above and (odd := LOOK_ALIKE.search(above)):
            mark = (number, odd.start() + 1)
    return document.problem(
        mark, f"not valid YAML: {complaint}", syntax_hint(complaint, document.line(mark[0]))
    )


def _number(text: str, based: bool) -> int | float:
    """Raises ValueError or ArithmeticError for what JSON cannot hold."""
    value = float(int(text, 0) if based else text)
    if not math.isfinite(value):
        raise ValueError(text)
    if based:
        return int(text, 0)
    return int(Decimal(text)) if value.is_integer() else value


class _Builder:
    """Builds from the C parser's events, which alone show positions, duplicate keys and quoting."""

    def __init__(self, document: Document, foreign: bool) -> None:
        self.document, self.foreign = document, foreign
        text = document.text
        if document.file.lower().endswith(".json") and foreign:
            # Read only for positions. JSON spells an emoji as two escapes, which YAML refuses.
            text = _HALF_A_PAIR.sub("0", text)
        self.next_event: Any = yaml.CBaseLoader(text).get_event
        # Each anchor's value, weight and height, so that an alias is measured without being expanded.
        self.anchors: dict[str, tuple[Any, int, int] | None] = {}
        self.weight = self.aliased = self.deepest = 0

    def build(self) -> None:
        document = self.document
        try:
            while type(event := self.next_event()) is not yaml.StreamEndEvent:
                if isinstance(event, yaml.NodeEvent) and (value := self.value(event, 0)) is not None:
                    if document.root is not None:
                        raise self.stop(event, "a second YAML document", "move it to a file of its own")
                    document.root, document.start = value, _mark(event.start_mark)
        except yaml.MarkedYAMLError as error:
            raise _Unreadable(_syntax_problem(error, document)) from None
        except yaml.reader.ReaderError as error:
            mark = mark_after(document.text.encode()[: error.position].decode(errors="ignore"))
            raise _Unreadable(document.problem(mark, "a control character", "delete it")) from None

    def stop(self, event: Any, cause: str, fix: str) -> _Unreadable:
        return _Unreadable(self.document.problem(_mark(event.start_mark), cause, fix))

    def report(self, event: Any, cause: str, fix: str) -> None:
        self.document.problems.append(self.stop(event, cause, fix).problem)

    def value(self, event: Any, depth: int) -> Any:
        if type(event) is yaml.AliasEvent:
            return self.alias(event, depth)
        if event.anchor is None:
            return self.content(event, depth)
        weight, deepest = self.weight, self.deepest
        self.anchors[event.anchor], self.deepest = None, depth
        value = self.content(event, depth)
        self.anchors[event.anchor] = (value, self.weight - weight, self.deepest - depth)
        self.deepest = max(deepest, self.deepest)
        return value

    def alias(self, event: Any, depth: int) -> Any:
        name = quoted(f"*{event.anchor}")
        if event.anchor not in self.anchors:
            raise self.stop(event, f"the alias {name} has no anchor above it", "if it is text, quote it")
        if (anchored := self.anchors[event.anchor]) is None:
            raise self.stop(event, f"the alias {name} is inside its own anchor", "write the value out")
        value, weight, height = anchored
        self.weight += weight
        self.aliased += weight
        if self.aliased > MAX_ALIASED_VALUES:
            cause = f"aliases add more than {MAX_ALIASED_VALUES:,} values"
            raise self.stop(event, cause, "share settings through 'defaults' or top-level rules")
        self.descend(event, depth + height)
        return value

    def descend(self, event: Any, depth: int) -> None:
        if depth > self.deepest:
            self.deepest = depth
            if depth > MAX_DEPTH:
                raise self.stop(event, *_TOO_DEEP)

    def content(self, event: Any, depth: int) -> Any:
        is_scalar = type(event) is yaml.ScalarEvent
        if event.tag is not None and not (is_scalar and event.tag == "tag:yaml.org,2002:str"):
            tag = quoted(event.tag.replace("tag:yaml.org,2002:", "!!"))
            raise self.stop(event, f"the YAML tag {tag} is not supported", "if it is text, quote it")
        if is_scalar:
            return self.scalar(event)
        self.weight += 1
        self.descend(event, depth + 1)
        if type(event) is yaml.MappingStartEvent:
            return self.mapping(event, depth + 1)
        return self.sequence(event, depth + 1)

    def scalar(self, event: Any) -> Any:
        text: str = event.value
        self.weight += 1 + len(text) // _CHARACTERS_PER_VALUE
        if event.style or event.tag:
            return text
        if text in _WORDS:
            return _WORDS[text]
        if number := _NUMBER.fullmatch(text):
            try:
                return _number(text, bool(number["based"]))
            except ValueError, ArithmeticError:
                raise self.stop(
                    event, f"{quoted(text)} is not a finite number", "if it is text, quote it"
                ) from None
        if text.isascii() or self.foreign:
            return text
        if text != text.strip(ODD_SPACES):
            self.refuse_look_alikes(event, text[0] + text[-1])
        # Without its partner, the quote has let a comma or a # cut the text short.
        if text[0] in CURLY_QUOTES and (
            text[-1] in CURLY_QUOTES + "\"'" or not {*text[1:]} & {*CURLY_QUOTES}
        ):
            self.report(event, "curly quotes do not quote in YAML", 'use straight quotes: "..."')
            return text.strip(CURLY_QUOTES)
        return text

    def refuse_look_alikes(self, event: Any, text: str) -> None:
        """Where they would silently make another name, or another structure."""
        if not event.style and (hint := look_alike_hint(text)):
            cause = f"{quoted(event.value)} has a character that only looks like YAML's"
            raise self.stop(event, cause, f"{hint}, or quote the text")

    def sequence(self, start: Any, depth: int) -> Seq:
        node = Seq(self.document, _mark(start.start_mark))
        while type(event := self.next_event()) is not yaml.SequenceEndEvent:
            if type(event) is yaml.ScalarEvent and not (event.style or self.foreign):
                self.vet_item(event, start.flow_style)
            mark = _mark(event.start_mark)
            node.marks[len(node)] = (mark, mark)
            node.append(self.value(event, depth))
        return node

    def vet_item(self, event: Any, in_brackets: bool) -> None:
        """Slips that would silently join two items of a list, or split one."""
        text, (line, column) = event.value, _mark(event.start_mark)
        if in_brackets and "\uff0c" in text:
            self.refuse_look_alikes(event, "\uff0c")
        if text[:1] == "0" and column > 2 and _THOUSANDS.match(self.document.line(line), column - 3):
            self.report(event, "a comma inside a number starts another item", "write 1000 for 1,000")
        if " - " in text:
            for number in range(line + 1, event.end_mark.line + 2):
                if self.document.line(number).lstrip().startswith("- "):
                    cause = f"the item on line {number} is indented further, so it joins this one"
                    self.report(event, cause, "line up the dashes, or quote the text")

    def key(self, event: Any, depth: int) -> str:
        if type(event) is yaml.ScalarEvent:
            text: str = event.value
            if text.isascii() and event.anchor is None and event.tag is None:
                self.weight += len(text) // _CHARACTERS_PER_VALUE
                return text
            self.refuse_look_alikes(event, text)
            return key if isinstance(key := self.value(event, depth), str) else text
        if not isinstance(key := self.value(event, depth), str):
            raise self.stop(event, "a key must be text", "quote text that starts with { or [")
        return key

    def mapping(self, start: Any, depth: int) -> Map:
        node = Map(self.document, _mark(start.start_mark))
        merged: list[Map] = []
        while type(key_event := self.next_event()) is not yaml.MappingEndEvent:
            key = self.key(key_event, depth)
            event = self.next_event()
            value = self.value(event, depth)
            if key == "<<" and not getattr(key_event, "style", True):
                bases = value if isinstance(value, list) else [value]
                if not all(isinstance(base, Map) for base in bases):
                    raise self.stop(event, "'<<' merges only mappings", "write <<: *name")
                merged += bases
            elif key in node:
                cause = f"duplicate key {quoted(key)}, first on line {node.mark(key, at_key=True)[0]}"
                self.report(key_event, cause, "keep one of them")
            else:
                node[key] = value
                node.marks[key] = (_mark(key_event.start_mark), _mark(event.start_mark))
        for base in merged:
            for key, value in base.items():
                if key not in node:
                    node[key], node.marks[key] = value, base.marks[key]
        return node
