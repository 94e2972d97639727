"""The declared roles, each with all that it includes."""

from graphlib import CycleError, TopologicalSorter

from callgate.errors import Source
from callgate.policy.hints import quoted, suggestion
from callgate.policy.model import ANYONE
from callgate.policy.nodes import Marked
from callgate.policy.reader import Fields, Reader


class Roles:
    def __init__(self, reader: Reader, tables: list[Fields], complete: bool) -> None:
        self.reader = reader
        self.checked = bool(tables) and complete
        self.sources: dict[str, Source] = {}
        self._declared: dict[str, Fields] = {}
        for table in tables:
            for name in table:
                self._declare(table, name)
        for role in self._declared.values():
            self.read_list(role, "includes")
        self.expanded = self._expand()

    def _declare(self, table: Fields, name: str) -> None:
        role = table[name]
        first = self._declared.setdefault(name, role)
        source = self.sources.setdefault(name, table.node.source(name, at_key=True))
        if name == ANYONE:
            self.reader.report(table.node, name, "'*' cannot be declared", "it means anyone", at_key=True)
        elif not (first.faulty or role.faulty) and _includes(first) != _includes(role):
            cause = f"the role {quoted(name)} is declared differently at {source}"
            self.reader.report(table.node, name, cause, "declare it once", at_key=True)

    def _expand(self) -> dict[str, frozenset[str]]:
        graph = {
            name: sorted(_includes(role) & self._declared.keys()) for name, role in self._declared.items()
        }
        expanded: dict[str, frozenset[str]] = {}
        try:
            for name in TopologicalSorter(graph).static_order():
                expanded[name] = frozenset([name]).union(*(expanded[other] for other in graph[name]))
        except CycleError as error:
            cycle = error.args[1][::-1]
            cause = f"roles include each other: {' -> '.join(cycle)}"
            self.reader.report(
                self._declared[cycle[0]].node, "includes", cause, "remove one of these includes"
            )
            return {}
        return {name: expanded[name] for name in graph}

    def vet(self, node: Marked, key: str | int, name: str) -> None:
        if self.checked and name not in self._declared:
            fix = suggestion(name, self._declared) or "declare it under the top-level 'roles'"
            self.reader.report(node, key, f"undeclared role {quoted(name)}", fix)

    def read_list(self, fields: Fields, key: str, *, anyone: bool = False) -> frozenset[str] | None:
        if key not in fields:
            return None
        for index, name in enumerate(fields[key]):
            if name != ANYONE:
                self.vet(fields.node[key], index, name)
            elif not anyone:
                self.reader.report(
                    fields.node[key], index, "'*' is only for a tool's roles", "name the roles"
                )
        return frozenset(fields[key])


def _includes(role: Fields) -> set[str]:
    return set(role.get("includes", ()))
