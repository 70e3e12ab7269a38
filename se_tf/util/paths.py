"""Paths as users write them: with `~`, with variables, and several with commas between."""

import os
from collections.abc import Sequence
from pathlib import Path

AnyPath = str | os.PathLike[str]
Paths = AnyPath | Sequence[AnyPath]

_LONGEST_NAME = 255


def absolute(text: AnyPath) -> Path:
    """Expands `~` and `$VARIABLE`, which no shell does for a flagfile."""
    path = os.fspath(text)
    if not os.path.lexists(path):
        path = os.path.expandvars(os.path.expanduser(path))
    return normalised(os.path.join(os.getcwd(), path))


def normalised(path: str) -> Path:
    # Dropping "link/.." as text would lead somewhere else than following it.
    if ".." in path:
        folder, name = os.path.split(path)
        return Path(os.path.normpath(os.path.join(os.path.realpath(folder), name)))
    return Path(path)


def split_paths(paths: Paths) -> list[Path]:
    """Splits text at the commas that are not part of an existing name."""
    if not isinstance(paths, str):
        return [absolute(p) for p in ([paths] if isinstance(paths, os.PathLike) else paths)]
    pieces, separate = paths.split(","), []
    while pieces:
        name, used = pieces[0].strip(), 1
        for count in range(2, len(pieces) + 1):
            path = absolute(text := ",".join(pieces[:count]).strip())
            if os.path.lexists(path):
                name, used = text, count
            elif len(path.name) > _LONGEST_NAME or not os.path.isdir(path.parent):
                break  # Nothing that begins like this exists.
        pieces = pieces[used:]
        if name:
            separate.append(absolute(name))
    return separate


def joined(paths: Paths) -> str:
    """Returns the paths as a flag would give them."""
    return ",".join(map(str, split_paths(paths)))
