"""Python's garbage collector, for the verbs that build one large, lasting model."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def rare_collections() -> Iterator[None]:
    """At its usual pace the collector walks a large policy over and over, and frees next to nothing."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
