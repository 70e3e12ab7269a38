"""The one exception that a user's files or settings can cause, and how messages name a setting."""

import contextlib
import contextvars
import errno
from collections.abc import Iterator, Mapping

_flags: contextvars.ContextVar[Mapping[str, str] | None] = contextvars.ContextVar(
    "flags", default=None
)

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(ValueError):
    """Bad input. Each line of the message names a file or setting, the cause and the remedy."""


@contextlib.contextmanager
def naming_flags(renamed: Mapping[str, str]) -> Iterator[None]:
    """For a command. `renamed` gives the flags that are not called as their arguments are."""
    token = _flags.set(renamed)
    try:
        yield
    finally:
        _flags.reset(token)


def worded(*, command: str, library: str) -> str:
    """The words that suit whoever will read the message."""
    return library if _flags.get() is None else command


def named(argument: str, value: object = None) -> str:
    """A setting as its user wrote it: `batch_size=8`, or `--train_batch_size=8` in a command."""
    if (renamed := _flags.get()) is None:
        return argument if value is None else f"{argument}={value!r}"
    flag = f"--{renamed.get(argument, argument)}"
    return flag if value is None or value is True else f"{flag}={value}"
