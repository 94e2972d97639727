"""What the warnings share: rules with their tools, argument shapes, and the way back to the written text."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from callgate.errors import Problem, Source
from callgate.policy.documents import read_document
from callgate.policy.hints import quoted
from callgate.policy.model import Limit, Policy, Rule, Tool
from callgate.policy.nodes import Document, Map
from callgate.policy.schema import Shape
from callgate.review.meaning import Meaning


def label(owner: Rule | Limit) -> str:
    return f"the rule {quoted(owner.id)}" if isinstance(owner, Rule) else "this limit"


def always_fires(rule: Rule) -> bool:
    return not (rule.when or rule.unless or rule.shadow)


class Survey:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        tools = policy.tools.values()
        self.rules = _grouped([(rule, tool) for tool in tools for rule in tool.rules])
        self.limits = _grouped([(limit, tool) for tool in tools for limit in tool.limits])
        self.owners: list[tuple[Rule | Limit, list[Tool]]] = [*self.rules, *self.limits]
        self._shapes: dict[int, Shape] = {}
        self._meanings = {tool.name: Meaning(tool, policy) for tool in tools}
        self._files: dict[str, _File] = {}
        self._names = {os.path.realpath(name): name for name in policy.files}

    def shape(self, tool: Tool) -> Shape:
        if id(tool.schema) not in self._shapes:
            self._shapes[id(tool.schema)] = Shape.of(tool.schema)
        return self._shapes[id(tool.schema)]

    def meaning(self, tool: Tool) -> Meaning:
        return self._meanings[tool.name]

    def problem(self, source: Source, cause: str, fix: str) -> Problem:
        return self._file(source.file).document.problem((source.line, source.column), cause, fix)

    def in_owner(self, owner: Rule | Limit, key: str, test: str | None = None) -> Source:
        """Where a rule or limit has this key: the first such, or the first that holds this test."""
        for node in _mappings(self._file(owner.source.file).mappings.get(owner.source)):
            if key in node and (test is None or any(test in inner for inner in _mappings(node[key]))):
                return node.source(key, at_key=True)
        return owner.source

    def in_schema(self, tool: Tool, keyword: str, value: str) -> Source:
        """Where a keyword has this value, in the tool's schema or in the files that it refers to."""
        source = tool.source_of("schema")
        waiting, seen = [self._file(source.file).values.get(source)], set()
        for root in waiting:
            for node in _mappings(root):
                if node.get(keyword) == value:
                    return node.source(keyword)
                if isinstance(reference := node.get("$ref"), str) and reference.isprintable():
                    target = Path(node.document.file).parent / unquote(reference.partition("#")[0])
                    name = None if "\0" in str(target) else self._names.get(os.path.realpath(target))
                    if name and name not in seen:
                        seen.add(name)
                        waiting.append(self._file(name).document.root)
        return source

    def _file(self, name: str) -> _File:
        """The model keeps few positions, so a file is read again, but only once it has a warning."""
        if name not in self._files:
            self._files[name] = _File(read_document(Path(name)))
        return self._files[name]


class _File:
    def __init__(self, document: Document) -> None:
        self.document = document
        nodes = list(_mappings(document.root))
        self.mappings = {node.source(): node for node in nodes}
        self.values = {
            node.source("schema", at_key=True): node["schema"] for node in nodes if "schema" in node
        }


def _mappings(root: Any) -> Iterator[Map]:
    """Every mapping in a value, outermost first, and once however many aliases name it."""
    waiting, seen = [root], set()
    for node in waiting:
        if isinstance(node, dict | list) and id(node) not in seen:
            seen.add(id(node))
            waiting.extend(node.values() if isinstance(node, dict) else node)
            if isinstance(node, Map):
                yield node


def _grouped[Owner: (Rule, Limit)](pairs: list[tuple[Owner, Tool]]) -> list[tuple[Owner, list[Tool]]]:
    """Each written rule or limit, with all the tools that have it through defaults, aliases or a selector."""
    groups: dict[Source, tuple[Owner, list[Tool]]] = {}
    for owner, tool in pairs:
        groups.setdefault(owner.source, (owner, []))[1].append(tool)
    return list(groups.values())
