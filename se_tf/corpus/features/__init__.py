"""One value for each utterance: a cached Praat feature, a manifest column or the placebo."""

import functools
import itertools
import json
import logging
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import platformdirs

from se_tf.corpus import tables
from se_tf.corpus.features import praat
from se_tf.corpus.listing import Entry
from se_tf.corpus.stores.store import Recordings
from se_tf.util import database, progress, workers
from se_tf.util.errors import InputError

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
PLACEBO = "placebo"  # A random number, which says nothing about the utterance.
BUILT_IN = (*praat.FEATURES, PLACEBO)
AS_CATEGORY = ":category"  # After a column's name: its numbers are labels.
_SCHEMA = """CREATE TABLE IF NOT EXISTS features (
    checksum INTEGER, settings TEXT, name TEXT, value REAL,
    PRIMARY KEY (settings, name, checksum)) WITHOUT ROWID"""
_SETTINGS = json.dumps([*praat.PITCH.values(), *praat.FORMANTS.values()])
_FILES_PER_JOB = 4
_FILES_PER_COMMIT = 200


def cache_path() -> Path:
    return platformdirs.user_cache_path("se_tf") / "features.sqlite"


def has_column(entries: Sequence[Entry], name: str) -> bool:
    return all(name in entry.columns for entry in entries)


def is_category(entries: Sequence[Entry], name: str) -> bool:
    name = tables.column_name(name)
    column = name.removesuffix(AS_CATEGORY)
    return has_column(entries, column) and (
        name != column or tables.holds_labels([entry.columns[column] for entry in entries])
    )


def values_of(speech: Recordings, name: str, seed: int = 0) -> np.ndarray:
    """Returns float64 [utterances], NaN where there is no value, or labels for a category.

    A column wins over a built-in feature. `seed` fixes the placebo's values.
    """
    name = tables.column_name(name)
    column = name.removesuffix(AS_CATEGORY)
    if has_column(speech.entries, column):
        if name in BUILT_IN:
            log.info("Taking %s from the CSV's column of that name.", name)
        if is_category(speech.entries, name):
            return np.array(tables.parse_labels([e.columns[column] for e in speech.entries]))
        return _numbers(speech.entries, name)
    if name in praat.FEATURES:
        # The paper's two share their analyses, and a study is likely to want both.
        names = praat.PAPER_FEATURES if name in praat.PAPER_FEATURES else [name]
        return praat_values(speech, names)[name]
    if name == PLACEBO:
        key = [zlib.crc32(PLACEBO.encode()), seed % 2**64]
        return np.random.Generator(np.random.PCG64(key)).random(len(speech))
    lacking = next(entry for entry in speech.entries if column not in entry.columns)
    choices = ", ".join([*BUILT_IN, "none", *filter(None, lacking.columns)])
    raise InputError(f"--stratify_by={name}: {lacking.source} has no such column. Use: {choices}.")


def _numbers(entries: list[Entry], name: str) -> np.ndarray:
    values = []
    for _, group in itertools.groupby(entries, lambda entry: entry.source):
        rows = list(group)
        values += tables.parse_numbers(
            [e.columns[name] for e in rows], [e.place for e in rows], name
        )
    return np.array(values)


def praat_values(speech: Recordings, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Values are cached by the file's content, so they follow a move and never outlive an edit."""
    checksums = speech.checksums.tolist()
    with database.connected(cache_path(), FORMAT_VERSION, _SCHEMA) as cache:
        query = "SELECT checksum, value FROM features WHERE settings = ? AND name = ?"
        known = {name: dict(cache.execute(query, (_SETTINGS, name))) for name in names}
        missing = {
            checksum: entry.path
            for checksum, entry in zip(checksums, speech.entries, strict=True)
            if any(checksum not in found for found in known.values())
        }
        paths = list(missing.values())
        jobs = (tuple(paths[i : i + _FILES_PER_JOB]) for i in range(0, len(paths), _FILES_PER_JOB))
        measure = functools.partial(praat.measure_files, names=names)
        results = workers.map_in_processes(measure, jobs, on_crash=_crashed)
        measured = zip(missing, itertools.chain.from_iterable(results), strict=True)
        rows = []
        with progress.bar("Praat features", len(missing)) as bar:
            for done, (checksum, values) in enumerate(measured, 1):
                for name, value in values.items():
                    known[name][checksum] = value
                    rows.append((checksum, _SETTINGS, name, value))
                if done % _FILES_PER_COMMIT == 0 or done == len(missing):
                    with cache:
                        cache.executemany("REPLACE INTO features VALUES (?, ?, ?, ?)", rows)
                    rows.clear()
                bar.update()
    # NULL becomes NaN.
    return {name: np.array([known[name][c] for c in checksums], np.float64) for name in names}


def _crashed(*paths: Path) -> list[dict[str, float]]:
    raise InputError(
        f"Praat crashed or ran out of memory on one of {', '.join(map(str, paths))}. "
        "Split or remove the file."
    )
