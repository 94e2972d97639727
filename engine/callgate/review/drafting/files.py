"""Writes a draft's files: all of them or none, and over nothing."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from callgate.errors import PolicyError
from callgate.policy.loader import load_policy
from callgate.review.drafting.definitions import DraftError
from callgate.review.sandbox import Sandbox

POLICY_FILE = "policy.yaml"


def write_files(files: Mapping[str, str], folder: Path) -> None:
    """Write the files, then load the policy as `check` does. On any failure, take them away again."""
    targets = {folder / name: text for name, text in files.items()}
    # The policy is looked for first and written last, so that it never stands without its parts.
    paths = sorted(targets, key=lambda path: path.name == POLICY_FILE)
    if taken := next((path for path in reversed(paths) if os.path.lexists(path)), None):
        raise DraftError(f"{taken} already exists, so nothing was written; choose another folder")
    with ExitStack() as undo:
        for parent in dict.fromkeys(path.parent for path in paths):
            _make_folder(parent, undo)
        for path in paths:
            with path.open("xb") as stream:
                undo.callback(path.unlink, missing_ok=True)
                stream.write(targets[path].encode())
        try:
            Sandbox(load_policy(folder / POLICY_FILE))
        except PolicyError as error:
            problem = error.problems[0]
            cause = f"the draft does not load, so nothing was kept: {problem.source}: {problem.cause}"
            raise DraftError(cause) from error
        undo.pop_all()


def _make_folder(folder: Path, undo: ExitStack) -> None:
    for path in (*reversed(folder.parents), folder):
        if not path.is_dir():
            if os.path.lexists(path):
                raise DraftError(f"{path} is not a folder, so nothing was written")
            path.mkdir()
            undo.callback(_remove_if_empty, path)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
