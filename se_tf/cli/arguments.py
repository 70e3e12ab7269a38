"""Reads a command line and its flagfiles, as people write them, into `FLAGS`."""

import difflib
import logging
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import flags

from se_tf.cli import deepspeech
from se_tf.cli.flags import FLAGS
from se_tf.corpus import listing
from se_tf.settings import SAMPLE_RATE_HZ
from se_tf.util.errors import InputError

log = logging.getLogger(__name__)

_MAX_FLAGFILE_BYTES = 1 << 20
_SHELL = re.compile(r"\$([A-Za-z_]\w*|[{(][^})]*[})]?)")  # A variable, or a command's output.
# `python -u DeepSpeech.py` and the like, at the start of a command that was pasted whole.
_COMMAND = re.compile(
    r"(\$ )?(\w+=\S* +)*(\S*python[\d.]*( +-u)?( +-m)? +\S+|[^-\s]\S*\.py|se-tf +\w+)(\s+|$)"
)


def parse(arguments: Sequence[str]) -> list[str]:
    """Parses the arguments after the program's name. Returns warnings, for the caller to log."""
    kept, ignored = deepspeech.without_ignored(list(_expanded(arguments, ())))
    try:
        stray = FLAGS(["se_tf", *_with_switch_values(kept)])[1:]
    except flags.Error as error:
        message = "; ".join(str(error).splitlines()).removeprefix("flag ").rstrip(".")
        if isinstance(error, flags.UnrecognizedFlagError) and not message.endswith("?"):
            close = difflib.get_close_matches(error.flagname, [*FLAGS, *deepspeech.ASR_ONLY], 1)
            message += "".join(f". Did you mean: {name}?" for name in close)
        raise InputError(message + ("" if message.endswith("?") else ". See --help.")) from None
    if stray:
        raise InputError(
            f"{stray[0]!r} is not a flag. Write --name=value, with quotes around a value that "
            "has spaces and commas between several files."
        )
    warnings = []
    if unused := [f"--{name}" for name in ignored if name not in deepspeech.NOT_NEEDED]:
        warnings.append(f"Ignored, as they are for speech recognition: {' '.join(unused)}.")
    if ignored.get("audio_sample_rate", str(SAMPLE_RATE_HZ)) != str(SAMPLE_RATE_HZ):
        warnings.append("--audio_sample_rate is ignored: all audio is resampled to 16000 Hz.")
    return warnings


def _expanded(arguments: Sequence[str], open_files: tuple[Path, ...]) -> Iterator[str]:
    remaining = iter(arguments)
    for argument in remaining:
        name, has_value, value = argument.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            yield argument
            continue
        text = value if has_value else next(remaining, "")
        path = listing.absolute(text)
        if open_files and not path.exists():  # Then it may be beside the file that names it.
            path = next(filter(Path.exists, [open_files[-1].parent / text]), path)
        if path in open_files:
            raise InputError(f"{path}: this flagfile includes itself. Remove that --flagfile line.")
        yield from _expanded(read_flagfile(path), (*open_files, path))


def read_flagfile(path: Path) -> list[str]:
    if not path.exists() or path.is_dir():
        raise InputError(f"--flagfile={path}: no such file. Check the path.")
    if os.path.getsize(path) > _MAX_FLAGFILE_BYTES:
        raise InputError(f"--flagfile={path}: over 1 MB, so it is no flagfile. Check the path.")
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None
    arguments = []
    for number, line in enumerate(lines, 1):
        try:
            words = _words(line)
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}. Check its quotes.") from None
        for word in words if "'" not in line else ():
            value = word.split("=", 1)[-1]
            if not os.path.lexists(value) and (left := _SHELL.search(os.path.expandvars(value))):
                raise InputError(
                    f"{path}, line {number}: {left[0]} has no value here. Export it as a variable "
                    "or write the value out; to keep the $, put the value in single quotes."
                )
        arguments += words
    return arguments


def _words(line: str) -> list[str]:
    """A line in absl's form, where all after "=" is the value, or a line of a shell command."""
    line = line.strip()
    if line.startswith(("#", "//")):
        return []
    if command := _COMMAND.match(line):
        line = line[command.end() :]
    line = re.sub(r"^(--?\w+)\s+=\s*", r"\1=", line.removesuffix("\\").strip())
    plain = re.fullmatch(r"""(--?\w+=)\s*([^"'\s].*?)?(\s+#(?!\d).*)?""", line)
    if plain and not re.search(r"\s--[A-Za-z]|\\ ", plain[2] or ""):
        return [plain[1] + (plain[2] or "")]
    lexer = shlex.shlex(re.sub(r"\s#(?!\d)[^\"']*$", "", line), posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    return list(lexer)


def _with_switch_values(arguments: list[str]) -> list[str]:
    """Joins `--early_stop false`, which absl would read as true and a stray word.

    It would also take the flag after a bare `--checkpoint_dir` for the folder's name.
    """
    joined: list[str] = []
    for argument in arguments:
        name = joined[-1].removeprefix("--") if joined else ""
        is_bare = name in FLAGS and joined[-1].startswith("--")
        if is_bare and not FLAGS[name].boolean and re.match(r"--[A-Za-z]", argument):
            raise InputError(f"--{name} has no value. Write --{name}=VALUE, or remove it.")
        if is_bare and FLAGS[name].boolean and argument.lower() in ("true", "false", "0", "1"):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined
