"""Keeping Ctrl-C from cutting short the saving of finished work."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

# Saving can hang, as on a pipe with no reader, so a press this long after the first is obeyed.
_PATIENCE_SECONDS = 10.0


@contextmanager
def repeated_ctrl_c_ignored() -> Iterator[None]:
    """In this block, Ctrl-C does nothing while an earlier one is being handled."""
    outer = sys.exception()

    def is_stopping() -> bool:
        error = sys.exception()
        while error is not None and error is not outer:
            if isinstance(error, KeyboardInterrupt):
                return True
            error = error.__context__
        return False

    with _holding_ctrl_c(is_stopping):
        yield


@contextmanager
def ctrl_c_deferred() -> Iterator[None]:
    """Ctrl-C takes effect once this block has ended."""
    with _holding_ctrl_c(lambda: True) as held:
        yield
    if held:
        signal.raise_signal(signal.SIGINT)


@contextmanager
def _holding_ctrl_c(should_hold: Callable[[], bool]) -> Iterator[list[float]]:
    """Hold back Ctrl-C while `should_hold()`. Yields the times of the presses held back."""
    held: list[float] = []
    previous = signal.getsignal(signal.SIGINT)
    if not callable(previous) or threading.current_thread() is not threading.main_thread():
        yield held
        return

    def handle(number: int, frame: FrameType | None) -> None:
        if should_hold():
            held.append(time.monotonic())
            if held[-1] - held[0] < _PATIENCE_SECONDS:
                return
        previous(number, frame)

    signal.signal(signal.SIGINT, handle)
    try:
        yield held
    finally:
        signal.signal(signal.SIGINT, previous)
