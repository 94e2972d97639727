"""Who shares a count. Splitting those who shared one lets more through."""

from collections.abc import Iterator

from callgate.policy.model import Scope
from callgate.review.diff.changes import Finding, either_way
from callgate.review.wording import scope_text

_FINEST_FIRST = ("session", "caller", "tenant", "all")
_SPELT_AS_PATHS = {"caller.id": "caller", "caller.tenant": "tenant"}


def scope_findings(what: str, old: Scope, new: Scope) -> Iterator[Finding]:
    summary = f"{what} was counted {scope_text(old)}, and is counted {scope_text(new)}"
    return either_way(summary * (not _is_within(old, new)), summary * (not _is_within(new, old)))


def _is_within(fine: Scope, coarse: Scope) -> bool:
    """Whether calls that share a count under `fine` always share one under `coarse`."""
    one, other = (_SPELT_AS_PATHS.get(str(scope), str(scope)) for scope in (fine, coarse))
    if one in _FINEST_FIRST and other in _FINEST_FIRST:
        return _FINEST_FIRST.index(one) <= _FINEST_FIRST.index(other)
    # A path is within its tenant.
    return one == other or (one not in _FINEST_FIRST and other in ("tenant", "all"))
