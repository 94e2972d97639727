"""Lays tool definitions out as the files of a commented policy."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from callgate.policy.documents import MAX_BYTES
from callgate.policy.hints import quoted
from callgate.policy.model import ANYONE
from callgate.review.drafting.definitions import Definition, DraftError, Note
from callgate.review.drafting.files import POLICY_FILE
from callgate.review.drafting.mending import mend_schema, without_surrogates
from callgate.review.drafting.spelling import comment, flow, schema_lines

MAX_NAME = 200
MAX_INLINE_LINES = 10
MAX_INLINE_WIDTH = 140
FILE_BYTES = MAX_BYTES // 2  # tools past this go to a further file

_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)\d")  # Windows reserves them, with any extension
_HEADER = """\
# A starter policy. What it does not list does not run. For each tool, review:
#   roles   who may call it: [] is no one, ["*"] is anyone
#   retry   read_only, idempotent (changes state, safe to repeat) or side_effecting
#   schema  its arguments; an object that lists properties may hold no other keys
# Then bound the risky ones, with keys such as:
#   limits: [{id: rate, max: 10, every: 1m}]
#   rules: [{id: large, when: {args.amount: {gt: 500}}, then: approve}]
"""


class Draft(Struct, frozen=True):
    files: dict[str, str]  # by relative path, with forward slashes; empty if there are no tools
    tools: list[Definition]  # those imported, as they were given
    notes: list[Note]


def draft_policy(
    definitions: Iterable[Definition], roles: Sequence[str] = (), notes: Iterable[Note] = ()
) -> Draft:
    """A policy in which `roles` may call each usable definition. `notes` are the source's own."""
    head = f"{_HEADER}version: 1\n{declared_roles(roles)}"
    layout, skipped = _Layout(roles), list(notes)
    for definition in definitions:
        try:
            layout.add(definition)
        except DraftError as error:
            skipped.append(Note("not imported", definition.name, str(error)))
    skipped = list(dict.fromkeys(skipped))
    if not layout.tools:
        return Draft({}, [], skipped)
    if skipped:
        head += "\n" + "".join(f"{comment(str(note))}\n" for note in skipped)
    first, *others = _pages(layout.blocks)
    further = {f"tools-{number}.yaml": page for number, page in enumerate(others, start=2)}
    if further:
        head += f"\ninclude: {flow(list(further))}\n"
    files = {**layout.schema_files, **further, POLICY_FILE: f"{head}\n{first}"}
    return Draft(files, list(layout.tools.values()), layout.notes + skipped)


def declared_roles(roles: Sequence[str]) -> str:
    for role in roles:
        if not _is_name(role) or "," in role:
            raise DraftError(f"{quoted(role)} is not a role's name; give each role on its own, unpadded")
    lines = [f"  {flow(role)}: {{}}\n" for role in dict.fromkeys(roles) if role != ANYONE]
    return "\nroles:\n" + "".join(lines) if lines else ""


def _is_name(text: str) -> bool:
    return 0 < len(text) <= MAX_NAME and text.isprintable() and text == text.strip()


def _pages(blocks: list[str]) -> Iterator[str]:
    page: list[str] = []
    size = 0
    for block in blocks:
        if page and size + len(block.encode()) > FILE_BYTES:
            yield "tools:\n" + "\n".join(page)
            page, size = [], 0
        page.append(block)
        size += len(block.encode())
    yield "tools:\n" + "\n".join(page)


class _Layout:
    def __init__(self, roles: Sequence[str]) -> None:
        self.roles = flow(list(dict.fromkeys(roles)))
        self.tools: dict[str, Definition] = {}
        self.blocks: list[str] = []
        self.schema_files: dict[str, str] = {}
        self.notes: list[Note] = []
        self._stems: Counter[str] = Counter()

    def add(self, tool: Definition) -> None:
        if not _is_name(tool.name):
            raise DraftError(f"a name is 1 to {MAX_NAME} printable characters, with no spaces around it")
        if tool == self.tools.get(tool.name):
            return  # a log of requests repeats its tools on every line
        if tool.name in self.tools:
            raise DraftError("a different definition of this name came first, and was kept")
        if len(tool.description) > 2**19:
            raise DraftError("its description is longer than 524,288 characters")
        schema, notes = mend_schema(tool.name, tool.schema)
        lines = [comment(f"{note.kind}: {note.text}") for note in notes]
        if tool.description:
            lines.append(f"description: {flow(without_surrogates(tool.description))}")
        lines.append(f"roles: {self.roles}")
        reason = f"  {comment(tool.retry_reason)}" if tool.retry_reason else ""
        lines.append(f"retry: {tool.retry}{reason}")
        lines += self._schema_lines(tool.name, schema)
        self.blocks.append(f"  {flow(tool.name)}:\n" + "".join(f"    {line}\n" for line in lines))
        self.tools[tool.name] = tool
        self.notes += notes

    def _schema_lines(self, name: str, schema: dict[str, Any]) -> list[str]:
        lines = list(schema_lines(schema))
        if len(lines) <= MAX_INLINE_LINES and max(map(len, lines)) <= MAX_INLINE_WIDTH:
            return ["schema:", *(f"  {line}" for line in lines)]
        text = json.dumps(schema, indent=2, ensure_ascii=False) + "\n"
        if len(text.encode()) > MAX_BYTES:
            raise DraftError(f"its schema is larger than {MAX_BYTES >> 20} MiB")
        path = self._schema_path(name)
        self.schema_files[path] = text
        return [f"schema: {flow({'$ref': path})}"]

    def _schema_path(self, name: str) -> str:
        """Lower-case ASCII, so that no file system takes two names for one."""
        stem = re.sub(r"[^a-z0-9_]+", "_", name.lower()).strip("_")[:64] or "tool"
        if _DEVICES.fullmatch(stem):
            stem += "_tool"
        self._stems[stem] += 1
        return (
            f"schemas/{stem}.json" if self._stems[stem] == 1 else f"schemas/{stem}-{self._stems[stem]}.json"
        )
