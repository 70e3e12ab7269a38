"""Finds the recordings in a disk cache that no longer have the levels that were indexed."""

import sqlite3
from pathlib import Path

import numpy as np

from se_tf.corpus.stores import measure

TABLE = "checked (stamp TEXT)"  # Of the samples' file, when they were last known to be sound.
_SPOT_CHECKS = 64


def _was_checked(index: sqlite3.Connection, stamp: str) -> bool:
    return (stamp,) in index.execute("SELECT stamp FROM checked").fetchall()


def damaged(index: sqlite3.Connection, samples_path: Path, stamp: str, rate_hz: int) -> list[int]:
    """Their starts. Reading all is slow, so an untouched file has only a few recordings read."""
    starts = [start for (start,) in index.execute("SELECT start FROM recordings")]

    def is_damaged(start: int) -> bool:
        query = "SELECT length, block_power FROM recordings WHERE start = ?"
        length, stored = index.execute(query, (start,)).fetchone()
        samples = np.fromfile(samples_path, "<f4", length, offset=4 * start)
        with np.errstate(all="ignore"):
            powers = measure.block_powers(samples, rate_hz)[0]
        return not np.allclose(powers, np.frombuffer(stored, "<f4"), rtol=1e-5, atol=1e-30)

    is_untouched = _was_checked(index, stamp)
    spots = starts[:: -(len(starts) // _SPOT_CHECKS + 1)]
    return [] if is_untouched and not any(map(is_damaged, spots)) else [*filter(is_damaged, starts)]


def record(index: sqlite3.Connection, stamp: str) -> None:
    if not _was_checked(index, stamp):
        with index:
            index.execute("DELETE FROM checked")
            index.execute("INSERT INTO checked VALUES (?)", (stamp,))
