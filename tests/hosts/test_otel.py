import asyncio
import gc
import re
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode, get_current_span

from callgate import Call, Caller, Engine, ToolError, TransientError, current
from callgate.plugin import Paused
from callgate_plugins import otel
from callgate_plugins.otel import instrument
from support import ANN, ZED, eventually, play, write_policy

ROOT = Path(__file__).parents[2]
POLICY = """
tools:
  read:
    audit: {show: [args.n, result.n]}
  guarded:
    rules: [{id: small, when: {args.big: {eq: true}}, then: deny}]
  slow: {timeout: 20ms, retry: {class: read_only, attempts: 1}}
  hedged: {retry: {class: read_only, attempt_timeout: 200ms}}
  frail: {repeat: 100, breaker: {failures: 1, cooldown: 30s, per: tenant}}
"""
DURATION, IN_FLIGHT, CIRCUITS = (
    "gen_ai.execute_tool.duration",
    "callgate.calls.in_flight",
    "callgate.breaker.circuits",
)


class Telemetry:
    def __init__(self):
        self.exporter, self.reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.traces = TracerProvider(shutdown_on_exit=False)
        self.traces.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.meters = MeterProvider([self.reader], shutdown_on_exit=False)
        self.span = self.traces.get_tracer("test").start_as_current_span
        self.spans = self.exporter.get_finished_spans

    def read(self, name):
        """The nonzero values or counts of a metric, by its labels' values."""
        [resource] = self.reader.get_metrics_data().resource_metrics
        found = {
            " ".join(point.attributes.values()): point.count if hasattr(point, "count") else point.value
            for scope in resource.scope_metrics
            for metric in scope.metrics
            if metric.name == name
            for point in metric.data.data_points
        }
        return {labels: value for labels, value in found.items() if value}


@pytest.fixture
def store_kind():
    return "memory"


@pytest.fixture
def seen():
    return Telemetry()


@pytest.fixture
def engine(load, seen, caplog):
    engine = load(POLICY)
    instrument(engine, seen.traces, seen.meters)
    yield engine
    assert seen.read(IN_FLIGHT) == {}
    assert caplog.get_records("call") == []  # the engine and the SDK both log a fault rather than raise it


@pytest.fixture(params=["run", "inline", "arun", "arun_async", "run_async", "run_all"])
def run(request, engine):
    def run(call, handler):
        async def awaited(**arguments):
            return handler(**arguments)

        return {
            "run": lambda: engine.run(call, ANN, handler),
            "inline": lambda: engine.run(call, ANN, handler, inline=True),
            "arun": lambda: asyncio.run(engine.arun(call, ANN, handler)),
            "arun_async": lambda: asyncio.run(engine.arun(call, ANN, awaited)),
            "run_async": lambda: engine.run(call, ANN, awaited),
            "run_all": lambda: engine.run_all([call], ANN, handler)[0],
        }[request.param]()

    return run


def test_a_call_is_one_span_between_the_hosts_and_the_handlers(run, seen):
    def handler():
        if current().attempt == 1:
            raise TransientError
        with seen.span("query"):
            return seen.read(IN_FLIGHT)

    with seen.span("agent") as agent:
        assert run(Call("read", session="s", id="c"), handler).value == {"read": 1}
        assert get_current_span() is agent
    query, span, _ = seen.spans()
    assert (query.parent.span_id, span.parent.span_id) == (span.context.span_id, agent.context.span_id)
    assert (span.name, span.kind, span.status.is_unset) == ("execute_tool read", SpanKind.INTERNAL, True)
    assert {name: value for name, value in span.attributes.items() if not name.startswith("callgate")} == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "read",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": "c",
        "gen_ai.conversation.id": "s",
    }
    [retry] = span.events
    assert (retry.name, retry.attributes["exception.type"]) == ("callgate.retry", "TransientError")
    assert span.attributes["callgate.attempts"] == 2
    assert (seen.read("callgate.decisions"), seen.read(DURATION)) == ({"read ok": 1}, {"read ok": 1})


