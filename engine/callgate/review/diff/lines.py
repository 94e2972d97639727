"""The file and line of a schema's edit, found by reading the policy again."""

import os
from functools import lru_cache
from pathlib import Path

from callgate.errors import Source
from callgate.policy.documents import read_document
from callgate.policy.nodes import Document, Map, Mark, mark_at, plain
from callgate.policy.schema.origins import origin_of
from callgate.review.diff.edits import first_edit
from callgate.review.meaning import Meaning


def edit_source(old: Meaning, new: Meaning) -> Source:
    """Of the first edit; for a keyword that is gone, of the schema that held it."""
    at, digest = new.tool.source_of("schema"), new.policy.digest
    steps, node = first_edit(old, new), _schemas(at.file, digest).get((at.line, at.column))
    if steps is None or node is None:
        return at
    file, path = origin_of(steps, plain(node), Path(at.file))
    if not file:
        return Source(at.file, *mark_at(node, (at.line, at.column), path, at_key=True))
    document = _read(_as_typed(new.policy.files, Path.cwd()).get(file, file), digest)
    return Source(document.file, *mark_at(document.root, document.start, path, at_key=True))


@lru_cache(maxsize=1)
def _as_typed(files: tuple[str, ...], here: Path) -> dict[str, str]:
    return {os.path.realpath(here / file): file for file in files}


@lru_cache(maxsize=64)  # many tools share a file; the digest tells its versions apart
def _read(file: str, _digest: str) -> Document:
    return read_document(Path(file), foreign=True)


@lru_cache(maxsize=64)
def _schemas(file: str, digest: str) -> dict[Mark, Map]:
    """By the position of their `schema` key."""
    root = _read(file, digest).root
    top = root if isinstance(root, Map) else {}
    tools = top.get("tools")
    owners = [top.get("defaults"), *(tools.values() if isinstance(tools, Map) else ())]
    return {
        owner.mark("schema", at_key=True): owner["schema"]
        for owner in owners
        if isinstance(owner, Map) and "schema" in owner
    }
