"""Files that appear whole or not at all."""

import contextlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from se_tf.util.errors import InputError

_PARTIAL, _LOCK = ".se_tf-partial", "lock"


@contextlib.contextmanager
def writing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path` when the block ends without an error.

    `durable` also waits for the disk, so that a power cut cannot leave an empty file.
    """
    partial = path.with_name(f".{uuid.uuid4().hex}{_PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(partial, "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def filling(path: Path) -> Iterator[Path]:
    """Yields a folder whose content moves into `path` when the block ends without an error."""
    partial = path / f".{uuid.uuid4().hex}{_PARTIAL}"
    partial.mkdir(parents=True)
    try:
        yield partial
        for item in partial.iterdir():
            item.rename(path / item.name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextlib.contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yields a path, in a folder of its own, whose file then takes the place of `path`.

    The folder is locked meanwhile, so that `remove_partial_files` tells it from a killed run's.
    """
    partial = path.with_name(f".{uuid.uuid4().hex}{_PARTIAL}")
    try:
        partial.mkdir(parents=True)
        with filelock.FileLock(partial / _LOCK):
            (draft := partial / f"draft{path.suffix}").touch()
            yield draft
            with open(draft, "r+b") as file:
                os.fsync(file.fileno())
            os.replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def is_draft(path: Path) -> bool:
    return path.parent.name.endswith(_PARTIAL)


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def remove_partial_files(folder: Path) -> None:
    """Deletes what a killed writer left in `folder`. Only `drafting` may be at work there."""
    for path in folder.glob(f".*{_PARTIAL}"):
        with contextlib.suppress(OSError):  # A lock that is held raises one too.
            if path.is_file():
                path.unlink()
            elif any(path.glob("draft*")):
                with filelock.FileLock(path / _LOCK, timeout=0):
                    pass
                shutil.rmtree(path)


def _identity(path: Path) -> object:
    """Equal for two names of one file, also where the file system ignores case."""
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path).casefold()


def protect_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuses outputs that would replace an input, under any of its names."""
    existing = {identity: path for path in outputs if (identity := _identity(path))}
    for path in inputs if existing else ():
        if clash := existing.get(_identity(path)):
            raise InputError(f"{clash}: this is an input and would be lost. Write somewhere else.")
