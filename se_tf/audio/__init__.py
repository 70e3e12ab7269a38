"""Reading and writing audio files, and the limits on what is read."""

import contextlib
import dataclasses
import io
import math
import mmap
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

from se_tf.settings import SAMPLE_RATE_HZ
from se_tf.util import atomic
from se_tf.util.errors import InputError

SUFFIXES = frozenset(
    ".wav .wave .flac .ogg .oga .opus .mp3 .sph .nist .wv1 .wv2 .aif .aiff .aifc .au .caf .w64 "
    ".rf64 .snd .voc .avr .paf .pvf .sf .ircam .svx .8svx .wve .mp2".split()
)
MAX_HOURS = 6
MAX_CHANNELS = 64
MIN_RATE_HZ, MAX_RATE_HZ = 4000, 384000
MAX_MAGNITUDE = 2.0**31  # Float files are sometimes saved on an integer scale.
WRITE_SAMPLES = 1 << 15  # One large write overflows the stack inside libsndfile's Vorbis encoder.
_BLOCK_SAMPLES = 1 << 20
_SYSTEM_ERROR = 2
# Programs that write to a pipe cannot know the size, and put a number this large in its place.
_PLACEHOLDER_SIZE = 0x7FFF0000
_SHORT_CHUNK = re.compile(r"(?:data|SSND|Data Size|riff)\s*: (\d+) \(should be (\d+)\)")
_CUT_OFF = "the file is cut off before its end. Copy or export it again."
_DEEP = ("PCM_32", "FLOAT", "DOUBLE", "ALAC_24", "ALAC_32")
_STEPS = {"PCM_U8": 2**7, "PCM_S8": 2**7, "PCM_16": 2**15, "PCM_24": 2**23}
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
        raise AudioError(path, "has no header. Convert it with bin/normalize_noise_audio.py.")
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


def _max_length(file: soundfile.SoundFile) -> int:
    return math.ceil(file.frames * SAMPLE_RATE_HZ / file.samplerate)


def max_decoded_length(path: Path) -> int:
    """An upper bound on `len(read_mono(path))`, from the header alone."""
    with opened(path) as file:
        return _max_length(file)


def read_mono(path: Path) -> np.ndarray:
    """Returns float32 [samples] at 16 kHz, the mean of the channels."""
    with opened(path) as file:
        return decode_mono(path, file)


def decode_mono(path: Path, file: soundfile.SoundFile) -> np.ndarray:
    samples, filled = np.empty(_max_length(file), np.float32), 0
    blocks: Iterator[np.ndarray] = (
        block[:, 0] if file.channels == 1 else block.mean(axis=1)
        for block in read_blocks(path, file)
    )
    if file.samplerate != SAMPLE_RATE_HZ:
        blocks = _resampled(blocks, file.samplerate)
    for block in blocks:
        samples[filled : filled + len(block)] = block
        filled += len(block)
    return samples[:filled]


def _resampled(blocks: Iterator[np.ndarray], rate_hz: int) -> Iterator[np.ndarray]:
    stream = soxr.ResampleStream(rate_hz, SAMPLE_RATE_HZ, 1)
    yield from map(stream.resample_chunk, blocks)
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)


def read_channels(path: Path) -> tuple[np.ndarray, int, str]:
    """Returns float32 [samples, channels] as stored, the rate in Hz and the sample format."""
    with opened(path) as file:
        return np.concatenate(list(read_blocks(path, file))), file.samplerate, file.subtype


def resample(samples: np.ndarray, from_hz: int, to_hz: int) -> np.ndarray:
    """Resamples along the first axis, without delay."""
    return samples if from_hz == to_hz else soxr.resample(samples, from_hz, to_hz)


