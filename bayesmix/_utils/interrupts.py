"""Ctrl-C as a prompt `KeyboardInterrupt`, whatever the work was doing.

Python raises that exception in the main thread, between any two of its steps. Inside Numba, LLVM's
callbacks or an import, it can be lost, turned into another error, or leave their state broken. So long work
runs in a thread of its own while the main thread only waits, and it is abandoned where that is safe.
"""

import threading
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import wraps

POLL = 0.05  # seconds; on some systems a signal does not end a wait
GRACE = 0.3  # seconds that abandoned work is given to end, before the caller hears of the interrupt

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
_ending: list[threading.Thread] = []  # abandoned, and perhaps still in an import or in the compiler


def check() -> None:
    """Raise `KeyboardInterrupt` if the work that this thread belongs to was interrupted."""
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise KeyboardInterrupt


def interruptible[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Run the function in a thread that ends at its next `check` after Ctrl-C."""

    @wraps(function)
    def run(*arguments: P.args, **keywords: P.kwargs) -> R:
        if threading.current_thread() is not threading.main_thread():
            return function(*arguments, **keywords)
        results: list[R] = []
        errors: list[BaseException] = []
        abandoned = threading.Event()
        finished = threading.Lock()
        _ending[:] = earlier_work = [thread for thread in _ending if thread.is_alive()]

        def work() -> None:
            _abandoned.set(abandoned)
            try:
                for earlier in earlier_work:  # two threads could deadlock between imports and compilation
                    earlier.join()
                results.append(function(*arguments, **keywords))
            except BaseException as error:
                errors.append(error)
            finally:
                finished.release()

        finished.acquire()
        worker = threading.Thread(target=copy_context().run, args=(work,), name="bayesmix")
        try:
            worker.start()
            while not finished.acquire(timeout=POLL):
                pass
        except BaseException:
            abandoned.set()
            _ending.append(worker)
            finished.acquire(timeout=GRACE)
            raise
        worker.join()
        if errors:
            raise errors.pop()
        return results[0]

    return run
