"""Decodes with libsndfile, and catches the files that it reads in part without a word."""

import contextlib
import mmap
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from se_tf.audio import chunks
from se_tf.audio.sound import CUT_OFF, AudioError, FileFormat, Sound

_BLOCK_SAMPLES = 1 << 20
# Programs that write to a pipe cannot know the size, and put a number near one of these instead.
_PLACEHOLDERS = (0x7F000000, 2**31, 2**32)
_SHORT_CHUNK = re.compile(r"(?:data|SSND|Data Size|riff)\s*: (\d+) \(should be (\d+)\)")
_TAG_BYTES = 512  # Room for the small tags and the padding that may follow the samples.
_TAGS = (b"APETAGEX", b"LYRICS", b"ID3", b"TAG", b"id3 ", b"LIST", b"bext", b"iXML")
_OPUS_BITS = 245_000  # A second, for each channel. It fails on the largest packets.
_VORBIS_BLOCK = 4096  # A stream that was copied from another container states its length to this.


def name_of(path: Path) -> str | bytes:
    """Windows takes only text, and elsewhere a name need not be valid text."""
    return os.fspath(path) if os.name == "nt" else os.fsencode(path)


def suits(path: Path, file: soundfile.SoundFile) -> bool:
    """Whether libsndfile reads the file rightly. Refuses one that no decoder would."""
    log = file.extra_info  # It reads what is left of a truncated file, and says so only here.
    sizes = [(int(stated), int(found)) for stated, found in _SHORT_CHUNK.findall(log)]
    if (
        any(found + 1 < stated and not _is_placeholder(stated) for stated, found in sizes)
        or ("Junk after the last page" in log and _ogg_ends_early(path))
        or (file.format == "RF64" and "does not match value from 'ds64'" in log)
        or (file.format == "NIST" and _sphere_count(path) > file.frames * file.channels)
    ):
        raise AudioError(path, CUT_OFF)
    if outgrew_its_header(path) and file.format != "W64":  # That one it reads to its end.
        if not file.format.startswith(("WAV", "RF64")):
            raise AudioError(
                path,
                f"its header states {file.frames / file.samplerate:.1f} s, but holds more, as it "
                "was left unfinished. Import it as raw data in an audio editor, and save it anew.",
            )
        return False
    seconds = file.frames / file.samplerate
    if file.subtype == "OPUS" and 8 * path.stat().st_size > _OPUS_BITS * file.channels * seconds:
        return False
    # It takes the 32-bit floats of FFmpeg's W64 for integers.
    return file.frames < 2**62 and (file.format, file.subtype) != ("W64", "PCM_32")


def outgrew_its_header(path: Path) -> bool:
    """As a file does whose recorder crashed, or that went through a pipe for hours."""
    rest = chunks.unclaimed(path, _TAG_BYTES + 1)
    if rest.startswith((b"RIFF", b"RF64")):
        raise AudioError(path, "it was joined from several files. Join them with sox or ffmpeg.")
    return len(rest) > _TAG_BYTES and not rest.startswith(_TAGS)


def sound_of(path: Path, file: soundfile.SoundFile) -> Sound:
    file_format = FileFormat(file.samplerate, file.channels, file.subtype, file.format)
    blocks = _blocks(path, file)
    if order := file_format.stored_order:
        blocks = (block[:, np.argsort(order)] for block in blocks)
    return Sound(file_format, file.frames, blocks)


def _blocks(path: Path, file: soundfile.SoundFile) -> Iterator[np.ndarray]:
    done = 0
    try:
        while len(block := file.read(_BLOCK_SAMPLES // file.channels, "float32", always_2d=True)):
            done += len(block)
            yield block
    except soundfile.LibsndfileError as error:
        reason = error.error_string.removeprefix("Error : ").rstrip(".")
        raise AudioError(path, f"damaged ({reason}). Copy or export it again.") from None
    # Only an MP3 with a Xing or Info frame states its length; the others' is an estimate.
    is_short = done + _VORBIS_BLOCK * (file.format == "OGG") < file.frames
    if done == 0 or (is_short and (not file.subtype.startswith("MPEG") or _states_length(path))):
        raise AudioError(path, CUT_OFF)
    checks = {"MP3": _mp3_goes_on, "OGG": _ogg_goes_on, "FLAC": _flac_goes_on, "AU": _au_goes_on}
    if file.format in checks and not is_short and checks[file.format](path):
        raise AudioError(path, _goes_on(file))


def _goes_on(file: soundfile.SoundFile) -> str:
    return (
        f"only its first {file.frames / file.samplerate:.1f} s can be read, as it was joined from "
        "several files or left unfinished. Export it again, or convert it to WAV with ffmpeg."
    )


def _is_placeholder(size: int) -> bool:
    return size >= 2**62 or any(abs(size - usual) <= 1 << 16 for usual in _PLACEHOLDERS)


def _sphere_count(path: Path) -> int:
    with open(path, "rb") as file:
        found = re.search(rb"sample_count -i (\d+)", file.read(1024))
    return int(found[1]) if found else 0


def _au_goes_on(path: Path) -> bool:
    with open(path, "rb") as file:
        mark, start, size = struct.unpack(">4sII", file.read(12))
    return mark == b".snd" and path.stat().st_size > start + size + _TAG_BYTES


@contextlib.contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    with open(path, "rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


def _flac_goes_on(path: Path) -> bool:
    """Whether a second stream begins, with its mark and the header of its first block."""
    with _mapped(path) as content:
        return len(re.findall(rb"fLaC[\0\x80]\0\0\x22", content)) > 1


def _mp3_goes_on(path: Path) -> bool:
    """libsndfile stops, without a word, at the length that is stated or that it estimates."""
    with open(path, "rb", buffering=0) as raw, contextlib.suppress(soundfile.LibsndfileError):
        with soundfile.SoundFile(raw) as file:
            file.seek(-1, os.SEEK_END)
            file.read(1)
        rest = raw.readall().rstrip(b"\0")
        return len(rest) > _TAG_BYTES and not rest.startswith((b"APETAGEX", b"LYRICS"))
    return False


def _ogg_goes_on(path: Path) -> bool:
    """Whether a stream begins after one has ended. libsndfile reads only the first."""
    with _mapped(path) as content:
        return any(
            0 <= content.find(last_page) < content.rfind(b"OggS\0\2")
            for last_page in (b"OggS\0\4", b"OggS\0\5")
        )


def _ogg_ends_early(path: Path) -> bool:
    """Whether the last page is cut, or does not close the stream. Tags may follow it."""
    with _mapped(path) as content:
        page = content[content.rfind(b"OggS\0") :]
    if len(page) < 27 or not page[5] & 4:
        return True
    return len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _states_length(mp3_path: Path) -> bool:
    with open(mp3_path, "rb") as file:
        tag = file.read(10)
        if tag.startswith(b"ID3"):  # It may hold a picture. Its size has 7 bits to the byte.
            file.seek(sum(byte << 7 * n for n, byte in enumerate(tag[:5:-1])), os.SEEK_CUR)
        return bool(re.search(b"Xing|Info", file.read(4096)))
