"""What every command does around its work: help, logging, and errors as one line."""

import argparse
import contextlib
import errno
import logging
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

from tqdm import tqdm

from se_tf.cli import arguments
from se_tf.cli.flags import FLAGS, GROUPS
from se_tf.util import progress
from se_tf.util.errors import InputError
from se_tf.util.signals import Interrupted

log = logging.getLogger("se_tf")

_HELP = {"-h", "-help", "--help", "--helpshort", "--helpfull"}
_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR)
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.capitalize()}: " if record.levelno > logging.INFO else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


class ScriptParser(argparse.ArgumentParser):
    """For the scripts in `bin/`: a mistake gets one line, as in the commands."""

    def __init__(self, usage: str | None) -> None:
        super().__init__(description=usage, formatter_class=argparse.RawTextHelpFormatter)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See --help.")


@contextlib.contextmanager
def without_repeats() -> Iterator[None]:
    """Inside the block, the console shows each message once."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        count = len(seen)
        seen.add(record.getMessage())
        return len(seen) > count

    log.handlers[0].addFilter(is_new)
    try:
        yield
    finally:
        log.handlers[0].removeFilter(is_new)


def help_text(usage: str | None, groups: Sequence[str]) -> str:
    lines = [(usage or "").strip(), "", "--flagfile=FILE reads flags from a file; later flags win."]
    for group in groups:
        lines += ["", f"{group}:"]
        for name in GROUPS[group]:
            flag = FLAGS[name]
            default = "" if flag.default is None else f" (default: {str(flag.default).lower()})"
            lines.append(f"  --{'[no]' if flag.boolean else ''}{name}{default}")
            lines += textwrap.wrap(
                flag.help or "", 96, initial_indent=" " * 6, subsequent_indent=" " * 6
            )
    return "\n".join(lines)


def guarded(main: Callable[[], int | None]) -> NoReturn:
    """Runs `main` with a console log, and exits with its status or with one line that says why."""
    log.handlers, log.propagate = [_Console()], False
    log.setLevel(logging.INFO)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        sys.exit(main() or 0)
    except InputError as error:
        for line in str(error).splitlines():
            log.error("%s", line)
    except BrokenPipeError:
        sys.stdout = None  # `| head` has seen enough.
    except OSError as error:
        remedy = "Free some space and run it again" if error.errno in _FULL else "Check the path"
        log.error("%s: %s. %s.", error.filename or "Input/output", error.strerror or error, remedy)
    except Interrupted as stop:
        log.warning("%s", stop)
        sys.exit(stop.exit_status)
    except KeyboardInterrupt:
        log.warning("Interrupted.")
        sys.exit(130)
    sys.exit(1)


def run(main: Callable[[], int | None], usage: str | None, groups: Sequence[str]) -> NoReturn:
    """Parses the command line and runs `main`. `groups` are the flags that its help lists."""

    def parse_and_run() -> int | None:
        if _HELP.intersection(sys.argv[1:]):
            print(help_text(usage, groups))
            return 0
        warnings = arguments.parse(sys.argv[1:])
        log.setLevel(_LEVELS[FLAGS.log_level])
        progress.show_bars(FLAGS.show_progressbar)
        for warning in warnings:
            log.warning("%s", warning)
        return main()

    guarded(parse_and_run)
