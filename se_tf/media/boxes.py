"""The two things in an MP4's or MOV's header that PyAV neither shows nor sets."""

import contextlib
from pathlib import Path
from typing import Any

import mutagen
from mutagen import mp4

_LAST_EDIT, _TRACK_LENGTH, _MOVIE_LENGTH = (-12, -20), (20, 28), (16, 24)


def descriptions(path: Path) -> list[bytes]:
    """Each track's first sample description, which begins with the four letters of its kind."""
    with open(path, "rb") as file, contextlib.suppress(mutagen.MutagenError, KeyError, ValueError):
        return [box.read(file)[1][12:] for box in mp4.Atoms(file)[b"moov"].findall(b"stsd", True)]
    return []


def hide_end(path: Path, track: int, ticks: int) -> None:
    """Shortens a track that FFmpeg wrote, by `ticks` of the movie's time scale."""
    with open(path, "r+b") as file:
        movie = mp4.Atoms(file)[b"moov"]
        tracks = list(movie.findall(b"trak"))

        def length(box: Any, places: tuple[int, int], new: int | None = None) -> int:
            """`places` are those of its number in a box of version 0 and 1."""
            content = box.read(file)[1]
            version = content[8 if box.name == b"edts" else 0]
            start, size = places[version] % len(content), 4 << version
            if new is not None:
                file.seek(box.offset + 8 + start)
                file.write(new.to_bytes(size))
            return int.from_bytes(content[start : start + size])

        for name, places in (b"edts", _LAST_EDIT), (b"tkhd", _TRACK_LENGTH):
            box = tracks[track][name,]
            length(box, places, length(box, places) - ticks)
        longest = max(length(other[b"tkhd",], _TRACK_LENGTH) for other in tracks)
        length(movie[b"mvhd",], _MOVIE_LENGTH, longest)
