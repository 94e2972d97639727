"""What a replay found, in a size that does not grow with the traffic."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from callgate.policy.hints import harmless
from callgate.policy.model import Policy
from callgate.review.replay.player import MOST_OPEN, OK, Answer, Replayer
from callgate.review.replay.records import Recorded

_EXAMPLES = 5
_MOST_GROUPS = 1000  # past this, names that no policy has are no longer told apart

_NOTES = {
    "roles": "had no roles, and got every role of the policy, so roles were not tested; pass --role",
    "attrs": "lacked a caller attribute that the policy reads, which counts against a call; record `attrs`",
    "session": "had no session, and shared one for each caller, with its loop counts and its total",
    "time": "had no time: each such session ran by itself on a stopped clock, sharing no limit with another",
    "order": "came earlier than the call before, and ran at that call's time; sort the traffic by time",
    "forgotten": f"began a session with {MOST_OPEN:,} already open, so the idlest was forgotten",
    "approval": "needed approval, and then ran as if it was given",
    "checks": "skipped Python checks, as if they had passed",
    "result": "had no result for `remember` to read",
    "provider": "ran at the provider, out of a policy's reach, and went uncounted",
}


class Group(Struct):
    """Calls to one tool that fared alike. An example is a line, and which of that line's calls it is."""

    tool: str
    answer: Answer
    before: Answer | None
    count: int = 0
    examples: list[tuple[int, int]] = []

    @property
    def direction(self) -> str:
        gain = self.answer.reach - (self.before or OK).reach
        return "wider" if gain > 0 else "narrower" if gain < 0 else "neither"


class Groups:
    def __init__(self) -> None:
        self._groups: dict[tuple[str, Answer, Answer | None], Group] = {}

    def add(self, tool: str, answer: Answer, before: Answer | None, place: tuple[int, int]) -> None:
        key = (tool, answer, before)
        if key not in self._groups and len(self._groups) >= _MOST_GROUPS and not answer.source:
            key = ("(others)", answer, before)
        group = self._groups.get(key) or self._groups.setdefault(key, Group(*key))
        group.count += 1
        if len(group.examples) < _EXAMPLES:
            group.examples.append(place)

    def largest_first(self) -> list[Group]:
        return sorted(self._groups.values(), key=lambda group: -group.count)


class Report(Struct):
    codes: Counter[str]
    codes_before: Counter[str]
    findings: list[Group]  # refusals, or with an old policy, changes
    shadowed: list[Group]
    notes: list[tuple[int, str]]  # each with the number of calls that it is about


def replay(
    calls: Iterable[Recorded],
    policy: Policy,
    old: Policy | None = None,
    roles: Sequence[str] | None = None,
    tenant: str | None = None,
) -> Report:
    """`roles` and `tenant` are for callers whose record names none."""
    player, old_player = Replayer(policy, roles, tenant), old and Replayer(old, roles, tenant)
    report, findings, shadowed = Report(Counter(), Counter(), [], [], []), Groups(), Groups()
    place = (0, 0)
    for call in calls:
        place = (call.line, place[1] + 1 if call.line == place[0] else 1)
        if call.kind == "provider":
            player.assumed["provider"] += 1
            continue
        tool = call.name if call.name in policy.tools else harmless(call.name, 80)
        answer, fired = player.play(call)
        report.codes[answer.code] += 1
        before, fired_before = old_player.play(call) if old_player else (None, [])
        if before:
            report.codes_before[before.code] += 1
        if answer.code != (before or OK).code:
            findings.add(tool, answer, before, place)
        for shadow in fired:
            if not any((shadow.code, shadow.rule) == (other.code, other.rule) for other in fired_before):
                shadowed.add(tool, shadow, None, place)
    assumed = player.assumed | old_player.assumed if old_player else player.assumed
    report.notes = [(assumed[gap], note) for gap, note in _NOTES.items() if assumed[gap]]
    report.findings, report.shadowed = findings.largest_first(), shadowed.largest_first()
    return report
