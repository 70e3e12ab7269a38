"""Decodes with FFmpeg's libraries: the sound of videos, AAC, and what libsndfile misreads."""

import contextlib
import dataclasses
import logging
import math
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from se_tf.audio.sound import CUT_OFF, AudioError, FileFormat, Sound

log = logging.getLogger(__name__)

# No playlists or scripts, which would open other files or the network.
_FORMATS = "mov,matroska,aac,flac,ogg,mp3,wav,w64,aiff,caf,au,avi,asf,amr,ac3,eac3,mpegts,flv,wv"
_EXACT = {"u8": "PCM_U8", "s16": "PCM_16", "s32": "PCM_24", "flt": "FLOAT", "dbl": "DOUBLE"}
_BLOCK_SAMPLES = 1 << 18
_LAST_PACKET = 1 << 16  # Samples; its duration may be unknown.
# A later timestamp than this is a gap. Vorbis's timestamps are only good to a block.
_GAP_SECONDS, _VORBIS_GAP_SECONDS = 0.015, 0.06


def open_container(path: Path, **options: str) -> InputContainer:
    options["format_whitelist"] = _FORMATS
    return av.open(f"file:{path}", "r", container_options=options, metadata_errors="replace")


def tracks_of(container: InputContainer) -> list[av.AudioStream]:
    """Those that there is a decoder for."""
    return [track for track in container.streams.audio if track.codec_context is not None]


@contextlib.contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise AudioError(
            path, f"not audio, or damaged ({error.strerror}). Copy or export it again."
        ) from None


def sounds(path: Path, stack: contextlib.ExitStack, outgrew_header: bool) -> list[Sound]:
    """With `outgrew_header`, a WAV file is read to its end, whatever size it states."""
    options = {"ignore_length": "1"} if outgrew_header else {}
    with _decoding(path), open_container(path, **options) as container:
        if not (tracks := tracks_of(container)):
            raise AudioError(path, "it has no sound that can be decoded. Leave it out.")
        seconds, found = _survey(path, container, tracks), []
        for track in tracks:
            file_format = _format_of(track)
            frames = math.ceil(seconds[track.index] * file_format.rate_hz)
            frames += _LAST_PACKET * (frames > 0)
            blocks = _blocks(path, track.index, frames, options)
            stack.callback(blocks.close)  # type: ignore[attr-defined]
            found.append(Sound(file_format, frames, blocks))
    return found


def _format_of(track: av.AudioStream) -> FileFormat:
    codec = track.codec_context
    subtype = codec.codec.canonical_name.upper()
    if codec.format and not codec.codec.lossy:
        subtype = (
            "PCM_32" if "PCM_S32" in subtype else _EXACT.get(codec.format.packed.name, "DOUBLE")
        )
    return FileFormat(codec.sample_rate, codec.layout.nb_channels, subtype)


@dataclasses.dataclass
class _Extent:
    first: float = math.inf
    end: float = -math.inf
    total: float = 0.0


def _survey(
    path: Path, container: InputContainer, tracks: list[av.AudioStream]
) -> dict[int, float]:
    """The most seconds that each stream can have, from its packets. Refuses a file that is cut."""
    kind, extents = container.format.name, [_Extent() for _ in container.streams]
    for packet in container.demux():
        if packet.is_corrupt and kind not in ("wav", "w64", "aiff"):  # Their last read is short.
            raise AudioError(path, CUT_OFF)
        if packet.pts is not None and packet.time_base:
            own, tick = extents[packet.stream.index], float(packet.time_base)
            own.first = min(own.first, packet.pts * tick)
            own.end = max(own.end, (packet.pts + (packet.duration or 0)) * tick)
            own.total += (packet.duration or 0) * tick
    if kind.startswith("matroska"):
        is_cut = (container.duration or 0) / av.time_base > max(e.end for e in extents) + 0.5
    else:
        is_cut = kind.startswith(("mov", "flac", "caf")) and any(
            float((t.duration or 0) * (t.time_base or 0))
            > max(extents[t.index].end - extents[t.index].first, 0) + 0.1
            for t in tracks
        )
    if is_cut:
        raise AudioError(path, CUT_OFF)
    return {index: max(own.end - own.first, own.total) for index, own in enumerate(extents)}


def start_of(path: Path, index: int) -> float:
    """The time in seconds of a track's first sample, after the codec's delay."""
    with open_container(path) as container:
        return next(container.decode(container.streams[index])).time or 0.0  # type: ignore


def cut_into_frame(path: Path, index: int) -> int:
    """The ticks by which FFmpeg shows an MP4's picture early, if it was trimmed within a frame."""
    with open_container(path) as edited, open_container(path, advanced_editlist="0") as plain:
        moved, exact = (next(own.demux(own.streams[index])) for own in (edited, plain))
        ticks = (exact.pts or 0) - (moved.pts or 0)
        return ticks if moved.pos == exact.pos and 0 < ticks < (exact.duration or 0) else 0


def _blocks(path: Path, index: int, most: int, options: dict[str, str]) -> Iterator[np.ndarray]:
    with _decoding(path), open_container(path, **options) as container:
        track = container.streams[index]
        assert isinstance(track, av.AudioStream)
        held: list[np.ndarray] = []
        rate_hz, count, done = track.codec_context.sample_rate, 0, 0
        for piece in _pieces(path, container, track):
            if count >= _BLOCK_SAMPLES // piece.shape[1]:
                yield np.concatenate(held)
                held, count = [], 0
            held.append(piece)
            count, done = count + len(piece), done + len(piece)
            if done > most:
                raise AudioError(path, "its timestamps are damaged. Export it again.")
        if not done:
            raise AudioError(path, CUT_OFF)
        excess = done - round((track.duration or 0) * (track.time_base or 0) * rate_hz)
        is_padded = container.format.name.startswith("mov") and 0 < excess < len(held[-1])
        yield np.concatenate(held)[: -excess if is_padded else None]
    if options:
        log.warning(
            "%s: its header states too short a length. Read all %.1f s.", path, done / rate_hz
        )


def _pieces(path: Path, container: InputContainer, track: av.AudioStream) -> Iterator[np.ndarray]:
    """Gaps between timestamps become silence, so that the sound stays with the picture."""
    rate_hz, channels = track.codec_context.sample_rate, track.codec_context.layout.nb_channels
    least = _VORBIS_GAP_SECONDS if track.codec_context.name == "vorbis" else _GAP_SECONDS
    to_floats, due = av.AudioResampler("flt"), math.inf
    for frame in container.decode(track):
        if (frame.sample_rate, frame.layout.nb_channels) != (rate_hz, channels):
            raise AudioError(path, "its rate or channels change midway. Convert it with ffmpeg.")
        due = (frame.time or 0.0) if math.isinf(due) else due
        if frame.time is not None and frame.time - due > least:
            gap, due = round((frame.time - due) * rate_hz), frame.time
            for start in range(0, gap, rate_hz):
                yield np.zeros((min(rate_hz, gap - start), channels), np.float32)
        due += frame.samples / rate_hz
        for floats in to_floats.resample(frame):
            yield floats.to_ndarray().reshape(-1, channels)
