"""One session's timeline, and where each repeat in it came from."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import Struct

from callgate.audit.report_events import Event, ReportError

_MOST_EVENTS = 100_000
_MOST_OWNERS_NAMED = 10
_PROCESS = slice(16)  # of a run id

type _Identity = tuple[str | None, str | None]  # tool and digest


class Entry(Struct):
    event: Event
    call: int | None  # calls are numbered from 1; None if the log lacks this one's decision
    repeat: str | None = None  # model, redelivery, retry, approval or unclear
    repeat_of: int | None = None


class Timeline(Struct):
    tenant: str | None
    caller: str | None
    session: str | None
    entries: list[Entry]
    repeats: dict[str, int]
    keys_may_differ: bool


def _select(events: Iterable[Event], session: str, tenant: str | None, caller: str | None) -> list[Event]:
    chosen: list[Event] = []
    owners: set[tuple[str, str]] = set()
    runs: set[str] = set()
    turns: list[Event] = []  # a breaker's event names only its run, whose lines may come later
    for event in events:
        if event.event == "breaker":
            if event.run_id in runs or len(turns) < _MOST_EVENTS:
                turns.append(event)
            continue
        if (event.session or "") != session or event.event == "reload":
            continue
        owner = (event.tenant or "", event.caller or "")
        if tenant in (None, owner[0]) and caller in (None, owner[1]):
            owners.add(owner)
            chosen.append(event)
            runs.add(event.run_id)
            if len(owners) >= _MOST_OWNERS_NAMED or len(chosen) > _MOST_EVENTS:
                break
    if len(owners) > 1:
        choices = "; ".join(f"--tenant {tenant!r} --caller {caller!r}" for tenant, caller in sorted(owners))
        raise ReportError(f"several callers have a session {session!r}; choose one, such as: {choices}")
    if not chosen:
        narrowed = "" if tenant is None and caller is None else " for that tenant and caller"
        raise ReportError(f"the log has no session {session!r}{narrowed}")
    if len(chosen) > _MOST_EVENTS:
        raise ReportError(f"the session has over {_MOST_EVENTS:,} events; pass a part of the log")
    chosen += [event for event in turns if event.run_id in runs]
    return sorted(chosen, key=lambda event: event.time)


def _calls(decisions: list[Event], paused: set[str]) -> dict[str, Entry]:
    """Each decision's entry, by run id."""
    uses: defaultdict[str | None, set[_Identity]] = defaultdict(set)
    for event in decisions:
        uses[event.call_id].add((event.tool, event.args_digest))

    entries: dict[str, Entry] = {}
    earlier: defaultdict[_Identity, dict[str | None, int]] = defaultdict(dict)  # first call with each id
    asked: dict[str | None, int] = {}
    for number, event in enumerate(decisions, 1):
        entry = entries[event.run_id] = Entry(event, number)
        if event.run_id in paused:  # it was undone, so the call that resumes it stands in its place
            continue
        # An id that is empty, or that is also on a different call, proves nothing.
        call_id = event.call_id if (event.call_id or "").strip() and len(uses[event.call_id]) == 1 else None
        same = earlier[event.tool, event.args_digest]
        if event.code == "ok" and event.approval_id in asked:
            entry.repeat, entry.repeat_of = "approval", asked[event.approval_id]
        elif call_id and call_id in same:
            entry.repeat, entry.repeat_of = "redelivery", same[call_id]
        elif same:
            entry.repeat = "model" if call_id and None not in same else "unclear"
            entry.repeat_of = next(iter(same.values()))
        same.setdefault(call_id, number)
        if event.approval_id:
            asked.setdefault(event.approval_id, number)
    return entries


def _keys_may_differ(decisions: list[Event]) -> bool:
    """Several processes served the session, and no digest shows that they share a key."""
    processes = {event.run_id[_PROCESS] for event in decisions}
    digests = {event.args_digest for event in decisions}
    pairs = {(event.run_id[_PROCESS], event.args_digest) for event in decisions}
    return len(processes) > 1 and len(pairs) == len(digests)


def timeline(events: Iterable[Event], session: str, tenant: str | None, caller: str | None) -> Timeline:
    """A `tenant` or `caller` of None matches any; the empty string matches an absent one."""
    chosen = _select(events, session, tenant, caller)
    decisions = [event for event in chosen if event.event == "decision"]
    calls = _calls(decisions, {event.run_id for event in chosen if event.code == "paused" and not event.late})
    entries = []
    for event in chosen:
        opening = calls.get(event.run_id)
        number = opening.call if opening else None
        if opening and opening.event is event:
            entries.append(opening)
        elif event.event == "retry":
            entries.append(Entry(event, number, "retry", number))
        else:
            entries.append(Entry(event, number))
    repeats = Counter(entry.repeat for entry in entries if entry.repeat)
    first = next(event for event in chosen if event.event != "breaker")
    return Timeline(first.tenant, first.caller, first.session, entries, repeats, _keys_may_differ(decisions))
