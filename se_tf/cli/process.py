"""Keeps a command's process sound when its streams are closed or Ctrl-C comes early.

It imports only the standard library, so that it is at work before anything slow is loaded.
"""

import contextlib
import errno
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any, TextIO

_GONE = (errno.EPIPE, errno.EIO, errno.EBADF, errno.EINVAL)  # Windows gives the last for a pipe.


def to_nowhere(descriptor: int) -> None:
    """Makes a descriptor one that is at its end when read, and drops what is written."""
    if (nowhere := os.open(os.devnull, os.O_RDWR)) != descriptor:
        os.dup2(nowhere, descriptor)
        os.close(nowhere)
    os.set_inheritable(descriptor, True)


class _Messages:
    """Text for people. If nobody reads it any more, the work goes on."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextlib.contextmanager
    def _unless_gone(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in _GONE:
                raise
            to_nowhere(self._stream.fileno())

    def write(self, text: str) -> int:
        with self._unless_gone():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._unless_gone():
            self._stream.flush()


@contextlib.contextmanager
def _lasting_streams() -> Iterator[None]:
    streams = {}
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if (stream := getattr(sys, name)) is None:  # The next file to be opened would stand in.
            to_nowhere(descriptor)
            stream = open(descriptor, "w" if descriptor else "r", closefd=False)  # noqa: SIM115
        streams[name] = stream
    sys.stdout, sys.stderr = _Messages(streams["stdout"]), _Messages(streams["stderr"])
    try:
        yield
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        sys.stdout, sys.stderr = streams["stdout"], streams["stderr"]


@contextlib.contextmanager
def guarding() -> Iterator[None]:
    """Ctrl-C ends the block with one line, also where an import turns it into another error."""
    was_interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        raise KeyboardInterrupt

    if is_ours := signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    with _lasting_streams():
        try:
            yield
        except (KeyboardInterrupt, Exception) as error:
            if not (was_interrupted or isinstance(error, KeyboardInterrupt)):
                raise
            print("Warning: Interrupted.", file=sys.stderr)
            sys.exit(130)
        finally:
            if is_ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)
