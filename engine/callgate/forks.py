"""The edges of a process's life.

A forked child gets copies of its parent's queues and locks, but none of its threads or duties. And a
child of `multiprocessing` ends without running `atexit` functions.
"""

import atexit
import os
import sys
from typing import Protocol
from weakref import WeakSet


class Forgetful(Protocol):
    def forget(self) -> None:
        """Sets up, or starts afresh with, all that belongs to one process."""


class Buffered(Protocol):
    def finish(self) -> None:
        """Writes out what is waiting."""


_forgetful: WeakSet[Forgetful] = WeakSet()
_buffered: WeakSet[Buffered] = WeakSet()


def forget_on_fork(owner: Forgetful) -> None:
    """Calls `owner.forget()` now, and in every child."""
    owner.forget()
    _forgetful.add(owner)


def finish_at_exit(owner: Buffered) -> None:
    _buffered.add(owner)


@atexit.register
def _finish_all() -> None:
    for owner in list(_buffered):
        owner.finish()


def _finish_with_multiprocessing() -> None:
    if util := sys.modules.get("multiprocessing.util"):
        # Twice, because a new child clears its finalizers once, before or after this runs.
        util.Finalize(None, _finish_all, exitpriority=0)
        util.register_after_fork(_finish_all, lambda finish: util.Finalize(None, finish, exitpriority=0))


def _in_child() -> None:
    for owner in list(_forgetful):
        owner.forget()
    _finish_with_multiprocessing()


_finish_with_multiprocessing()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
