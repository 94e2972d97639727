"""Changes to a tool's other keys, and to the session's: one rule for each."""

from collections.abc import Callable, Collection, Iterator
from math import inf
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from callgate.checks.refusal import duration
from callgate.policy.model import Output, PythonCheck, Session, Tool
from callgate.policy.paths import ValuePath
from callgate.review.diff.approvers import approvers_of, approvers_text, is_as_strict
from callgate.review.diff.changes import NARROWER, UNDECIDED, WIDER, Change, Finding, either_way
from callgate.review.diff.facts import Readers
from callgate.review.diff.limits import fits_within
from callgate.review.diff.scopes import scope_findings
from callgate.review.diff.stored_state import is_in_both
from callgate.review.meaning import Meaning, fingerprint

type Compare = Callable[[str, Any, Any], Iterator[Finding]]
"""From a key's name, and two values that differ."""


def _ordered(
    show: Callable[[Any], str] = str, rank: Callable[[Any], float] = float, more_is: str = WIDER
) -> Compare:
    def compare(key: str, old: Any, new: Any) -> Iterator[Finding]:
        was, now = ("unlimited" if value is None else show(value) for value in (old, new))
        grew = (inf if new is None else rank(new)) > (inf if old is None else rank(old))
        yield WIDER if grew == (more_is == WIDER) else NARROWER, f"{key} was {was}, and is {now}"

    return compare


_MORE, _LONGER, _SHORTER = _ordered(), _ordered(duration), _ordered(duration, more_is=NARROWER)
_ON = _ordered(lambda flag: str(flag).lower())


def _listed(more_is: str, covers: Callable[[Any, Any], bool] = lambda one, other: one == other) -> Compare:
    def compare(key: str, old: Collection[Any], new: Collection[Any]) -> Iterator[Finding]:
        gained, lost = (
            ", ".join(sorted(str(item) for item in these if not any(covers(one, item) for one in those)))
            for these, those in ((new, old), (old, new))
        )
        words = gained and f"{key} gains {gained}", lost and f"{key} loses {lost}"
        return either_way(*(words if more_is == WIDER else reversed(words)))

    return compare


def _elsewhere(key: str, old: Any, new: Any) -> Iterator[Finding]:
    """For what other modules compare, and what allows nothing."""
    return iter(())


def _unknown(key: str, old: Any, new: Any) -> Iterator[Finding]:
    yield UNDECIDED, f"{key} has changed"


def _section(present_is: str = NARROWER, **rules: Compare) -> Compare:
    def compare(key: str, old: Struct | None, new: Struct | None) -> Iterator[Finding]:
        if old is None or new is None:
            is_wider = (old is None) == (present_is == WIDER)
            yield WIDER if is_wider else NARROWER, f"{key} is {'removed' if old else 'new'}"
            return
        for name in old.__struct_fields__:
            was, now = getattr(old, name), getattr(new, name)
            if _differ(was, now):
                yield from rules.get(name, _unknown)(f"{key}.{name}", was, now)

    return compare


def _differ(old: Any, new: Any) -> bool:
    are_numbers = {type(old), type(new)} <= {int, float}
    return bool(old != new) if are_numbers else fingerprint(old) != fingerprint(new)


def _retry(key: str, old: Any, new: Any) -> Iterator[Finding]:
    summary = f"retry was {old.kind}, and is {new.kind}"
    if old.kind == new.kind or "side_effecting" not in (old.kind, new.kind):
        timing = _section(kind=_elsewhere, attempts=_MORE, attempt_timeout=_LONGER, unknown_for=_SHORTER)
        yield from timing(key, old, new)
    elif old.kind == "side_effecting":
        yield WIDER, f"{summary}: it may be retried, and may run twice"
    else:
        yield NARROWER, f"{summary}: it is never retried, and runs once"
    if old.kind != new.kind and "read_only" in (old.kind, new.kind):
        since = "now" if old.kind == "read_only" else "no longer"
        resets = f"{summary}: its success {since} restarts other calls' repeat counts"
        yield WIDER if old.kind == "read_only" else NARROWER, resets


