"""Finds and reads the files of a policy: a file or a folder, and all that they include."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from callgate.errors import Problem, Source
from callgate.policy.documents import read_document
from callgate.policy.hints import described, harmless, nearest, quoted
from callgate.policy.nodes import Map
from callgate.policy.reader import Fields, Reader

VERSION = 1
_SUFFIXES = (".yaml", ".yml")
TEST_SUFFIXES = (".test.yaml", ".test.yml")
HIDDEN = (".", "~$")  # the second marks the lock file of an open document


class PolicyFile(NamedTuple):
    fields: Fields
    root: Path  # the folder that its `$ref`s must stay in


class Files:
    """`complete` is false if a file could not be read: a name that seems undefined may stand there."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.read: list[PolicyFile] = []
        self.complete = True
        self._seen: set[str] = set()
        self._included: deque[Path] = deque()

    def add_path(self, path: Path) -> None:
        self._included.append(path)
        self._read_included()

    def add_inline(self, node: Map) -> None:
        self._add(node, Path(node.document.file).parent)
        self._read_included()

    def _read_included(self) -> None:
        # Breadth first, so that a file of the folder keeps that root even if a neighbour includes it.
        while self._included:
            path = self._included.popleft()
            if not path.is_dir():
                self._add_file(path, path.parent)
                continue
            files = list(self._walk(path, set()))
            if not files and self.complete:
                self._lose(str(path), "this folder has no policy files", "add a file named *.yaml or *.yml")
            for file in files:
                self._add_file(file, path)

    def _walk(self, folder: Path, visited: set[str]) -> Iterator[Path]:
        if (real := os.path.realpath(folder)) in visited:
            return
        visited.add(real)
        try:
            for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
                name = entry.name.lower()
                if name.startswith(HIDDEN):
                    continue
                if entry.is_dir():
                    yield from self._walk(entry, visited)
                elif name.endswith(_SUFFIXES) and not name.endswith(TEST_SUFFIXES):
                    yield entry
                elif name.removesuffix(".txt").rstrip().endswith(_SUFFIXES) and not name.endswith(_SUFFIXES):
                    fix = "end its name with .yaml, or with .off to leave it out"
                    self._lose(str(entry), "this file would not be read, because of how its name ends", fix)
                elif not entry.suffix and not entry.exists():
                    self._lose(str(entry), "this link leads nowhere, and may have been a folder of rules")
        except OSError as error:
            self._lose(str(folder), f"cannot read this folder: {str(error.strerror).lower()}")

    def _lose(self, file: str, cause: str, fix: str = "") -> None:
        self.complete = False
        self.reader.problems.append(Problem(Source(file), harmless(cause), fix))

    def _add_file(self, path: Path, root: Path) -> None:
        real = str(path) if "\0" in str(path) else os.path.realpath(path)
        if real in self._seen:
            return
        self._seen.add(real)
        document = read_document(path)
        if isinstance(document.root, Map):
            self.reader.problems += document.problems
            self._add(document.root, root)
        elif self.reader.read_root(document, "policy").faulty:
            self.complete = False

    def _add(self, node: Map, root: Path) -> None:
        version = node.get("version", VERSION)
        if str(version) != str(VERSION):
            # The rest may be sound in that version, so it is not judged by this one.
            cause = f"unsupported version: {described(version)}"
            self.reader.report(node, "version", cause, f"this callgate reads version: {VERSION}")
            self.complete = False
            return
        if "tests" in node and "tools" not in node:
            fix = "a test file's name ends in .test.yaml, and it is run by callgate test"
            self.reader.report(node, "tests", "this is a test file, not a policy", fix, at_key=True)
            self.complete = False
            return
        fields = self.reader.read(node, "policy")
        self.read.append(PolicyFile(fields, root))
        if fields.faulty - {"version", "rules", "limits", "session"}:
            self.complete = False
        for index, written in enumerate(fields.get("include", ())):
            file = Path(node.document.file)
            path, by_target = beside(file, written), beside(Path(os.path.realpath(file)), written)
            if by_target.exists() and os.path.realpath(by_target) != os.path.realpath(path):
                cause = f"this file is a link, and {quoted(written)} is another path from its target's folder"
                self.reader.report(node["include"], index, cause, "include the target, in place of the link")
                self.complete = False
            elif written and path.exists():
                self._included.append(path)
            else:
                cause = f"there is no policy at {quoted(written)}"
                self.reader.report(node["include"], index, cause, _include_hint(path))
                self.complete = False


def beside(file: Path, written: str) -> Path:
    """A path that is written in a file, with either kind of slash."""
    return file.parent / written.replace("\\", "/")


def _include_hint(path: Path) -> str:
    try:
        match = nearest(path.name, [entry.name for entry in path.parent.iterdir()])
    except OSError, ValueError:
        match = None
    return f"did you mean {quoted(match)}?" if match else "name a file or a folder, relative to this file"
