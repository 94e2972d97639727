"""A model's parallel calls. They are judged in the order given, and then run side by side."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from threading import Event

from callgate.calls import Result
from callgate.runtime import workers
from callgate.runtime.run import Run
from callgate.runtime.waiting import run_blocking


def run_all(runs: list[Run]) -> list[Result]:
    try:
        return [answer.result() for answer in [_start(run) for run in runs]]
    except BaseException:
        for run in runs:
            run.interrupt()
        raise


def _start(run: Run) -> Future[Result]:
    answer: Future[Result] = Future()
    in_line, context = Event(), copy_context()

    def work() -> None:
        try:
            answer.set_result(context.run(run_blocking, run.answer(in_line.set)))
        except BaseException as error:
            answer.set_exception(error)

    with suppress(RuntimeError):
        workers.submit(work, in_line.set)
        in_line.wait()
        return answer
    work()  # out of threads: every call still needs its answer
    return answer


async def arun_all(runs: Iterable[Run]) -> list[Result]:
    answers = []
    async with asyncio.TaskGroup() as group:
        for run in runs:
            in_line = asyncio.Event()
            answers.append(group.create_task(run.answer(in_line.set)))
            await in_line.wait()
    return [answer.result() for answer in answers]
