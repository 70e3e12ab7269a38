"""Lets a run save before SIGINT or SIGTERM ends it."""

import os
import signal
from types import FrameType
from typing import Any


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
        numbers = (signal.SIGINT, signal.SIGTERM)
        self._previous = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, *error: Any) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if not self.received:
            os.write(2, b"\nSaving after this step. Press Ctrl-C again to stop without saving.\n")
        self.received = number
        signal.signal(signal.SIGINT, signal.SIG_DFL)
