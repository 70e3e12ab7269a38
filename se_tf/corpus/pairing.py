"""Matches the files of two lists by name: clean with noisy, or clean with enhanced."""

import collections
import dataclasses
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from se_tf.corpus.listing import Entry, row_path
from se_tf.util.errors import InputError

PAIR_COLUMN = "pairs_with"  # In the other list: the clean file of a row, if its name differs.


def counterparts(entries: Sequence[Entry], others: Sequence[Entry]) -> list[Entry | None]:
    """Returns each entry's counterpart, or None. A segment gets the same part of the other file."""
    named = [_under_clean_name(other) for other in others]
    rows: dict[Path, dict[tuple[object, ...], Entry]] = collections.defaultdict(dict)
    for alias, other in zip(named, others, strict=True):
        rows[alias.path][_times(other)] = other
    matches: list[Entry | None] = []
    for entry, namesake in zip(entries, _by_name(entries, named), strict=True):
        of_file = rows[namesake.path] if namesake else {}
        match, whole = of_file.get(_times(entry)), of_file.get(())
        if not match and whole and entry.segment:
            match = dataclasses.replace(
                whole, segment=dataclasses.replace(entry.segment, path=whole.path)
            )
        matches.append(match)
    return matches


def _times(entry: Entry) -> tuple[object, ...]:
    return (
        (entry.segment.start_s, entry.segment.end_s, entry.segment.channel) if entry.segment else ()
    )


def _under_clean_name(entry: Entry) -> Entry:
    name = entry.columns.get(PAIR_COLUMN)
    return dataclasses.replace(entry, path=row_path(entry.source.parent, name)) if name else entry


def _by_name(entries: Sequence[Entry], others: Sequence[Entry]) -> list[Entry | None]:
    """For each entry, the other file of the same name, in any format; None if there is none.

    Where a name occurs in several folders, the one that shares most of the path is taken. No
    file serves two different entries.
    """
    by_ending: dict[tuple[str, ...], list[Entry]] = collections.defaultdict(list)
    for other in {other.path: other for other in others}.values():
        for ending in _endings(other.path):
            by_ending[ending].append(other)
    claims: dict[Path, dict[Path, tuple[int, bool]]] = collections.defaultdict(dict)
    matches: list[Entry | None] = []
    for entry in entries:
        shared = next((ending for ending in _endings(entry.path) if ending in by_ending), ())
        best = by_ending.get(shared, [])
        best = [other for other in best if other.path.suffix == entry.path.suffix] or best
        # speaker1/001.wav is no stand-in for a missing speaker2/001.wav.
        best = [other for other in best if _same_subfolder(entry, other)]
        if len({other.path for other in best}) > 1:
            raise InputError(
                f"{entry.path}: both {best[0].path} and {best[1].path} match its name. "
                "Use the same folder layout on both sides."
            )
        matches.append(best[0] if best else None)
        if best:
            claims[best[0].path][entry.path] = len(shared), best[0].path.suffix == entry.path.suffix
    owners = {path: _sole_best(claimants) for path, claimants in claims.items()}
    return [
        match if match and owners[match.path] == entry.path else None
        for entry, match in zip(entries, matches, strict=True)
    ]


def _sole_best(closeness: dict[Path, tuple[int, bool]]) -> Path | None:
    first, *rest = sorted(closeness, key=closeness.__getitem__, reverse=True)
    return None if rest and closeness[rest[0]] == closeness[first] else first


def _endings(path: Path) -> list[tuple[str, ...]]:
    parts = (*path.parent.parts, unicodedata.normalize("NFC", path.stem).lower())
    return [parts[start:] for start in range(len(parts))]


def _same_subfolder(first: Entry, second: Entry) -> bool:
    """Whether one file's folders, below the one that the user named, end as the other's do."""
    folders = [
        () if entry.line else entry.path.relative_to(entry.source).parts[:-1]
        for entry in (first, second)
    ]
    return all(a == b for a, b in zip(*map(reversed, folders), strict=False))
