"""Copies the files of a git revision that a policy can read, submodules included."""

import os
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

_SUFFIXES = (".yaml", ".yml", ".json")
_SYMLINK_MODE, _SUBMODULE_MODE = "120000", "160000"
# git sets these for hooks, and they would override the repository that each command is run in.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class GitError(Exception):
    """git is missing, or the base revision cannot be read."""


def run_git(directory: Path, *arguments: str, env: dict[str, str] | None = None, stdin: str = "") -> str:
    """Return the command's output without its final newline. Raise `GitError` if it fails."""
    env = {name: value for name, value in os.environ.items() if name not in _INHERITED} | (env or {})
    try:
        process = subprocess.run(
            ["git", *arguments], cwd=directory, env=env, input=os.fsencode(stdin), capture_output=True
        )
    except FileNotFoundError:
        raise GitError("--base needs git, which is not installed") from None
    if process.returncode:
        raise GitError(f"git: {process.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(process.stdout).removesuffix("\n")


def query_git(directory: Path, *arguments: str, env: dict[str, str] | None = None) -> str:
    """Return the command's output, or "" if it fails."""
    try:
        return run_git(directory, *arguments, env=env)
    except GitError:
        return ""


class Checkout:
    """Writes `tree` of the repository at `top` into `destination`.

    Includes can reach any directory, so every symlink, YAML file and JSON file is written, and every
    other file whose name is in `file_names`.
    """

    def __init__(self, top: Path, tree: str, destination: Path, file_names: Collection[str]) -> None:
        self._top, self._destination, self._file_names = top, destination, file_names
        self.tracked_paths: set[Path] = {destination}  # files and directories, written or not
        self.symlinks: list[Path] = []
        self.missing_submodules: dict[Path, str] = {}  # each with the commit that no local repository has
        self._write_tree(tree, destination, top, {})

    def _write_tree(self, tree: str, destination: Path, cwd: Path, env: dict[str, str]) -> None:
        submodules, selected = {}, []
        with TemporaryDirectory() as directory:
            env = env | {"GIT_INDEX_FILE": str(Path(directory, "index"))}  # the user's index is not touched
            run_git(cwd, "read-tree", "--no-sparse-checkout", tree, env=env)
            for entry in run_git(cwd, "ls-files", "-sz", env=env).split("\0")[:-1]:
                mode, object_id, _ = entry.partition("\t")[0].split()
                name = entry.partition("\t")[2]
                path = destination / name
                self._add_tracked_path(path)
                if mode == _SUBMODULE_MODE:
                    submodules[path] = object_id
                elif mode == _SYMLINK_MODE:
                    self.symlinks.append(path)
                    selected.append(name)
                elif name.lower().endswith(_SUFFIXES) or path.name in self._file_names:
                    selected.append(name)
            prefix = f"--prefix={destination}/"
            run_git(cwd, "checkout-index", "-z", "--stdin", prefix, env=env, stdin="\0".join(selected))
        for path, commit in submodules.items():
            self._write_submodule(path, commit)

    def _add_tracked_path(self, path: Path) -> None:
        while path not in self.tracked_paths:
            self.tracked_paths.add(path)
            path = path.parent

    def _write_submodule(self, path: Path, commit: str) -> None:
        path.mkdir(parents=True, exist_ok=True)
        for git_directory in self._find_git_directories(path.relative_to(self._destination)):
            env = {"GIT_DIR": str(git_directory), "GIT_WORK_TREE": str(path)}
            if tree := query_git(path, "rev-parse", "--verify", f"{commit}^{{tree}}", env=env):
                self._write_tree(tree, path, path, env)
                return
        self.missing_submodules[path] = commit

    def _find_git_directories(self, submodule: Path) -> Iterator[Path]:
        """Yield the submodule's own repository, then all others, since it may have been moved or removed."""
        yield self._top / submodule / ".git"
        for option in ("--git-dir", "--git-common-dir"):
            modules = self._top / run_git(self._top, "rev-parse", option) / "modules"
            for directory, subdirectories, files in modules.walk():
                if "HEAD" in files:
                    yield directory
                    subdirectories[:] = {"modules"}.intersection(subdirectories)
