"""OpenTelemetry spans and metrics for an engine's calls, made from its audit events."""

import gc
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from time import time_ns
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

from callgate import Engine
from callgate.plugin import forget_on_fork, needs_extra

with needs_extra("otel"):
    from opentelemetry import metrics, trace
    from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation
    from opentelemetry.trace import Span, StatusCode, TracerProvider

__all__ = ["instrument"]

_TOOL, _CODE = "gen_ai.tool.name", "callgate.code"
_MADE_UP = "_OTHER"  # stands for every name that the policy does not have
_NOT_ERRORS = frozenset({"ok", "replayed", "fallback", "approval_required", "paused"})
_MOST_CIRCUITS = 10_000  # that are open, for one tool
_RUN_BUCKETS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_JUDGE_BUCKETS = (25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10)
_ATTRIBUTES = {
    "call_id": "gen_ai.tool.call.id",
    "session": "gen_ai.conversation.id",
    "run_id": "callgate.run_id",
    "policy": "callgate.policy",
    "check": "callgate.check",
    "rule": "callgate.rule",
    "source": "callgate.source",
    "breaker": "callgate.breaker.state",
}

_watchers: WeakKeyDictionary[Engine, _Watcher] = WeakKeyDictionary()
_collecting = False


def instrument(
    engine: Engine, tracer_provider: TracerProvider | None = None, meter_provider: MeterProvider | None = None
) -> None:
    """Traces and measures the engine's calls, by default through the global providers.

    Calling it again counts nothing twice: a provider that is given replaces the one in use.
    """
    new = _Watcher(engine, trace.get_tracer("callgate", None, tracer_provider), _Meters(meter_provider))
    watcher = _watchers.setdefault(engine, new)
    if watcher is new:
        engine.observe(watcher)
    if tracer_provider:
        watcher.tracer = new.tracer
    if meter_provider:
        watcher.meters = new.meters


def _note_collection(phase: str, _info: object) -> None:
    global _collecting
    _collecting = phase == "start"


gc.callbacks.append(_note_collection)


class _Meters:
    def __init__(self, provider: MeterProvider | None) -> None:
        self.provider = provider
        meter = metrics.get_meter("callgate", meter_provider=provider)
        self.decisions = meter.create_counter("callgate.decisions", "{call}", "Calls judged.")
        self.judging = meter.create_histogram(
            "callgate.decision.duration",
            "s",
            "Time to judge a call, with any wait for a slot.",
            explicit_bucket_boundaries_advisory=_JUDGE_BUCKETS,
        )
        self.running = meter.create_histogram(
            "gen_ai.execute_tool.duration",
            "s",
            "Time from allowing a call to its answer, retries included.",
            explicit_bucket_boundaries_advisory=_RUN_BUCKETS,
        )
        # A provider keeps only the first callback for a name, so each one reports on all its engines.
        meter.create_observable_up_down_counter(
            "callgate.calls.in_flight", [partial(_in_flight, provider)], "{call}", "Calls not yet answered."
        )
        meter.create_observable_up_down_counter(
            "callgate.breaker.circuits", [partial(_circuits, provider)], "{circuit}", "Circuits not closed."
        )


class _OpenCall(NamedTuple):
    span: Span
    tool: str
    probes: str | None  # the circuit that it tests