def test_a_refusal_says_why_and_is_no_latency_sample(run, seen):
    run(Call("guarded", {"big": True}), print)
    [span] = seen.spans()
    assert span.status.status_code is StatusCode.ERROR
    assert (span.attributes["error.type"], span.attributes["callgate.rule"]) == ("denied", "small")
    assert (seen.read("callgate.decisions"), seen.read(DURATION)) == ({"guarded denied": 1}, {})
    assert seen.read("callgate.decision.duration") == {"guarded": 1}


def test_a_decisions_span_lasts_until_it_is_settled(engine, seen):
    engine.preview(Call("read"), ANN)
    with engine.evaluate(Call("read"), ANN):
        assert (seen.spans(), seen.read(IN_FLIGHT)) == ((), {"read": 1})
    play(engine, "read", "{")
    assert [span.attributes["callgate.code"] for span in seen.spans()] == ["ok", "malformed_arguments"]


@pytest.mark.parametrize("is_async", [False, True])
def test_spans_in_a_decisions_block_are_its_children(engine, seen, is_async):
    def handler():
        with seen.span("query"):
            pass
        raise KeyError("SECRET")

    def sync_host():
        with pytest.raises(KeyError), engine.evaluate(Call("read"), ANN):
            handler()
        return get_current_span()

    async def async_host():
        with pytest.raises(KeyError):
            async with engine.aevaluate(Call("read"), ANN):
                handler()
        return get_current_span()

    with seen.span("agent") as agent:
        assert (asyncio.run(async_host()) if is_async else sync_host()) is agent
    query, span, _ = seen.spans()
    assert (query.parent.span_id, span.parent.span_id) == (span.context.span_id, agent.context.span_id)
    assert "SECRET" not in span.to_json()


@pytest.mark.parametrize(
    ("error", "labels"),
    [
        (None, "read ok"),
        (ToolError("SECRET"), "read tool_error tool_error"),
        (ValueError("SECRET"), "read tool_unavailable tool_unavailable"),
        (Paused("SECRET"), "read paused"),
    ],
)
def test_no_value_or_exception_text_is_exported(engine, seen, error, labels):
    def handler(n):
        if error:
            raise error
        return {"n": n}

    engine.run(Call("read", {"n": "SECRET"}), Caller("SECRET", ["agent"], "SECRET"), handler)
    [span] = seen.spans()
    assert "SECRET" not in span.to_json() + seen.reader.get_metrics_data().to_json()
    assert seen.read(DURATION) == {labels: 1}
    assert span.status.is_ok == (labels in ("read ok", "read paused"))


@pytest.mark.parametrize(("given", "exported"), [(None, None), ("", None), ("a\ud800", "a?")])
def test_ids_are_never_invented_and_can_be_encoded(engine, seen, given, exported):
    play(engine, "read", id=given, session=given)
    attributes = seen.spans()[0].attributes
    assert attributes.get("gen_ai.tool.call.id") == attributes.get("gen_ai.conversation.id") == exported


def test_made_up_names_share_one_label_whatever_their_code(engine, seen):
    for name in ["ghost"] * 5 + [f"ghost{n}" for n in range(20)] + [None, ["ghost"], ""]:
        play(engine, name)
    assert seen.read("callgate.decisions").keys() == {"_OTHER unknown_tool", "_OTHER repeat_limit"}
    assert {span.name for span in seen.spans()} == {"execute_tool _OTHER"}
    assert not any("ghost" in span.to_json() for span in seen.spans())


def test_a_cancelled_call_ends_without_its_reason(engine, seen):
    async def cancel():
        started = asyncio.Event()

        async def handler():
            started.set()
            await asyncio.Event().wait()

        task = asyncio.create_task(engine.arun(Call("read"), ANN, handler))
        await asyncio.wait_for(started.wait(), 15)
        task.cancel("SECRET")
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(cancel())
    [span] = seen.spans()
    assert span.attributes["error.type"] == "cancelled"
    assert "SECRET" not in span.to_json()


def test_a_late_finish_is_not_counted_again(load, seen, tmp_path):
    engine, release = load(POLICY, audit=tmp_path / "log"), threading.Event()
    instrument(engine, seen.traces, seen.meters)
    engine.run(Call("slow"), ANN, lambda: release.wait(20))
    release.set()
    eventually(lambda: '"late"' in (tmp_path / "log").read_text())
    assert (len(seen.spans()), seen.read(DURATION)) == (1, {"slow timeout timeout": 1})
    assert seen.read(IN_FLIGHT) == {}


