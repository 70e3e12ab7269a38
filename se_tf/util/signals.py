"""Lets a run save before SIGINT or SIGTERM ends it."""

import contextlib
import logging
import os
import signal
import subprocess
from collections.abc import Iterator
from types import FrameType
from typing import Any

log = logging.getLogger(__name__)

# Asks a child to save and stop. On Windows SIGTERM kills at once, and Ctrl-Break reaches only a
# child that was started with these flags.
STOP = getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM)
CREATION_FLAGS = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)


class Interrupted(Exception):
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
        self._previous = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, *error: Any) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    @contextlib.contextmanager
    def obeyed_at_once(self, message: str) -> Iterator[None]:
        """Inside the block, Ctrl-C ends the process even while native code is at work."""
        if self.received == signal.SIGINT:
            raise KeyboardInterrupt
        handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
        log.info("%s", message)
        try:
            yield
        finally:
            if not self.received:
                signal.signal(signal.SIGINT, handler)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if not self.received:
            os.write(2, b"\nSaving after this step. Press Ctrl-C again to stop without saving.\n")
        self.received = number
        signal.signal(signal.SIGINT, signal.SIG_DFL)
