"""Threads for work that may never end, such as a user's loop."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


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
