"""Writes audio files atomically, in the sample format that suits their container."""

import contextlib
import dataclasses
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soundfile

from se_tf.audio.reading import AudioError
from se_tf.util import atomic
from se_tf.util.rates import DEFAULT_RATE_HZ

WRITE_SAMPLES = 1 << 15  # One large write overflows the stack inside libsndfile's Vorbis encoder.
_SYSTEM_ERROR = 2
_DEEP = ("PCM_32", "FLOAT", "DOUBLE", "ALAC_24", "ALAC_32")
_STEPS = {"PCM_U8": 2**7, "PCM_S8": 2**7, "PCM_16": 2**15, "PCM_24": 2**23}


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
class FileFormat:
    """How samples are stored, in libsndfile's names."""

    rate_hz: int
    channels: int
    subtype: str
    container: str = ""

    def for_file(self, path: Path) -> "FileFormat":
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
    path: Path, samples: np.ndarray, rate_hz: int = DEFAULT_RATE_HZ, subtype: str = "FLOAT"
) -> None:
    """Writes atomically, in the sample format `subtype` where the container has it."""
    file_format = FileFormat(rate_hz, 1, subtype).for_file(path)
    with _encoding(path):
        content = encode(samples, rate_hz, file_format.container, file_format.subtype)
    with atomic.writing(path, durable=False) as file:
        file.write(content)


def write_blocks(path: Path, blocks: Iterable[np.ndarray], file_format: FileFormat) -> None:
    """Writes a long file atomically, in a format that `FileFormat.for_file` gave."""
    options = {"subtype": file_format.subtype, "format": file_format.container, "closefd": False}
    with (
        _encoding(path),
        atomic.writing(path, durable=False) as raw,
        soundfile.SoundFile(
            raw.fileno(), "w", file_format.rate_hz, file_format.channels, **options
        ) as file,
    ):
        steps = _STEPS.get(file_format.subtype)
        for block in blocks:  # libsndfile would round down.
            file.write(np.rint(block * steps) / steps if steps else block)
