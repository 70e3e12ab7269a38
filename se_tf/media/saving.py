"""Saves new sound in the place of a source's, with all else that the source holds.

The file is read back before it takes its name, as encoders do not report every failed write.
"""

import contextlib
import dataclasses
import logging
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import av
import mutagen
import numpy as np

from se_tf.audio import reading, writing
from se_tf.audio.containers import chunks
from se_tf.audio.sound import AudioError, FileFormat, Sound, UnsuitableError
from se_tf.media import muxing, tags
from se_tf.storage import atomic
from se_tf.util.errors import DISK_FULL

log = logging.getLogger(__name__)

_IN_MEMORY_BYTES = 1 << 24
_MUXED = {"MP3": ".mp3", "FLAC": ".flac", "OPUS": ".opus"}  # Whatever the file is called.
_PADDING_SECONDS = 0.3  # The most by which a lossy codec's last frame changes the length.


def check_name(path: Path) -> None:
    """Refuses a suffix that cannot be written."""
    if path.suffix.lower() not in muxing.MUXERS:
        writing.container_for(path)


@dataclasses.dataclass
class _Waiting:
    """The peak is known only at the end, so a long track waits in a temporary file."""

    format: FileFormat
    file: IO[bytes]
    may_stop: Callable[[], None]
    frames: int = 0
    peak: float = 0.0
    excess: float = 1.0
    written_hz: int = 0  # The rate that was read back.

    def fill(self, blocks: Iterable[np.ndarray]) -> None:
        for block in blocks:
            self.peak = float(np.abs(block).max(initial=self.peak))
            self.frames += len(block)
            self.file.write(block.tobytes())

    def replayed(self) -> Iterator[np.ndarray]:
        self.file.seek(0)
        while piece := self.file.read(4 * self.format.channels * writing.WRITE_SAMPLES):
            self.may_stop()
            block = np.frombuffer(piece, np.float32).reshape(-1, self.format.channels)
            yield writing.rounded(block / self.excess, self.format.subtype)


def save(
    path: Path,
    sounds: Sequence[Sound],
    source: Path | None = None,
    bit_rate: int | None = None,
    may_stop: Callable[[], None] = lambda: None,
) -> None:
    """A format with a `container` is written as that, and otherwise as the suffix says.

    `may_stop` is called for each block that is encoded or read back, and can raise.
    """
    known, first = tags.read(source) if source else tags.Source(), sounds[0].format
    muxer = _muxer_for(path, first)
    sounds = sounds if muxer and muxer.has_tracks else sounds[:1]
    formats = [sound.format for sound in sounds] if muxer else [writing.format_for(path, first)]
    with _reporting(path), atomic.drafting(path) as draft, contextlib.ExitStack() as stack:
        if muxer:
            muxing.write(draft, muxer, formats, None, known, bit_rate)
        else:
            writing.check(path, formats[0], sounds[0].frames)
            if (formats[0].subtype, first.channels, known.layouts[:1]) == ("VORBIS", 6, ("",)):
                cause = "Vorbis takes six tracks for 5.1, and cuts the fourth channel to its bass"
                raise UnsuitableError(cause, "Write an .opus or .wav file instead")
        tracks = []
        for sound, file_format in zip(sounds, formats, strict=True):
            file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(draft.parent))  # noqa: SIM115
            tracks.append(track := _Waiting(file_format, stack.enter_context(file), may_stop))
            track.fill(sound.blocks)
            if not math.isfinite(track.peak):
                raise AudioError(path, "the model's output is not finite. Use another model.")
            holds_more = file_format.subtype in ("FLOAT", "DOUBLE") and not muxer
            track.excess = 1.0 if holds_more else max(track.peak, 1.0)
        while True:
            if muxer:
                blocks = [track.replayed() for track in tracks]
                muxing.write(draft, muxer, formats, blocks, known, bit_rate)
            else:
                _write_plain(draft, tracks[0], known, bit_rate, first.is_lossy)
            tags.carry(known, draft)
            if not _turn_down_what_clips(draft, tracks):
                break
        _report(path, draft, tracks, known, bit_rate)