def container_for(path: Path) -> str:
    """The libsndfile format that a file name asks for."""
    suffix = path.suffix[1:].upper()
    other_names = {"OPUS": "OGG", "OGA": "OGG", "AIF": "AIFF", "AIFC": "AIFF", "WAVE": "WAV"}
    name = "NIST" if suffix in ("SPH", "WV1", "WV2") else other_names.get(suffix, suffix)
    if name == "RAW" or name not in soundfile.available_formats():
        raise AudioError(path, "cannot write this kind of file. End the name in .wav or .flac.")
    return name


def encode(samples: np.ndarray, rate_hz: int, container: str, subtype: str | None) -> bytes:
    buffer = io.BytesIO()
    channels = 1 if samples.ndim == 1 else samples.shape[1]
    with soundfile.SoundFile(buffer, "w", rate_hz, channels, subtype, format=container) as file:
        for start in range(0, len(samples), WRITE_SAMPLES):
            file.write(samples[start : start + WRITE_SAMPLES])
    # A float WAV's PEAK chunk holds the time of writing. Without it, equal audio gives equal files.
    if container == "WAV" and subtype in ("FLOAT", "DOUBLE"):
        return re.sub(rb"(?s)\A(.{12,80}PEAK.{8}).{4}", rb"\1\0\0\0\0", buffer.getvalue())
    return buffer.getvalue()


@dataclasses.dataclass(frozen=True)
class Form:
    """How samples are stored, in libsndfile's names."""

    rate_hz: int
    channels: int
    subtype: str
    container: str = ""

    def for_file(self, path: Path) -> "Form":
        """Keeps the sample format where the file's container has it."""
        container = self.container or container_for(path)
        subtype = "OPUS" if path.suffix.lower() == ".opus" else self.subtype
        # These codecs pad the audio to whole blocks, which would change its length.
        pads = re.search("ADPCM|GSM|G72|MPEG", subtype) and container != "MP3"
        if container == "MP3" or pads or not soundfile.check_format(container, subtype):
            is_deep = subtype in _DEEP and soundfile.check_format(container, "PCM_24")
            subtype = "PCM_24" if is_deep else soundfile.default_subtype(container)
        return dataclasses.replace(self, subtype=subtype, container=container)

    def check(self, path: Path) -> None:
        """Refuses a rate or a number of channels that the codec lacks."""
        try:
            encode(np.zeros((1, self.channels)), self.rate_hz, self.container, self.subtype)
        except soundfile.LibsndfileError:
            raise AudioError(
                path,
                f"this format cannot hold {self.channels} channel(s) at {self.rate_hz} Hz. "
                "Write a .wav file instead.",
            ) from None


@contextlib.contextmanager
def _encoding(path: Path) -> Iterator[None]:
    try:
        yield
    except soundfile.LibsndfileError as error:
        is_disk = error.code == _SYSTEM_ERROR
        remedy = "Check that the disk has room" if is_disk else "Write a .wav file instead"
        raise AudioError(path, f"{error.error_string} {remedy}.") from None


def write(
    path: Path, samples: np.ndarray, rate_hz: int = SAMPLE_RATE_HZ, subtype: str = "FLOAT"
) -> None:
    """Writes atomically, in the sample format `subtype` where the container has it."""
    form = Form(rate_hz, 1, subtype).for_file(path)
    with _encoding(path):
        content = encode(samples, rate_hz, form.container, form.subtype)
    with atomic.writing(path, durable=False) as file:
        file.write(content)


def write_blocks(path: Path, blocks: Iterable[np.ndarray], form: Form) -> None:
    """Writes a long file atomically, in a form that `Form.for_file` gave."""
    layout = {"subtype": form.subtype, "format": form.container, "closefd": False}
    with (
        _encoding(path),
        atomic.writing(path, durable=False) as raw,
        soundfile.SoundFile(raw.fileno(), "w", form.rate_hz, form.channels, **layout) as file,
    ):
        steps = _STEPS.get(form.subtype)
        for block in blocks:  # libsndfile would round down.
            file.write(np.rint(block * steps) / steps if steps else block)
