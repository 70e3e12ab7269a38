"""Silences libraries that write to standard error as they load."""

import contextlib
import os
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def quiet(is_wanted: bool = True) -> Iterator[None]:
    """Drops what the block writes to standard error, from Python or from native code."""
    sys.stderr.flush()
    console = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        if is_wanted:
            os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(console, 2)
            os.close(console)