def _muxer_for(path: Path, first: FileFormat) -> muxing.Muxer | None:
    """None where libsndfile writes the file."""
    if not first.container:
        return muxing.MUXERS.get(path.suffix.lower())
    if first.container == "OGG" and not first.is_lossy:
        return muxing.OGG_FLAC
    return muxing.MUXERS.get(_MUXED.get(first.container) or _MUXED.get(first.subtype, ""))


def _write_plain(
    draft: Path, track: _Waiting, source: tags.Source, bit_rate: int | None, was_lossy: bool
) -> None:
    file_format, level = writing.large_enough(track.format, track.frames), None
    if file_format.subtype == "VORBIS":
        level = writing.vorbis_level(file_format, bit_rate or (was_lossy and source.bit_rate(0)))
    is_alike = source.path and chunks.is_like(source.path, file_format.container)
    writing.write_blocks(
        draft, track.replayed(), file_format, {} if is_alike else source.tags, level
    )
    if source.path and is_alike:
        chunks.copy_extras(source.path, draft)
    if source.layouts:
        chunks.set_speakers(draft, source.speaker_mask)


def _turn_down_what_clips(draft: Path, tracks: list[_Waiting]) -> bool:
    """Reads the file back. A lossy codec overshoots, by as much as only decoding can tell."""
    clips = False
    with reading.opened_tracks(draft, math.inf) as written:
        for track, sound in zip(tracks, written, strict=True):
            frames, peak = 0, 0.0
            for block in sound.blocks:
                track.may_stop()
                frames, peak = frames + len(block), max(peak, float(np.abs(block).max()))
            track.written_hz = sound.format.rate_hz
            missing_s = track.frames / track.format.rate_hz - frames / track.written_hz
            if missing_s > _PADDING_SECONDS * sound.format.is_lossy:
                raise AudioError(draft, "it is too short")
            if sound.format.is_lossy and peak > 1:
                track.excess, clips = track.excess * 1.03 * peak, True
    return clips


def _report(
    path: Path, draft: Path, tracks: list[_Waiting], source: tags.Source, bit_rate: int | None
) -> None:
    for track in (track for track in tracks if track.excess > 1):
        excess_db = 20 * math.log10(track.excess)
        log.warning("%s: turned down %.2f dB so as not to clip.", path, excess_db)
    lost = tags.lost(source, draft)
    for track in tracks:
        if track.written_hz != track.format.rate_hz:
            lost.append(f"the sample rate, which is now {track.written_hz} Hz")
    # A variable rate falls far below the asked one in pauses, so only a wide miss is a refusal.
    if bit_rate and not 0.4 < (written_rate := tags.read(draft).bit_rate(0)) / bit_rate < 1.5:
        lost.append(f"to {bit_rate // 1000} kb/s, as this format gave {written_rate // 1000}")
    if lost:
        log.warning("%s: could not keep %s.", path, ", ".join(lost))


@contextlib.contextmanager
def _reporting(path: Path) -> Iterator[None]:
    """Faults of the draft are reported under the name that the user gave."""
    not_whole = AudioError(path, "it could not be written whole. Check that the disk has room.")
    try:
        yield
    except UnsuitableError as error:
        raise AudioError(path, str(error)) from None
    except AudioError as error:
        raise not_whole if atomic.is_draft(error.path) else error from None
    except mutagen.MutagenError as error:
        raise AudioError(
            path, f"its tags could not be written ({error}). Check the disk."
        ) from None
    except av.FFmpegError as error:
        if error.errno in DISK_FULL:
            raise not_whole from None
        cause = f"FFmpeg could not write it ({error.strerror}). Write a .wav or .mkv file instead."
        raise AudioError(path, cause) from None
