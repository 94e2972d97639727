"""The signals that stop the process."""

import asyncio
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@contextmanager
def on_stop_signal(callback: Callable[[], object], *others: int) -> Iterator[None]:
    """Calls back on the running loop. Unlike `loop.add_signal_handler`, it restores the earlier handlers."""
    loop = asyncio.get_running_loop()
    earlier = {
        number: signal.signal(number, lambda *_: loop.call_soon_threadsafe(callback))
        for number in (*STOP_SIGNALS, *others)
    }
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
