"""Prints the spans and metrics of three calls: one that is retried, one refused and one made up."""

from pathlib import Path

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import ConsoleMetricExporter, PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from callgate import Call, Caller, Engine, TransientError, current
from callgate_plugins.otel import instrument

traces = TracerProvider()
traces.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
meters = MeterProvider([PeriodicExportingMetricReader(ConsoleMetricExporter())])

engine = Engine.load(Path(__file__).parents[2] / "policies" / "orders", store="memory://")
instrument(engine, traces, meters)


@engine.handler
def lookup_order(order_id: str) -> dict[str, str]:
    if current().attempt == 1:
        raise TransientError
    with traces.get_tracer("shop").start_as_current_span("SELECT orders"):
        return {"order_id": order_id, "status": "shipped"}


sam = Caller("sam", roles=["support"], tenant="acme")
for number, name in enumerate(["lookup_order", "cancel_order", "erase_orders"]):
    engine.run(Call(name, {"order_id": "ORD-000123"}, session="chat-1", id=f"call_{number}"), sam)

engine.close()
meters.shutdown()
traces.shutdown()