def test_an_overtaken_attempt_does_not_end_its_call(engine, seen):
    release = threading.Event()

    def handler():
        if current().attempt == 1:
            return release.wait(20)
        release.set()
        return eventually(lambda: any(event.name == "callgate.late" for event in get_current_span().events))

    assert engine.run(Call("hedged"), ANN, handler).code == "ok"
    [span] = seen.spans()
    assert span.attributes["callgate.attempts"] > 1
    assert seen.read(DURATION) == {"hedged ok": 1}


@pytest.mark.filterwarnings("ignore:A decision for")
def test_a_dropped_decision_ends_but_never_inside_the_collector(engine, seen):
    engine.evaluate(Call("read"), ANN)
    assert len(seen.spans()) == 1
    cycle = [engine.evaluate(Call("read"), ANN)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert len(seen.spans()) == 1
    assert seen.read(DURATION) == {}
    assert [span.attributes["callgate.dropped"] for span in seen.spans()] == [True, True]
    assert {span.attributes["callgate.code"] for span in seen.spans()} == {"dropped"}


def test_circuits_are_counted_for_each_tool(engine, seen, clock):
    for caller in (ANN, ZED):
        play(engine, "frail", caller=caller, raises=ConnectionError())
    assert seen.read(CIRCUITS) == {"frail open": 2}
    clock.now += 31
    probe = engine.evaluate(Call("frail"), ANN)
    assert play(engine, "frail").code == "circuit_open"
    assert seen.read(CIRCUITS) == {"frail open": 1, "frail half_open": 1}
    probe.fail(Paused())
    assert seen.read(CIRCUITS) == {"frail open": 2}
    play(engine, "frail")
    assert seen.read(CIRCUITS) == {"frail open": 1}


def test_only_so_many_circuits_are_remembered(engine, seen, monkeypatch):
    monkeypatch.setattr(otel, "_MOST_CIRCUITS", 3)
    for tenant in range(5):
        play(engine, "frail", caller=Caller("ann", ["agent"], tenant), raises=ConnectionError())
    assert seen.read(CIRCUITS) == {"frail open": 3}


def test_a_reload_is_followed(engine, seen, tmp_path):
    play(engine, "frail", raises=ConnectionError())
    write_policy(tmp_path / "policy.yaml", POLICY.replace("tenant", "caller") + "  added: {}\n")
    engine.reload()
    play(engine, "added", "{")
    assert (seen.spans()[-1].name, seen.read(CIRCUITS)) == ("execute_tool added", {})


def test_instrumenting_again_counts_once(engine, seen):
    instrument(engine, seen.traces, seen.meters)
    instrument(engine)
    with engine.evaluate(Call("read"), ANN):
        assert seen.read(IN_FLIGHT) == {"read": 1}
    other = Telemetry()
    instrument(engine, meter_provider=other.meters)
    play(engine, "read")
    assert (len(seen.spans()), seen.read(DURATION), other.read(DURATION)) == (2, *[{"read ok": 1}] * 2)


def test_engines_add_up_and_are_not_kept_alive(engine, seen, tmp_path):
    second = Engine.load(tmp_path / "policy.yaml")
    instrument(second, seen.traces, seen.meters)
    with engine.evaluate(Call("read"), ANN), second.evaluate(Call("read"), ANN):
        assert seen.read(IN_FLIGHT) == {"read": 2}
    reference = weakref.ref(second)
    del second
    gc.collect()
    assert reference() is None


def test_the_manual_runs_and_prometheus_reads_well():
    page = (ROOT / "docs" / "hosts" / "otel.md").read_text(encoding="utf-8")
    program = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.stderr == ""
    for line in [
        r'callgate_decisions_total\{callgate_code="ok",gen_ai_tool_name="lookup_order".*\} 1.0',
        r'callgate_calls_in_flight\{gen_ai_tool_name="send_mail".*\} 0.0',
        r'callgate_decision_duration_seconds_bucket\{.*le="0.0001"',
        r'gen_ai_execute_tool_duration_seconds_bucket\{.*le="300(.0)?".*\} 1.0',
    ]:
        assert re.search(line, done.stdout), line
