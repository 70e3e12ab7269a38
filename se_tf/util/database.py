"""Versioned SQLite files, for the caches."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from se_tf.util.errors import InputError


@contextlib.contextmanager
def connected(path: Path, version: int, schema: str) -> Iterator[sqlite3.Connection]:
    """Opens the file, creating `schema` (one CREATE TABLE IF NOT EXISTS) in a new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=600)) as database:
            found = database.execute("PRAGMA user_version").fetchone()[0]
            if found == 0:
                database.execute(schema)
                database.execute(f"PRAGMA user_version = {version}")
            elif found != version:
                raise InputError(
                    f"{path}: cache format {found} is from a newer se_tf, and this one reads "
                    f"{version}. Upgrade se_tf or use another cache folder."
                )
            yield database
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{path}: {error}. Make the folder writable with room to spare, or delete it."
        ) from None
