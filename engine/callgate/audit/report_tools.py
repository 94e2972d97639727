"""For each tool: its final codes, its latency, and the timeout that they suggest."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from math import ceil, exp, floor, log, log10

from msgspec import Struct

from callgate.audit.report_events import Event

FEWEST_SAMPLES = 100
HEADROOM = 3
_SHORTEST_TIMEOUT_MS = 100
_BUCKETS_PER_E = 200  # each is half a percent wide
_MOST_HELD = 100_000  # names or runs that wait for a later line to explain them

_ANSWERS = ("ok", "tool_error")  # a quick failure says nothing of how long an answer takes
_ANY_NAME_CAN_GET = ("repeat_limit", "session_limit", "internal_error")


class ToolReport(Struct):
    tool: str | None  # None: all the names that the policy does not have
    calls: int
    codes: dict[str, int]
    retries: int
    late: int
    samples: int
    censored: int
    p50_ms: float | None
    p99_ms: float | None
    suggested_timeout: str | None
    why_not: str | None


class _Tally:
    def __init__(self) -> None:
        self.codes: Counter[str] = Counter()
        self.latencies: Counter[int] = Counter()
        self.unsettled = self.retries = self.late = 0
        self.censored = 0  # timed out and never seen to answer: slower than the timeout, by who knows what

    def percentile(self, percent: int) -> float | None:
        """By nearest rank, with censored runs as the slowest. None if the rank falls among them."""
        rank = ceil((self.latencies.total() + self.censored) * percent / 100)
        for bucket, count in sorted(self.latencies.items()):
            rank -= count
            if rank <= 0:
                return float(f"{exp(bucket / _BUCKETS_PER_E):.3g}")
        return None

    def report(self, tool: str | None) -> ToolReport:
        codes = self.codes + Counter(no_outcome=self.unsettled)
        samples, p99 = self.latencies.total() + self.censored, self.percentile(99)
        timeout = why_not = None
        if self.censored and p99 is None:
            why_not = f"too many timeouts ({self.censored} of {samples})"
        elif p99 is None or samples < FEWEST_SAMPLES:
            why_not = f"too few samples ({samples} of {FEWEST_SAMPLES})"
        else:
            timeout = _duration(max(p99 * HEADROOM, _SHORTEST_TIMEOUT_MS))
        return ToolReport(
            tool=tool,
            calls=codes.total(),
            codes=dict(sorted(codes.items(), key=lambda item: (-item[1], item[0]))),
            retries=self.retries,
            late=self.late,
            samples=samples,
            censored=self.censored,
            p50_ms=self.percentile(50),
            p99_ms=p99,
            suggested_timeout=timeout,
            why_not=why_not,
        )


def _duration(milliseconds: float) -> str:
    """Rounded up to one significant digit, as a policy would spell it."""
    unit = 10 ** floor(log10(milliseconds))
    rounded = ceil(milliseconds / unit) * unit
    return f"{rounded}ms" if rounded < 1000 else f"{rounded // 1000}s"


class _Summary:
    def __init__(self) -> None:
        self._tools: defaultdict[str | None, _Tally] = defaultdict(_Tally)
        self._doubtful: Counter[tuple[str | None, str]] = Counter()
        self._unpaired: dict[str, bool] = {}  # run id: whether the half seen is the late answer

    def decision(self, event: Event) -> None:
        tool, code = event.tool, event.code
        if code == "ok":
            self._tools[tool].unsettled += 1
        elif code == "unknown_tool":
            self._tools[None].codes[code] += 1
        elif code in _ANY_NAME_CAN_GET and tool not in self._tools:
            self._doubtful[tool, code] += 1
            if len(self._doubtful) > _MOST_HELD:
                self._place_doubtful()
        else:
            self._tools[tool].codes[code] += 1

    def retry(self, event: Event) -> None:
        self._tools[event.tool].retries += 1

    def outcome(self, event: Event) -> None:
        tally = self._tools[event.tool]
        if event.late:
            tally.late += 1
        else:
            tally.codes[event.code] += 1
            tally.unsettled -= 1
        if not event.attempt or event.latency_ms is None:  # the handler never started
            return
        if event.code in _ANSWERS:
            tally.latencies[round(log(event.latency_ms or 0.001) * _BUCKETS_PER_E)] += 1
            if event.late:
                self._pair(event, tally)
        elif not event.late and (event.code == "timeout" or "Timeout" in (event.error or "")):
            tally.censored += 1
            self._pair(event, tally)

    def _pair(self, event: Event, tally: _Tally) -> None:
        """A timeout and its late answer, in either order, are one sample whose latency is known."""
        if self._unpaired.pop(event.run_id, event.late) != event.late:
            tally.censored -= 1
            return
        if len(self._unpaired) >= _MOST_HELD:
            self._unpaired = dict(list(self._unpaired.items())[_MOST_HELD // 2 :])
        self._unpaired[event.run_id] = event.late

    def _place_doubtful(self) -> None:
        for (tool, code), count in self._doubtful.items():
            self._tools[tool if tool in self._tools else None].codes[code] += count
        self._doubtful.clear()

    def reports(self) -> list[ToolReport]:
        self._place_doubtful()
        names = sorted(self._tools, key=lambda name: (name is None, name))
        return [self._tools[name].report(name) for name in names]


def summarise(events: Iterable[Event]) -> list[ToolReport]:
    """In one pass, with the events in any order."""
    summary = _Summary()
    counters = {"decision": summary.decision, "retry": summary.retry, "outcome": summary.outcome}
    for event in events:
        if count := counters.get(event.event):
            count(event)
    return summary.reports()