class _Watcher:
    """An engine's observer. Each change to its state is one atomic operation, so it has no lock."""

    def __init__(self, engine: Engine, tracer: trace.Tracer, meters: _Meters) -> None:
        self.tracer, self.meters = tracer, meters
        self._engine = ref(engine)  # so that instrumenting does not keep an engine alive
        self.tripped: dict[tuple[str, str], set[str]] = {}  # by tool and scope, which a reload may change
        forget_on_fork(self)

    def forget(self) -> None:
        self.calls: dict[str, _OpenCall] = {}
        self._unended: deque[tuple[Span, int]] = deque()

    def running(self, run_id: str) -> AbstractContextManager[object]:
        if (call := self.calls.get(run_id)) is None:
            return nullcontext()
        # By default the SDK would record an exception's text.
        return trace.use_span(call.span, record_exception=False, set_status_on_exception=False)

    def event(self, name: str, fields: dict[str, Any]) -> None:
        if name == "decision":
            self._judged(fields)
        elif name == "breaker":
            self._note_circuit(fields)
        elif name == "retry" or fields.get("late"):  # an overtaken attempt may end while its call goes on
            if call := self.calls.get(fields["run_id"]):
                call.span.add_event("callgate.retry" if name == "retry" else "callgate.late", _ending(fields))
        elif name == "outcome" and (call := self.calls.pop(fields["run_id"], None)):
            self._answered(call, fields)

    def _tool(self, name: str | None) -> Any:
        engine = self._engine()
        return engine.policy.tools.get(name) if engine and name else None

    def _judged(self, fields: dict[str, Any]) -> None:
        self.end_dropped()
        code, seconds = fields["code"], fields["latency_ms"] / 1000
        tool = fields["tool"] if code == "ok" or self._tool(fields["tool"]) else _MADE_UP
        if "circuit" in fields:
            self._note_circuit(fields)
        self.meters.decisions.add(1, {_TOOL: tool, _CODE: code})
        self.meters.judging.record(seconds, {_TOOL: tool})

        attributes = {"gen_ai.operation.name": "execute_tool", _TOOL: tool, "gen_ai.tool.type": "function"}
        for field, attribute in _ATTRIBUTES.items():
            if text := fields.get(field):  # one lone surrogate would fail an exporter's whole batch
                attributes[attribute] = text.encode(errors="replace").decode()
        attributes["callgate.decision"] = code
        began = time_ns() - round(seconds * 1e9)
        span = self.tracer.start_span(f"execute_tool {tool}", attributes=attributes, start_time=began)
        if code == "ok":
            probes = fields["circuit"] if fields.get("breaker") == "half_open" else None
            self.calls[fields["run_id"]] = _OpenCall(span, tool, probes)
        else:
            _end(span, fields)

    def _answered(self, call: _OpenCall, fields: dict[str, Any]) -> None:
        if fields["latency_ms"] is None:  # a decision that was dropped unsettled
            self._unended.append((call.span, time_ns()))
            # The collector can interrupt the SDK while it holds a lock that ending a span needs.
            if not _collecting:
                self.end_dropped()
            return
        labels = {_TOOL: call.tool, _CODE: fields["code"]} | _error(fields)
        self.meters.running.record(fields["latency_ms"] / 1000, labels, trace.set_span_in_context(call.span))
        _end(call.span, fields)

    def end_dropped(self) -> None:
        with suppress(IndexError):  # another thread took the last
            while self._unended:
                span, ended = self._unended.popleft()
                span.set_attributes({_CODE: "dropped", "callgate.dropped": True})
                span.end(ended)

    def _note_circuit(self, fields: dict[str, Any]) -> None:
        tool = self._tool(fields["tool"])
        if not (tool and tool.breaker):  # a reload has just removed it
            return
        circuits = self.tripped.setdefault((tool.name, str(tool.breaker.per)), set())
        if fields["breaker"] == "closed":
            circuits.discard(fields["circuit"])
        elif len(circuits) < _MOST_CIRCUITS:
            circuits.add(fields["circuit"])


def _error(fields: dict[str, Any]) -> dict[str, str]:
    return {} if fields["code"] in _NOT_ERRORS else {"error.type": fields["code"]}


def _ending(fields: dict[str, Any]) -> dict[str, Any]:
    ending = {_CODE: fields["code"], "callgate.attempts": fields["attempt"]}
    return ending | {"exception.type": fields["error"]} if "error" in fields else ending


def _end(span: Span, fields: dict[str, Any]) -> None:
    error = _error(fields)
    span.set_attributes(_ending(fields) | error)
    if error:
        span.set_status(StatusCode.ERROR)
    span.end()


def _measured_by(provider: MeterProvider | None) -> Iterator[tuple[Engine, _Watcher]]:
    default = metrics.get_meter_provider()
    for reference in _watchers.keyrefs():  # a copy, since another thread may instrument an engine
        if engine := reference():
            watcher = _watchers[engine]
            if (watcher.meters.provider or default) is (provider or default):
                yield engine, watcher


def _in_flight(provider: MeterProvider | None, _options: CallbackOptions) -> list[Observation]:
    counts: Counter[str] = Counter()
    for engine, watcher in _measured_by(provider):
        watcher.end_dropped()
        counts.update(dict.fromkeys(engine.policy.tools, 0))
        counts.update(call.tool for call in watcher.calls.copy().values())
    return [Observation(count, {_TOOL: tool}) for tool, count in counts.items()]


def _circuits(provider: MeterProvider | None, _options: CallbackOptions) -> list[Observation]:
    counts: Counter[tuple[str, str]] = Counter()
    for engine, watcher in _measured_by(provider):
        probed = {call.probes for call in watcher.calls.copy().values() if call.probes}
        for name, tool in engine.policy.tools.items():
            if tool.breaker:
                circuits = watcher.tripped.get((name, str(tool.breaker.per)), set()).copy()
                half_open = len(circuits & probed)
                counts[name, "half_open"] += half_open
                counts[name, "open"] += len(circuits) - half_open
    return [
        Observation(count, {_TOOL: tool, "callgate.breaker.state": state})
        for (tool, state), count in counts.items()
    ]
