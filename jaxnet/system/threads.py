"""Threads for work that may never end, such as a user's loop."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar

S = TypeVar("S")
T = TypeVar("T")
_QUICK_SWITCH_SECONDS = 2e-4


@contextmanager
def quick_thread_switches() -> Iterator[None]:
    """Make threads hand over the GIL sooner than Python's usual 5 ms.

    A thread that makes many calls into C, as compiling does, waits that long after each of them
    while another thread runs Python.
    """
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, _QUICK_SWITCH_SECONDS))
    try:
        yield
    finally:
        # A block that began within another thread's leaves the restoring to that one.
        if usual > 2 * _QUICK_SWITCH_SECONDS:
            sys.setswitchinterval(usual)


def in_thread(function: Callable[..., T], *arguments: Any, daemon: bool = True) -> Future[T]:
    """Call `function` in a new thread. Python exits without waiting for a `daemon`.

    A `ThreadPoolExecutor` always waits, so Ctrl-C would have to be pressed again.
    """
    future: Future[T] = Future()

    def call() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, name="jaxnet", daemon=daemon).start()
    return future


def map_in_threads(function: Callable[[S], T], items: Sequence[S], threads: int) -> list[T]:
    """Map over `items` from a shared queue. No item is started after an error or Ctrl-C."""
    numbered, results = list(enumerate(items)), {}
    waiting = iter(numbered)

    def work() -> None:
        for number, item in waiting:
            results[number] = function(item)

    try:
        for worker in [in_thread(work) for _ in range(min(threads, len(items)))]:
            # Windows can't interrupt a wait, so Ctrl-C gets through only between them.
            while wait([worker], timeout=0.1).not_done:
                pass
            worker.result()
    finally:
        numbered.clear()
    return [results[number] for number in range(len(items))]
