"""One line that says what a long call is doing, and that moves even while nothing can be counted."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Any

from bayesmix._utils import interrupts

QUIET = 2.0  # seconds before the line appears, so that a quick call shows none
BEAT = 0.5  # seconds between its moves


def in_notebook() -> bool:
    return {"ipykernel", "IPython"} <= sys.modules.keys() and sys.modules["IPython"].get_ipython() is not None


class _NotebookLine:
    """A stream that keeps only its latest text. A notebook would save all that was ever printed."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self.handle: Any = None

    def write(self, text: str) -> None:
        line = text.replace("\x1b[A", "").strip()  # the code that moves a cursor up
        shown = {"text/plain": line} if line else {}
        if self.handle:
            self.handle.update(shown, raw=True)
        elif shown:
            self.handle = sys.modules["IPython.display"].display(shown, raw=True, display_id=True)

    def flush(self) -> None:
        pass


class _Display:
    """The open bars and activities of one call. An activity shows beside a bar, or else by itself."""

    def __init__(self) -> None:
        self.bars: list[Any] = []
        self.activities: list[str] = []
        self.line: Any = None
        self.lock = threading.Lock()
        self.process = os.getpid()
        self.began = time.time()
        self.stream: Any = _NotebookLine() if in_notebook() else sys.stderr

    def tqdm(self, **settings: Any) -> Any:
        """Return a bar of plain text, which works in a terminal and in every notebook without widgets."""
        from tqdm import tqdm

        return tqdm(leave=False, file=self.stream, **settings)

    def clear(self) -> None:
        if self.line is not None:
            self.line.close()
        self.line = None

    def beat(self) -> None:
        with self.lock:
            if self.bars:
                bar, depth = self.bars[-1]
                bar.set_postfix_str("".join(self.activities[depth:][-1:]))
                return
            if self.line is None:
                self.line = self.tqdm(bar_format="{desc} [{elapsed}]", desc=self.activities[-1])
                self.line.start_t = self.began
            self.line.set_description_str(self.activities[-1])


_display: ContextVar[_Display | None] = ContextVar("display", default=None)


def _current() -> _Display:
    """Return this call's display, or one that is never shown. A forked worker's may be locked for good."""
    display = _display.get()
    return display if display and display.process == os.getpid() else _Display()


@contextmanager
def doing(activity: str) -> Iterator[None]:
    """Name what is being done, for the line. It may also decorate a function."""
    display = _current()
    with display.lock:
        display.activities.append(activity)
    try:
        yield
    finally:
        with display.lock:
            display.activities.remove(activity)


@contextmanager
def bar(description: str, total: int | None, unit: str, visible: bool) -> Iterator[Any]:
    display = _current() if visible else _Display()
    with display.lock:
        display.clear()
        entry = (
            display.tqdm(desc=description, total=total, unit=unit, disable=not visible),
            len(display.activities),
        )
        display.bars.append(entry)
    try:
        yield entry[0]
    finally:
        with display.lock:
            display.bars = [each for each in display.bars if each is not entry]
            entry[0].close()


@contextmanager
def shown(activity: str, visible: bool) -> Iterator[None]:
    """Keep the line moving while the block runs. `activity` is what it says when it knows no better."""
    if not visible:
        yield
        return
    display = _Display()
    display.activities.append(activity)
    finished = threading.Event()

    def keep_beating() -> None:
        pause = QUIET
        with suppress(KeyboardInterrupt):
            while not finished.wait(pause):
                interrupts.check()
                display.beat()
                pause = BEAT
        with display.lock:
            display.clear()

    heart = threading.Thread(target=copy_context().run, args=(keep_beating,), name="bayesmix progress")
    token = _display.set(display)
    heart.start()
    try:
        yield
    finally:
        _display.reset(token)
        finished.set()
        heart.join()
