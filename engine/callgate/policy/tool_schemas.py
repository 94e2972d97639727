"""Links each tool's schema, and turns its faults into problems with a position."""

from pathlib import Path
from typing import Any

from callgate.policy.documents import parse_document
from callgate.policy.nodes import Map, mark_at, plain
from callgate.policy.reader import Reader
from callgate.policy.schema import link_schema


class Schemas:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.files: dict[str, bytes] = {}
        self._linked: dict[int, dict[str, Any] | None] = {}

    def link(self, node: Map, root: Path) -> dict[str, Any] | None:
        """The self-contained schema, or None if it is faulty. Tools that share a node share the result."""
        if id(node) not in self._linked:
            linked = link_schema(plain(node), Path(node.document.file), root)
            faults = (*linked.faults, *linked.inert)
            self._linked[id(node)] = None if faults else linked.schema
            self.files |= {_as_typed(file, root): data for file, data in linked.files.items()}
            # JSON is YAML enough to give positions; where it is not, the fault stays on line 1.
            documents = {
                file: parse_document(linked.files.get(file, b""), _as_typed(file, root), foreign=True)
                for file in {fault.file for fault in faults if fault.file}
            }
            for fault in faults:
                document = documents[fault.file] if fault.file else node.document
                value, start = (document.root, document.start) if fault.file else (node, node.start)
                mark = fault.position or mark_at(value, start, fault.path, at_key=fault.at_key)
                self.reader.problems.append(document.problem(mark, fault.cause, fault.fix))
        return self._linked[id(node)]


def _as_typed(file: Path, root: Path) -> str:
    """A linked file's resolved path, spelt from the policy's path as it was given."""
    real_root = root.resolve()
    return str(root / file.relative_to(real_root) if file.is_relative_to(real_root) else file)
