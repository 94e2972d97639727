"""/healthz, /readyz and /metrics. They need no credential, so they name no caller, address or secret."""

import asyncio
import os
from time import monotonic
from uuid import uuid4

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.resources import Resource
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from callgate import Caller, StoreError
from callgate_plugins.gateway.core import Gateway
from callgate_plugins.otel import instrument

_FRESH = 0.5  # seconds for which the store's answer stands, so that probes cannot load it
_PATIENCE = 2
_NOBODY = Caller(f"readyz-{uuid4()}")  # no real caller has this id, so it has no state to lose


class Probes:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._asking: asyncio.Task[bool] | None = None
        self._asked_at = 0.0
        self._registry = CollectorRegistry()
        several = gateway.settings.listen.workers > 1
        reader = PrometheusMetricReader(
            disable_target_info=True,
            scope_info_enabled=False,
            resource_attribute_filter=lambda name: several and name == "worker",
            registry=self._registry,
        )
        provider = MeterProvider([reader], Resource({"worker": str(os.getpid())}))
        instrument(gateway.engine, meter_provider=provider)
        self.routes = [
            Route("/healthz", self._health),
            Route("/readyz", self._readiness),
            Route("/metrics", self._metrics),
        ]

    async def _health(self, _: Request) -> Response:
        return JSONResponse({"alive": True})

    async def _readiness(self, _: Request) -> Response:
        store = await self._store_answers()
        backends = {backend.name: backend.is_ready for backend in self._gateway.backends}
        draining = self._gateway.work.draining
        ready = store and all(backends.values()) and not draining
        state = {"ready": ready, "store": store, "backends": backends, "draining": draining}
        return JSONResponse(state, 200 if ready else 503)

    async def _metrics(self, _: Request) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def _store_answers(self) -> bool:
        if self._asking is None or (self._asking.done() and monotonic() - self._asked_at > _FRESH):
            self._asking, self._asked_at = asyncio.create_task(asyncio.to_thread(self._ask)), monotonic()
        done, _ = await asyncio.wait([self._asking], timeout=_PATIENCE)
        return any(task.result() for task in done)

    def _ask(self) -> bool:
        try:
            self._gateway.engine.end_session(None, _NOBODY)  # a write that changes nothing
        except StoreError:
            return False
        return True
