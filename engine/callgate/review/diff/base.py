"""A policy as it stood at a git revision.

A rule that is missing from the base looks new, and so narrower. Whatever cannot be read there is
therefore an error.
"""

import os
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from callgate.errors import PolicyError
from callgate.policy.loader import load_policy
from callgate.policy.model import Policy
from callgate.review.diff.checkout import Checkout, GitError, query_git, run_git

_COMPARE_COPIES = "give OLD and NEW in place of --base"


def load_at(revision: str, path: Path, current: Policy) -> Policy | None:
    """None if nothing stood at the path. Its sources name files as the working tree does."""
    top = _find_repository(Path(os.path.normpath(path.absolute())))
    tree = query_git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")
    if not tree:
        raise GitError(f"git does not know the revision {revision!r}; in a shallow clone, fetch it first")
    current_files = [Path(file).resolve() for file in current.files]
    file_names = {file.name for file in (*map(Path, current.files), *current_files)}
    with TemporaryDirectory() as temporary:
        copy = Path(temporary, "tree").resolve()
        checkout = Checkout(top, tree, copy, file_names)
        for link in checkout.symlinks:
            if not link.suffix and not link.exists() and link.resolve() in checkout.tracked_paths:
                link.unlink()  # its target holds no policy file, so it was not written

        here = _inside(Path.cwd(), top) if Path.cwd().resolve().is_relative_to(top) else Path()
        (copy / here).mkdir(parents=True, exist_ok=True)
        inside = _inside(path.absolute(), top)
        with chdir(copy / here):
            old = _load_checkout(checkout, copy, copy / inside)
            if old:
                _refuse_external_files(old, copy, top)
        if old:
            tracked = {top / file.relative_to(copy) for file in checkout.tracked_paths}
            _refuse_unversioned_files([file for file in current_files if file not in tracked], top)
        return old


def _find_repository(path: Path) -> Path:
    """Return the top directory of the repository whose revisions `--base` names.

    That is the current directory's, if it reaches `path` through a symlink or a submodule.
    """
    cwd = Path.cwd().resolve()
    directory = path if path.is_dir() else path.parent
    for parent in (directory, *directory.parents):
        if parent.is_symlink() and query_git(parent.parent, "rev-parse", "--show-toplevel"):
            directory = parent.parent if parent.is_relative_to(cwd) else directory
    top = Path(run_git(directory, "rev-parse", "--show-toplevel"))
    return next((outer for outer in _list_superprojects(top) if cwd.is_relative_to(outer)), top)


def _list_superprojects(top: Path) -> list[Path]:
    """Return `top`, then each repository that has it as a submodule, from the innermost."""
    outer = query_git(top, "rev-parse", "--show-superproject-working-tree")
    return [top, *_list_superprojects(Path(outer))] if outer else [top]


def _load_checkout(checkout: Checkout, copy: Path, path: Path) -> Policy | None:
    missing = checkout.missing_submodules
    for directory in missing:
        (directory / "missing.yaml").write_text("{}")  # among the policy's files only if it reads there
    old, paths_read = None, [path]
    try:
        if _holds_a_policy(path):
            old = load_policy(os.path.relpath(path))
            paths_read += map(Path, old.files)
    except PolicyError as error:
        if missing:
            error.add_note(_describe_missing_submodules(missing, copy))
        raise
    resolved = [file.resolve() for file in paths_read]
    if needed := {d: commit for d, commit in missing.items() if any(f.is_relative_to(d) for f in resolved)}:
        raise GitError(_describe_missing_submodules(needed, copy))
    return old


def _describe_missing_submodules(commits: dict[Path, str], copy: Path) -> str:
    names = ", ".join(f"{path.relative_to(copy)} at {commit}" for path, commit in commits.items())
    return f"cannot read the submodule {names}; initialise it, and fetch that commit in it"


def _holds_a_policy(path: Path) -> bool:
    """A folder of schemas alone does not."""
    inner = (entry for entry in path.rglob("*") if entry.is_symlink() or not entry.is_dir())
    return path.is_file() or any(entry.suffix.lower() != ".json" for entry in inner)


def _refuse_external_files(old: Policy, copy: Path, top: Path) -> None:
    """A file that was read from outside the checkout would be compared with itself."""
    for file in (Path(file).resolve() for file in old.files):
        if file.is_relative_to(copy):
            continue
        if file.is_relative_to(top):
            cause = (
                f"{file.relative_to(top)} by an absolute path, which --base cannot follow; make it relative"
            )
        else:
            cause = f"{file}, which is outside the repository; {_COMPARE_COPIES}"
        raise GitError(f"at that revision, an include or link reaches {cause}")


def _refuse_unversioned_files(new_files: list[Path], top: Path) -> None:
    """`new_files` are absent from the base. For one that git never tracks, that does not prove it new."""
    for file in (file for file in new_files if file.is_relative_to(top)):
        owner = Path(run_git(file.parent, "rev-parse", "--show-toplevel"))
        if top not in _list_superprojects(owner):
            cause = "is in a nested repository that is not a submodule"
        elif query_git(file.parent, "check-ignore", "--", f"./{file.name}"):
            cause = "is ignored by git"
        else:
            continue
        raise GitError(f"{file.relative_to(top)} {cause}, so its base version is unknown; {_COMPARE_COPIES}")


def _inside(path: Path, top: Path) -> Path:
    """Its place in the repository. Links inside the repository stay links, since they may have moved."""
    path = Path(os.path.normpath(path))
    root = next(
        (above for above in reversed([path, *path.parents]) if above.resolve() == top.resolve()), None
    )
    return path.relative_to(root) if root else path.resolve().relative_to(top.resolve())
