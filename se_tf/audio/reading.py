"""Opens audio files, within limits, and names what is wrong with those that cannot be used.

libsndfile decodes what it reads rightly, so that a seed keeps its mixes. FFmpeg decodes the rest.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from se_tf.audio import sndfile_reading
from se_tf.audio.sound import MAX_HOURS, AudioError, Sound, within_limits

SUFFIXES = frozenset(
    ".wav .wave .bwf .flac .ogg .oga .opus .mp3 .sph .nist .wv1 .wv2 .aif .aiff .aifc .au .caf "
    ".w64 .rf64 .snd .voc .avr .paf .pvf .sf .ircam .svx .8svx .wve .mp2 "
    ".m4a .m4b .aac .mp4 .m4v .mov .mkv .mka .webm".split()
)


@contextlib.contextmanager
def opened_tracks(path: Path, max_hours: float = MAX_HOURS) -> Iterator[list[Sound]]:
    """Every audio track, of which there is at least one. Failures become AudioError."""
    _check_file(path)
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(soundfile.SoundFile(sndfile_reading.name_of(path)))
        except soundfile.LibsndfileError:
            file = None
        if file is not None and sndfile_reading.suits(path, file):
            sounds = [sndfile_reading.sound_of(path, file)]
        else:
            from se_tf.audio import demuxing

            sounds = demuxing.sounds(path, stack, sndfile_reading.outgrew_its_header(path))
        yield [within_limits(path, sound, max_hours) for sound in sounds]


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Sound]:
    """The first audio track."""
    with opened_tracks(path) as sounds:
        yield sounds[0]


def _check_file(path: Path) -> None:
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


def read_channels(path: Path) -> tuple[np.ndarray, int, str]:
    """Returns float32 [samples, channels], the rate in Hz and the sample format."""
    with opened(path) as sound:
        return np.concatenate(list(sound.blocks)), sound.format.rate_hz, sound.format.subtype
