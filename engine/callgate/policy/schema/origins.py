"""Where the parts of a linked schema were written."""

from pathlib import Path
from typing import Any

from callgate.policy.schema.documents import Document, Files, Steps
from callgate.policy.schema.keywords import ANNOTATIONS
from callgate.policy.schema.link import Linker, Scope

_ORIGIN = "x-callgate-origin"


class _Tracer(Linker):
    def _schema(self, node: Any, path: Steps, scope: Scope, owner: str | None) -> Any:
        linked = super()._schema(node, path, scope, owner)
        # A bare reference must stay bare, or it would not be linked as it was at first.
        if isinstance(linked, dict) and linked.keys() - ANNOTATIONS != {"$ref"}:
            linked[_ORIGIN] = [str(scope.document.file or ""), *path]
        return linked


def origin_of(steps: Steps, schema: Any, file: Path) -> tuple[str, Steps]:
    """The JSON file ("" for `schema` itself) and the place in it that `steps` of the linked schema came from.

    It links again, so that loading pays nothing. The schema has been loaded, and so kept to its folder.
    """
    tracer = _Tracer(Files(Path(file.resolve().anchor)))
    node: Any = tracer.link(Document(schema, "file:///policy", file.parent).top)
    found: tuple[str, Steps] = ("", steps)
    for depth in range(len(steps) + 1):
        if isinstance(node, dict) and _ORIGIN in node:
            found = node[_ORIGIN][0], (*node[_ORIGIN][1:], *steps[depth:])
        try:
            node = node[steps[depth]]
        except LookupError, TypeError:
            break
    return found
