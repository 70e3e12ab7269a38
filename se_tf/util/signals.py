"""Lets a run save before SIGINT or SIGTERM ends it."""

import contextlib
import logging
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any

from se_tf.util.errors import in_command

log = logging.getLogger(__name__)

# Asks a child to save and stop. On Windows SIGTERM kills at once, and Ctrl-Break reaches only a
# child that was started with these flags.
STOP = getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM)
CREATION_FLAGS = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
# Those by which a scheduler, or a terminal that closes, ends a process.
ENDING = [getattr(signal, n) for n in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, n)]


@contextlib.contextmanager
def handling(numbers: Iterable[int], handler: Callable[..., None]) -> Iterator[None]:
    """A signal that is ignored, as under nohup, stays so."""
    is_main = threading.current_thread() is threading.main_thread()
    heeded = [n for n in numbers if is_main and signal.getsignal(n) is not signal.SIG_IGN]
    previous = {number: signal.signal(number, handler) for number in heeded}
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old or signal.SIG_DFL)


@contextlib.contextmanager
def put_off() -> Iterator[None]:
    """A signal to stop takes effect after the block."""
    received: list[int] = []
    with handling([signal.SIGINT, *ENDING], lambda number, _: received.append(number)):
        yield
    for number in received:
        signal.raise_signal(number)


class Interrupted(KeyboardInterrupt):
    """The run has saved its state and stopped early, because it was asked to."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


class StopRequests:
    """Inside the block, the first signal is only noted in `received`. A second Ctrl-C is obeyed."""

    def __init__(self) -> None:
        self.received = 0

    def __enter__(self) -> "StopRequests":
        numbers = (signal.SIGINT, getattr(signal, "SIGBREAK", signal.SIGTERM))
        is_main = threading.current_thread() is threading.main_thread()
        self._previous = {n: signal.signal(n, self._note) for n in numbers if is_main}
        # A command ends even while native code is at work. A notebook must survive.
        self._at_once: Any = signal.SIG_DFL if in_command() else signal.default_int_handler
        return self

    def __exit__(self, *error: Any) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    @contextlib.contextmanager
    def obeyed_at_once(self, message: str) -> Iterator[None]:
        """Inside the block, even the first Ctrl-C is obeyed."""
        if self.received == signal.SIGINT:
            raise KeyboardInterrupt
        handler = signal.signal(signal.SIGINT, self._at_once) if self._previous else None
        log.info("%s", message)
        try:
            yield
        finally:
            if handler and not self.received:
                signal.signal(signal.SIGINT, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if not self.received:
            os.write(2, b"\nSaving after this step. Press Ctrl-C again to stop without saving.\n")
        self.received = number
        signal.signal(signal.SIGINT, self._at_once)
