"""One number for each utterance: a cached Praat feature or a manifest column."""

import itertools
import json
import logging
import zlib
from pathlib import Path

import numpy as np
import platformdirs

from se_tf import progress, workers
from se_tf.corpus import database, praat, tables
from se_tf.corpus.listing import Entry
from se_tf.corpus.store import Recordings
from se_tf.errors import InputError

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
PLACEBO = "placebo"  # A random number, which says nothing about the utterance.
_SCHEMA = """CREATE TABLE IF NOT EXISTS features (
    checksum INTEGER, settings TEXT, name TEXT, value REAL,
    PRIMARY KEY (settings, name, checksum)) WITHOUT ROWID"""
_SETTINGS = json.dumps([*praat.PITCH.values(), *praat.FORMANTS.values()])
_FILES_PER_JOB = 4
_FILES_PER_COMMIT = 200


def cache_path() -> Path:
    return platformdirs.user_cache_path("se_tf") / "features.sqlite"


def values_of(speech: Recordings, name: str, seed: int = 0) -> np.ndarray:
    """Returns float64 [utterances], NaN where there is no value. A column wins over Praat.

    `seed` fixes the placebo's values.
    """
    name = tables.column_name(name)
    having = [name in entry.columns for entry in speech.entries]
    if all(having):
        if name in praat.FEATURES:
            log.info("Taking %s from the CSV's column of that name, not from Praat.", name)
        return _column(speech.entries, name)
    if name in praat.FEATURES:
        return _praat_values(speech, name)
    if name == PLACEBO:
        key = [zlib.crc32(PLACEBO.encode()), seed % 2**64]
        return np.random.Generator(np.random.PCG64(key)).random(len(speech))
    lacking = speech.entries[having.index(False)]
    choices = ", ".join([*praat.FEATURES, PLACEBO, "none", *filter(None, lacking.columns)])
    raise InputError(f"--stratify_by={name}: {lacking.source} has no such column. Use: {choices}.")


def _column(entries: list[Entry], name: str) -> np.ndarray:
    values = []
    for _, group in itertools.groupby(entries, lambda entry: entry.source):
        rows = list(group)
        values += tables.parse_numbers(
            [e.columns[name] for e in rows], [e.place for e in rows], name
        )
    return np.array(values)


def _praat_values(speech: Recordings, name: str) -> np.ndarray:
    """Values are cached by the file's content, so they follow a move and never outlive an edit."""
    checksums = speech.checksums.tolist()
    with database.connected(cache_path(), FORMAT_VERSION, _SCHEMA) as cache:
        query = "SELECT checksum, value FROM features WHERE settings = ? AND name = ?"
        known = dict(cache.execute(query, (_SETTINGS, name)))
        missing = {
            c: e.path for c, e in zip(checksums, speech.entries, strict=True) if c not in known
        }
        paths = list(missing.values())
        jobs = (tuple(paths[i : i + _FILES_PER_JOB]) for i in range(0, len(paths), _FILES_PER_JOB))
        results = workers.map_in_processes(praat.measure_files, jobs, on_crash=_crashed)
        measured = zip(missing, itertools.chain.from_iterable(results), strict=True)
        rows = []
        with progress.bar("Praat features", len(missing)) as bar:
            for done, (checksum, values) in enumerate(measured, 1):
                known[checksum] = values[name]
                rows += [(checksum, _SETTINGS, *item) for item in values.items()]
                if done % _FILES_PER_COMMIT == 0 or done == len(missing):
                    with cache:
                        cache.executemany("REPLACE INTO features VALUES (?, ?, ?, ?)", rows)
                    rows.clear()
                bar.update()
    return np.array([known[checksum] for checksum in checksums], np.float64)  # NULL becomes NaN.


def _crashed(*paths: Path) -> list[dict[str, float]]:
    raise InputError(
        f"Praat crashed or ran out of memory on one of {', '.join(map(str, paths))}. "
        "Split or remove the file."
    )
