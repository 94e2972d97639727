"""Turns a policy's files into the frozen model, or raises PolicyError with every problem in them."""

import os
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from callgate.errors import PolicyError, Problem, Source
from callgate.policy.files import VERSION, Files
from callgate.policy.grammar import GRAMMAR
from callgate.policy.hints import described, quoted
from callgate.policy.model import Limit, Policy, Rule, Session, Tool
from callgate.policy.nodes import Document, Map
from callgate.policy.reader import Fields, Reader
from callgate.policy.roles import Roles
from callgate.policy.rules import read_limit, read_rule, select
from callgate.policy.tool_schemas import Schemas
from callgate.policy.tools import REQUIRED_KEYS, ToolReader, retry_class, with_defaults
from callgate.policy.vocabulary import Vocabulary


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Load a file, or a folder of them."""
    if not os.fspath(path):
        raise PolicyError([Problem(Source(""), "the policy's path is empty", "name a file or a folder")])
    files = Files(Reader(GRAMMAR))
    files.add_path(Path(path))
    return _Loader(files, str(path)).load()


def load_inline(node: Any, document: Document) -> Policy:
    """Load a policy that is a mapping inside another file. Its paths are relative to that file."""
    if not isinstance(node, Map):
        raise PolicyError([document.problem(document.start, f"a policy is a mapping, not {described(node)}")])
    files = Files(Reader(GRAMMAR))
    files.add_inline(node)
    return _Loader(files, document.file).load()


class _Loader:
    def __init__(self, files: Files, name: str) -> None:
        self.files = files
        self.name = name
        self.reader = files.reader
        self.tops = [file.fields for file in files.read]
        self.schemas = Schemas(self.reader)

    def load(self) -> Policy:
        reader = self.reader
        roles = Roles(reader, [top["roles"] for top in self.tops if "roles" in top], self.files.complete)
        written, schemas = self._gather_tools()
        self._require_version_and_tools(bool(written))
        complete = self.files.complete and bool(written)
        vocabulary = Vocabulary(reader, roles, schemas, _remembered(written) if complete else None, complete)
        tools = {name: ToolReader(vocabulary, name, fields).read() for name, fields in written.items()}
        tools = self._add_top_level(vocabulary, tools, written)
        session = self._session()
        reader.finish()
        texts = {top.node.document.file: top.node.document.text.encode() for top in self.tops}
        texts |= self.schemas.files
        return Policy(
            tools=tools,
            roles=roles.expanded,
            role_sources=roles.sources,
            session=session,
            files=tuple(texts),
            digest=sha256(b"\0".join(texts.values()).replace(b"\r\n", b"\n")).hexdigest(),
        )

    def _gather_tools(self) -> tuple[dict[str, Fields], dict[str, dict[str, Any] | None]]:
        """Each tool's effective keys, and its linked schema."""
        written: dict[str, Fields] = {}
        schemas: dict[str, dict[str, Any] | None] = {}
        for top, root in self.files.read:
            for name in top.get("tools", ()):
                tool = with_defaults(top["tools"], name, top.get("defaults"))
                if name in written:
                    cause = f"the tool {quoted(name)} is already defined at {written[name].node.source()}"
                    self.reader.report(
                        tool.node, None, cause, "define it once; top-level rules can add to it"
                    )
                    continue
                for key in REQUIRED_KEYS:
                    if not tool.mentions(key) and "defaults" not in top.faulty:
                        self.reader.missing(tool, key, "tool")
                written[name] = tool
                schemas[name] = self.schemas.link(tool["schema"], root) if "schema" in tool else None
        return written, schemas

    def _require_version_and_tools(self, has_tools: bool) -> None:
        if not self.files.complete:
            return
        first = self.tops[0].node if self.tops else Map(Document(self.name), (1, 1))
        if self.tops and not any(top.mentions("version") for top in self.tops):
            self.reader.report(first, None, "the policy has no version", f"add version: {VERSION}")
        if not has_tools:
            self.reader.report(first, "tools", "the policy has no tools", "list them by name under 'tools'")

    def _add_top_level(
        self, vocabulary: Vocabulary, tools: dict[str, Tool], written: dict[str, Fields]
    ) -> dict[str, Tool]:
        classes = {name: retry_class(fields) for name, fields in written.items()}
        rules: dict[str, dict[str, Rule]] = {name: {} for name in tools}
        limits: dict[str, list[Limit]] = {name: list(tool.limits) for name, tool in tools.items()}

        def add_rule(name: str, rule: Rule, fields: Fields) -> None:
            if (first := rules[name].setdefault(rule.id, rule)) is not rule and rule.id:
                cause = f"{quoted(name)} already has a rule {quoted(rule.id)}, at {first.source}"
                vocabulary.report(fields.node, "id", cause, "give one of them another id")

        limits_by_id: dict[tuple[str, str], Limit] = {}

        def register_limit_id(limit: Limit, fields: Fields, owners: Iterable[str]) -> None:
            """Each of `owners` is a tool's name, or "" for the top level."""
            if limit.id is None:
                return
            for owner in owners:
                if (first := limits_by_id.setdefault((owner, limit.id), limit)) is not limit:
                    subject = quoted(owner) if owner else "the policy"
                    cause = f"{subject} already has a limit {quoted(limit.id)}, at {first.source}"
                    vocabulary.report(fields.node, "id", cause, "give one of them another id")
                    return

        for name, tool in tools.items():
            for rule, fields in zip(tool.rules, written[name].get("rules", ()), strict=True):
                add_rule(name, rule, fields)
            for limit, fields in zip(tool.limits, written[name].get("limits", ()), strict=True):
                register_limit_id(limit, fields, [name])
        for top in self.tops:
            for fields in top.get("rules", ()):
                selected = select(vocabulary, fields, classes).tools
                rule = read_rule(vocabulary, fields, selected)
                for name in selected:
                    add_rule(name, rule, fields)
            for fields in top.get("limits", ()):
                limit = read_limit(vocabulary, fields, select(vocabulary, fields, classes))
                register_limit_id(limit, fields, ["", *sorted(limit.tools)])
                for name in limit.tools:
                    limits[name].append(limit)
        return {
            name: replace(tool, rules=tuple(rules[name].values()), limits=tuple(limits[name]))
            for name, tool in tools.items()
        }

    def _session(self) -> Session:
        sections = [top["session"] for top in self.tops if "session" in top]
        owners: dict[str, Fields] = {}
        for section in sections:
            for key, value in section.items():
                if (first := owners.setdefault(key, section))[key] != value:
                    cause = f"the session's {quoted(key)} has another value at {first.node.source(key)}"
                    self.reader.report(section.node, key, cause, "set it in one file only")
        source = None
        if sections:
            source = owners.get("max_calls", sections[0]).node.source("max_calls", at_key=True)
        return Session(source=source, **{key: owner[key] for key, owner in owners.items()})


def _remembered(tools: dict[str, Fields]) -> set[str] | None:
    if any("remember" in tool.faulty for tool in tools.values()):
        return None
    return {name for tool in tools.values() if "remember" in tool for name in tool["remember"].node}
