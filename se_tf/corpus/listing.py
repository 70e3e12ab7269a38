"""Turns comma-separated folders, CSVs and files into a list of audio files."""

import dataclasses
import logging
import os
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path

from se_tf.audio import SUFFIXES, Audio, Segment
from se_tf.corpus import foreign, tables, times
from se_tf.util.errors import InputError
from se_tf.util.paths import Paths, normalised, split_paths

log = logging.getLogger(__name__)

# Audio and video of other kinds. Finding it in a folder deserves a word; a README does not.
_OTHER_MEDIA = frozenset(
    ".raw .pcm .wma .amr .awb .g722 .gsm .ac3 .eac3 .dts .ape .wv .tta .spx .ra .dss .ds2 .m4r "
    ".m4p .3ga .weba .avi .wmv .asf .mpg .mpeg .ts .mts .m2ts .vob .mxf .flv .f4v .3gp .3g2 .ogv "
    ".dv .qt .qta .rm .braw .r3d".split()
)


@dataclasses.dataclass(frozen=True, slots=True)
class Entry:
    """One audio file, and what its manifest row says about it."""

    path: Path
    source: Path  # The folder, CSV or file that the user named.
    line: int = 0  # In the CSV, if there is one.
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    segment: Segment | None = None

    @property
    def audio(self) -> Audio:
        """What to read: the file, or the part of it that the row names."""
        return self.segment or self.path

    @property
    def place(self) -> str:
        return f"{self.source}, line {self.line}" if self.line else str(self.path)

    @property
    def speaker(self) -> str:
        return self.columns.get("speaker", "")

    @property
    def speaker_key(self) -> str:
        """Equal for two files of one speaker, and empty if the speaker is not known."""
        return tables.label_key(self.speaker)

    @property
    def folder(self) -> str:
        """A short name for the folder that holds the file."""
        if self.line or self.path.parent in (self.source, self.source.parent):
            return self.path.parent.name
        return self.path.parent.relative_to(self.source).as_posix()

    def describe(self, cause: str) -> str:
        return f"{self.place}: {self.audio}: {cause}" if self.line else f"{self.path}: {cause}"


def list_audio(paths: Paths) -> list[Entry]:
    """Lists every source in turn. One error reports all the sources that cannot be listed."""
    entries: list[Entry] = []
    problems = []
    for source in split_paths(paths):
        try:
            entries += _list_source(source)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))
    return entries


def _list_source(source: Path) -> list[Entry]:
    if os.path.isdir(source):
        return [Entry(path, source) for path in list_folder(source)]
    if not os.path.exists(source):
        raise InputError(f"{source}: no such file or folder. Check the path.")
    foreign.refuse(source)
    if source.suffix.lower() not in tables.SUFFIXES:
        return [Entry(source, source)]
    lines, rows = zip(*tables.read_manifest(source), strict=True)
    # Such a row is reported, or skipped, along with those whose file is missing.
    names = (
        row.pop(tables.PATH_COLUMN).replace("\0", "(NUL)") or "(empty wav_filename)" for row in rows
    )
    paths = [row_path(source.parent, name) for name in names]
    segments = times.segments(paths, rows, [f"{source}, line {line}" for line in lines])
    return list(map(Entry, paths, [source] * len(paths), lines, rows, segments))


def row_path(folder: Path, name: str) -> Path:
    """Finds a row's file, whichever system wrote its slashes and accents."""
    spellings = [os.path.expanduser(name.replace("\\", "/")), name]
    if not name.isascii():
        spellings += [unicodedata.normalize(form, spellings[0]) for form in ("NFC", "NFD")]
    paths = [os.path.join(folder, spelling) for spelling in dict.fromkeys(spellings)]
    return normalised(next(filter(os.path.exists, paths), paths[0]) if paths[1:] else paths[0])


def sort_folder(folder: Path, suffixes: frozenset[str]) -> tuple[list[Path], list[Path]]:
    """The files below `folder` with these suffixes, and its other audio and video, in fixed order.

    Hidden files are neither.
    """
    files, others = list(_walk(folder)), _OTHER_MEDIA - suffixes
    matching = [path for path in files if path.suffix.lower() in suffixes]
    return matching, [path for path in files if path.suffix.lower() in others]


def list_folder(folder: Path, suffixes: frozenset[str] = SUFFIXES) -> list[Path]:
    """Every audio file below `folder`, with a warning about those of kinds that are left out."""
    audio_files, others = sort_folder(folder, suffixes)
    advice = (
        f"{len(others)} file(s) such as {others[0].name} cannot be read; "
        "convert .raw with se-tf normalize-noise and the others with ffmpeg."
        if others
        else "Put WAV, FLAC, Ogg, MP3 or M4A files in it."
    )
    if not audio_files:
        for path in _walk(folder):
            foreign.refuse(path)
        raise InputError(f"{folder}: no audio files in this folder. {advice}")
    if others:
        log.warning("%s: %s", folder, advice)
    return audio_files


def _walk(root: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}. Make the folder readable.")

    top = Path(os.path.realpath(root))
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True, onerror=fail):
        seen.add(os.path.realpath(folder))
        wanted = []
        for name in sorted(subfolders):
            real = Path(os.path.realpath(os.path.join(folder, name)))
            # A link to a folder inside the tree repeats files, and one to a parent escapes it.
            loops = os.path.islink(os.path.join(folder, name)) and (
                real.is_relative_to(top) or top.is_relative_to(real)
            )
            if not (name.startswith(".") or name == "__MACOSX" or loops or str(real) in seen):
                seen.add(str(real))
                wanted.append(name)
        subfolders[:] = wanted
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))
