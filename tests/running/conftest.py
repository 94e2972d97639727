import asyncio
import threading

import pytest

from callgate import Call, current
from support import ANN


class Backend:
    """Counts its real calls. Each takes the next step of its script: an exception, "hang", or a value."""

    def __init__(self, is_async):
        self.script, self.calls, self.contexts = [], [], []
        self.release, self.entered = threading.Event(), threading.Event()
        self.late = "late"
        self.handler = self._async if is_async else self._sync
        self.is_async = is_async

    def _next(self, arguments):
        self.calls.append(arguments)
        self.contexts.append(current())
        self.entered.set()
        return self.script.pop(0) if self.script else "done"

    def _give(self, step):
        if isinstance(step, BaseException):
            raise step
        return step

    def _sync(self, **arguments):
        step = self._next(arguments)
        if step in ("hang", "resist"):
            self.release.wait(20)
            step = self.late
        return self._give(step)

    async def _async(self, **arguments):
        step = self._next(arguments)
        if step in ("hang", "resist"):
            while not self.release.is_set():
                try:
                    await asyncio.sleep(0.002)
                except asyncio.CancelledError:
                    if step == "hang":
                        raise
            step = self.late
        return self._give(step)


@pytest.fixture(params=["sync handler", "async handler"])
def backend(request):
    backend = Backend(request.param == "async handler")
    yield backend
    backend.release.set()


@pytest.fixture
def loop():
    """An event loop on its own thread, so that tests of both entry points read alike."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield loop

    async def drain():
        if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(tasks, timeout=5)

    asyncio.run_coroutine_threadsafe(drain(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture(params=["run", "arun"])
def run(request, loop, backend):
    def run(engine, name, arguments=None, caller=ANN, handler=backend.handler, **options):
        call = Call(name, arguments, **options)
        if request.param == "run":
            return engine.run(call, caller, handler)
        return asyncio.run_coroutine_threadsafe(engine.arun(call, caller, handler), loop).result(30)

    yield run
    backend.release.set()
