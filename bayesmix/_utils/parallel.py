"""Threads for compiled work, which releases the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any

from bayesmix._utils import interrupts

MIN_THREAD_WORK = 3e6  # operations, which take a few times as long as starting a thread
_cores: ContextVar[int | None] = ContextVar("cores", default=None)


def cores() -> int:
    """Tell how many this thread may use."""
    return _cores.get() or os.process_cpu_count() or 1


@contextmanager
def using(count: int) -> Iterator[None]:
    token = _cores.set(count)
    try:
        yield
    finally:
        _cores.reset(token)


def alone[R](function: Callable[..., R], *arguments: object) -> R:
    """Call a function on one core, for the workers of a pool that shares out the cores already."""
    with using(1):
        return function(*arguments)


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return the results in order.

    The workers share out the cores, and none outlives the call, so a fork is safe.
    """
    items = list(items)
    workers = min(cores(), len(items))
    if workers < 2:
        return [function(item) for item in items]
    with using(cores() // workers):
        context = copy_context()
    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(lambda item: context.copy().run(function, item), items))
    finally:
        pool.shutdown(cancel_futures=True)


def run_all[R](jobs: list[Callable[[], R]], executor: Any, done: Callable[[], object]) -> list[R]:
    """Return results in order, from a Dask client or a `concurrent.futures` executor, or from threads."""

    def reported(result: R) -> R:
        done()
        return result

    if executor is None:
        return in_threads(lambda job: reported(job()), jobs)
    executor = executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
    futures = [executor.submit(alone, job) for job in jobs]
    try:
        for future in futures:
            while not wait([future], interrupts.POLL).done:
                interrupts.check()
            reported(future.result())
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


def shares(count: int, operations_each: float) -> list[slice]:
    """Cut consecutive slices of independent items: one for each core, if the work repays starting threads."""
    parts = max(min(cores(), count, int(count * operations_each / MIN_THREAD_WORK)), 1)
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]
