"""Reads audio files, within limits, and names what is wrong with those that cannot be used."""

import contextlib
import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from se_tf.util.errors import InputError
from se_tf.util.rates import MAX_RATE_HZ, MIN_RATE_HZ

SUFFIXES = frozenset(
    ".wav .wave .flac .ogg .oga .opus .mp3 .sph .nist .wv1 .wv2 .aif .aiff .aifc .au .caf .w64 "
    ".rf64 .snd .voc .avr .paf .pvf .sf .ircam .svx .8svx .wve .mp2".split()
)
MAX_HOURS = 6
MAX_CHANNELS = 64
MAX_MAGNITUDE = 2.0**31  # Float files are sometimes saved on an integer scale.
_BLOCK_SAMPLES = 1 << 20
# Programs that write to a pipe cannot know the size, and put a number this large in its place.
_PLACEHOLDER_SIZE = 0x7FFF0000
_SHORT_CHUNK = re.compile(r"(?:data|SSND|Data Size|riff)\s*: (\d+) \(should be (\d+)\)")
_CUT_OFF = "the file is cut off before its end. Copy or export it again."
_MP3_TAG_BYTES = 512  # Room for the small tags that may follow the last frame.


class AudioError(InputError):
    """An audio file that cannot be used."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


@contextlib.contextmanager
def opened(path: Path) -> Iterator[soundfile.SoundFile]:
    """Opens a file whose header is sound and within the limits; failures become AudioError."""
    if not os.path.isfile(path):
        is_pipe = os.path.exists(path) and path.is_fifo()
        cause = "this is a pipe. Save it to a file." if is_pipe else "no such file. Check the path."
        raise AudioError(path, cause)
    if path.suffix.lower() == ".raw":
        raise AudioError(path, "has no header. Convert it with se-tf normalize-noise.")
    try:
        with open(path, "rb") as raw:
            head = raw.read(1024)
    except PermissionError:
        raise AudioError(path, "permission denied. Make it readable.") from None
    if not head:
        raise AudioError(path, "the file is empty. Remove or replace it.")
    if head.startswith(b"NIST_1A") and b"shorten" in head:
        raise AudioError(path, "shorten-compressed SPHERE. Unpack it with sph2pipe or ffmpeg.")
    if head[4:8] == b"ftyp":
        raise AudioError(path, "AAC and MP4 cannot be read. Convert it to WAV with ffmpeg.")
    try:
        with soundfile.SoundFile(os.fsencode(path)) as file:
            if fault := _header_fault(path, file, head):
                raise AudioError(path, fault)
            yield file
    except soundfile.LibsndfileError as error:
        reason = error.error_string.removeprefix("Error : ").rstrip(".")
        raise AudioError(
            path, f"not audio, or damaged ({reason}). Remove it or convert it to WAV or FLAC."
        ) from None


def _header_fault(path: Path, file: soundfile.SoundFile, head: bytes) -> str | None:
    if not MIN_RATE_HZ <= file.samplerate <= MAX_RATE_HZ:
        return f"{file.samplerate} Hz is outside {MIN_RATE_HZ}..{MAX_RATE_HZ} Hz. Resample it."
    if file.channels > MAX_CHANNELS:
        return f"{file.channels} channels; the limit is {MAX_CHANNELS}. Keep fewer."
    # libsndfile reads what is left of a truncated file, and says so only in its log.
    log = file.extra_info
    sizes = [(int(stated), int(found)) for stated, found in _SHORT_CHUNK.findall(log)]
    sphere_count = re.search(rb"sample_count -i (\d+)", head) if file.format == "NIST" else None
    if (
        any(found + 1 < stated < _PLACEHOLDER_SIZE for stated, found in sizes)
        or ("Junk after the last page" in log and _ogg_ends_early(path))
        or "does not match value from 'ds64'" in log
        or (sphere_count and int(sphere_count[1]) > file.frames * file.channels)
    ):
        return _CUT_OFF
    if file.frames >= 2**62:
        return "its header states no length. Export it again, to a file and not to a pipe."
    if (hours := file.frames / file.samplerate / 3600) > MAX_HOURS:
        return f"{hours:.1f} hours long; the limit is {MAX_HOURS}. Split it."
    if file.frames == 0:
        if path.stat().st_size > len(head):  # As a recorder that crashed leaves it.
            return "its header states no samples. Converting it with ffmpeg may recover them."
        return "it holds no samples. Remove or replace it."
    return None


def read_blocks(path: Path, file: soundfile.SoundFile) -> Iterator[np.ndarray]:
    """Yields float32 [samples, channels] to the end of the file."""
    done = 0
    while len(block := file.read(_BLOCK_SAMPLES // file.channels, "float32", always_2d=True)):
        if not np.abs(block).max() <= MAX_MAGNITUDE:
            raise AudioError(path, "it holds NaN, infinite or huge samples. Export it again.")
        done += len(block)
        yield block
    # Only an MP3 with a Xing or Info frame states its length; the others' is an estimate.
    is_mpeg = file.subtype.startswith("MPEG")
    if done == 0 or (done < file.frames and (not is_mpeg or _states_length(path))):
        raise AudioError(path, _CUT_OFF)
    goes_on = {"MP3": _mp3_goes_on, "OGG": _ogg_goes_on}.get(file.format)
    if goes_on and done == file.frames and goes_on(path):
        raise AudioError(
            path,
            f"only its first {done / file.samplerate:.1f} s can be read, as it was joined from "
            "several files or written to a pipe. Convert it to WAV with ffmpeg.",
        )


def _mp3_goes_on(path: Path) -> bool:
    """libsndfile stops, without a word, at the length that is stated or that it estimates."""
    with open(path, "rb", buffering=0) as raw, contextlib.suppress(soundfile.LibsndfileError):
        with soundfile.SoundFile(raw) as file:
            file.seek(-1, os.SEEK_END)
            file.read(1)
        rest = raw.readall().rstrip(b"\0")
        return len(rest) > _MP3_TAG_BYTES and not rest.startswith((b"APETAGEX", b"LYRICS"))
    return False


def _ogg_goes_on(path: Path) -> bool:
    """Whether a stream begins after one has ended. libsndfile reads only the first."""
    with open(path, "rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(
            0 <= content.find(last_page) < content.rfind(b"OggS\0\2")
            for last_page in (b"OggS\0\4", b"OggS\0\5")
        )


def _ogg_ends_early(path: Path) -> bool:
    """Whether the last page is cut, or does not close the stream. Tags may follow it."""
    with open(path, "rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as content:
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


def read_channels(path: Path) -> tuple[np.ndarray, int, str]:
    """Returns float32 [samples, channels] as stored, the rate in Hz and the sample format."""
    with opened(path) as file:
        return np.concatenate(list(read_blocks(path, file))), file.samplerate, file.subtype