def _checks(key: str, old: tuple[PythonCheck, ...], new: tuple[PythonCheck, ...]) -> Iterator[Finding]:
    before, after = ({(check.use, fingerprint(check.options)) for check in side} for side in (old, new))
    lost, gained = {use for use, _ in before - after}, {use for use, _ in after - before}
    yield from ((UNDECIDED, f"the Python check {use} has other options") for use in sorted(lost & gained))
    yield from ((WIDER, f"the Python check {use} is removed") for use in sorted(lost - gained))
    yield from ((NARROWER, f"the Python check {use} is new") for use in sorted(gained - lost))


def _output(key: str, old: Output | None, new: Output | None) -> Iterator[Finding]:
    compare = _section(redact=_listed(NARROWER), patterns=_listed(NARROWER), max_size=_MORE)
    return compare(key, old or Output(), new or Output())


TOOL_RULES: dict[str, Compare] = {
    **dict.fromkeys(("name", "description", "source", "sources"), _elsewhere),
    **dict.fromkeys(("schema", "roles", "rules", "limits", "marks", "remember", "approvers"), _elsewhere),
    "retry": _retry,
    "repeat": _section(
        max=_MORE,
        within=_SHORTER,
        ignore=_listed(NARROWER, ValuePath.holds),
        reset=_ON,
        then=_ordered(rank=("deny", "fallback", "approve").index),
    ),
    "timeout": _LONGER,
    "concurrency": _section(
        max=_MORE, per=lambda _, old, new: scope_findings("concurrency", old, new), wait=_LONGER
    ),
    "idempotency": _section(key=_listed(WIDER, ValuePath.holds), ttl=_SHORTER),
    "breaker": _section(
        failures=_MORE,
        within=_SHORTER,
        cooldown=_SHORTER,
        per=lambda _, old, new: scope_findings("breaker", old, new),
    ),
    "fallback": _section(WIDER),
    "checks": _checks,
    "coerce": _ON,
    "output": _output,
    "audit_show": lambda _, old, new: _listed(WIDER, ValuePath.holds)("audit.show", old, new),
}


def setting_changes(old: Meaning, new: Meaning) -> Iterator[Change]:
    def placed(key: str, findings: Iterator[Finding]) -> Iterator[Change]:
        source = new.tool.sources.get(key) or old.tool.sources.get(key) or new.tool.source
        return (Change(new.tool.name, direction, summary, source) for direction, summary in findings)

    for name in Tool.__struct_fields__:
        was, now, compare = getattr(old.tool, name), getattr(new.tool, name), TOOL_RULES.get(name, _unknown)
        if name == "repeat":  # ignoring an argument that only one version has changes no call's identity
            was, now = (
                replace(repeat, ignore=tuple(p for p in repeat.ignore if is_in_both(p, old.tool, new.tool)))
                for repeat in (was, now)
            )
        if compare is not _elsewhere and _differ(was, now):
            yield from placed(name.removesuffix("_show"), compare(name, was, now))
    yield from placed("approvers", _approvers(old, new))


def _approvers(old: Meaning, new: Meaning) -> Iterator[Finding]:
    asks = old.tool.asks, new.tool.asks
    if all(None in named for named in asks):
        before, after = approvers_of(old), approvers_of(new)
        summary = f"approval was by {approvers_text(before)}, and is by {approvers_text(after)}"
        yield from either_way(
            summary * (not is_as_strict(after, before)), summary * (not is_as_strict(before, after))
        )
    if all(asks):
        yield from _section(roles=_elsewhere, ttl=_LONGER)(
            "approvers", old.tool.approvers, new.tool.approvers
        )


def session_changes(old: Session, new: Session, readers: Readers) -> Iterator[Change]:
    def idle(key: str, was: float, now: float) -> Iterator[Finding]:
        for direction, summary in _SHORTER(key, was, now):
            yield UNDECIDED if readers.names else direction, summary  # forgetting a fact can cut both ways

    others = _section(
        max_calls=_elsewhere, every=_elsewhere, source=_elsewhere, max_failures=_MORE, idle=idle
    )
    before, after = (old.max_calls, old.every), (new.max_calls, new.every)
    was, now = (f"{most} calls in {duration(every)}" for most, every in (before, after))
    total = f"a session had {was}, and has {now}"
    findings = either_way(
        total * (not fits_within(*after, *before)), total * (not fits_within(*before, *after))
    )
    for direction, summary in (*findings, *others("session", old, new)):
        yield Change(None, direction, summary, new.source or old.source)
