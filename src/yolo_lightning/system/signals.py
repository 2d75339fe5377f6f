"""SIGTERM and Ctrl-C. Only the main thread can handle them; elsewhere these do nothing."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from yolo_lightning.errors import Stopped

_SIGNALS = signal.SIGTERM, signal.SIGINT


def handle_signals(handler: Callable[[int, FrameType | None], Any]) -> None:
    if threading.current_thread() is threading.main_thread():
        for number in _SIGNALS:
            signal.signal(number, handler)


@contextmanager
def restoring_signals() -> Iterator[None]:
    before = {number: signal.getsignal(number) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            if handler is not None and signal.getsignal(number) != handler:
                signal.signal(number, handler)


def stop_at_once(number: int, frame: FrameType | None) -> None:
    raise Stopped(number)


class StopRequest:
    """A handler that only takes note, so that the work can end at a good moment."""

    def __init__(self) -> None:
        self.signal = 0

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if number == self.signal == signal.SIGINT:
            raise Stopped(number)  # a second Ctrl-C does not wait
        self.signal = self.signal or number
