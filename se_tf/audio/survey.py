"""A first pass over a file that FFmpeg reads: each track's format, its packets' times, its end."""

import contextlib
import dataclasses
from pathlib import Path

import av
import mutagen
import numpy as np
from av.container import InputContainer
from mutagen import mp3, ogg

from se_tf.audio import timeline
from se_tf.audio.sound import CUT_OFF, AudioError, FileFormat, check_length

_EXACT = {"u8": "PCM_U8", "s16": "PCM_16", "s32": "PCM_24", "flt": "FLOAT", "dbl": "DOUBLE"}
_CONTAINERS = {"mp3": "MP3", "flac": "FLAC", "ogg": "OGG"}
# These have a clock of their own, so only decoding tells how much sound a packet holds.
_CLOCKED = ("mov", "matroska", "mpegts", "flv", "asf")
_PROBE_PACKETS = 40  # Of a bare stream, one in this many is decoded, to see if its rate changes.
_MOST_PACKET_S = 3600  # In a very short Ogg file, the last one's length wraps around.
_LEAST_STEP_S, _LEAST_XIPH_STEP_S = 0.002, 0.06  # Vorbis and Ogg keep time only to a block.


def tracks_of(container: InputContainer) -> list[av.AudioStream]:
    """Those that there is a decoder for."""
    return [track for track in container.streams.audio if track.codec_context is not None]


def frames_of(packet: av.Packet) -> list[av.AudioFrame] | None:
    """None if the packet is damaged."""
    try:
        return packet.decode()
    except av.FFmpegError:
        return None


class Track:
    def __init__(self, stream: av.AudioStream, kind: str) -> None:
        self.index, self.layout = stream.index, stream.codec_context.layout
        self.format = _format_of(stream, kind)  # The widest that it has anywhere.
        self.stated_s = 0.0  # Its length without the codec's padding, where the file has that.
        self.lengths_s: dict[int, float] = {}  # Of each packet that holds sound, by its number.
        self._starts_s: list[float] = []
        self._kind, self._tick = kind, float(stream.time_base or 0)
        self._count, self._length_s = 0, 0.0
        self._is_timed = kind in (*_CLOCKED, "flac") or (kind, self.format.subtype) == (
            "ogg",
            "OPUS",
        )

    def add(self, packet: av.Packet) -> None:
        start_s, length_s = (
            packet.pts and packet.pts * self._tick,
            (packet.duration or 0) * self._tick,
        )
        if self._kind in _CLOCKED or (packet.size and not length_s and self._kind != "ogg"):
            if (frames := self._decoded(packet)) is None:
                length_s = self._length_s or length_s
            else:
                start_s = frames[0].time if frames else None
                length_s = sum(frame.samples / frame.sample_rate for frame in frames)
        elif self._kind in ("mp3", "aac", "ac3") and self._count % _PROBE_PACKETS == 1:
            self._decoded(packet)
        if 0 < length_s < _MOST_PACKET_S:
            if start_s is None or not self._is_timed:
                start_s = self._starts_s[-1] + self._length_s if self._starts_s else 0.0
            self._starts_s.append(start_s)
            self.lengths_s[self._count] = self._length_s = length_s
        self._count += 1

    def _decoded(self, packet: av.Packet) -> list[av.AudioFrame] | None:
        for frame in (frames := frames_of(packet)) or ():
            if frame.sample_rate > self.format.rate_hz:
                self.format = dataclasses.replace(self.format, rate_hz=frame.sample_rate)
            if frame.layout.nb_channels > self.format.channels:
                self.format = dataclasses.replace(self.format, channels=frame.layout.nb_channels)
                self.layout = frame.layout
        return frames

    def timeline(self) -> timeline.Timeline:
        is_coarse = self.format.subtype == "VORBIS" or self._kind == "ogg"
        starts_s, lengths_s = np.array(self._starts_s), np.array([*self.lengths_s.values()])
        plan = timeline.plan(
            starts_s, lengths_s, _LEAST_XIPH_STEP_S if is_coarse else _LEAST_STEP_S
        )
        seconds = plan.seconds
        if is_coarse and not self._is_timed and seconds > self.stated_s + 1:
            seconds *= 1.25  # Joined files state the last one's length, and FFmpeg's falls short.
        return dataclasses.replace(plan, seconds=max(seconds, self.stated_s))


def _format_of(track: av.AudioStream, kind: str) -> FileFormat:
    codec = track.codec_context
    subtype, rate_hz = codec.codec.canonical_name.upper(), codec.sample_rate
    if codec.format and not codec.codec.lossy:
        exact = _EXACT.get(codec.format.packed.name, "DOUBLE")
        subtype = "PCM_32" if "PCM_S32" in subtype else exact
    elif (subtype, kind) == ("OPUS", "ogg"):  # It decodes to 48 kHz, and notes the rate it had.
        noted = int.from_bytes((codec.extradata or b"")[12:16], "little") or rate_hz
        rate_hz = next((hz for hz in (8000, 12000, 16000, 24000) if hz >= noted), rate_hz)
    subtype = "MPEG_LAYER_III" if subtype == "MP3" else subtype
    return FileFormat(rate_hz, codec.layout.nb_channels, subtype, _CONTAINERS.get(kind, ""))


def of_tracks(path: Path, container: InputContainer, max_hours: float) -> list[Track]:
    """Refuses a file that ends before it says it does."""
    kind, streams = container.format.name.partition(",")[0], tracks_of(container)
    if not streams:
        raise AudioError(path, "it has no sound that can be decoded. Leave it out.")
    stated_s = (container.duration or 0) / av.time_base
    if kind in ("mov", "matroska"):
        check_length(path, stated_s, max_hours)
    tracks = {stream.index: Track(stream, kind) for stream in streams}
    last, ends = None, [0] * len(container.streams)
    for packet in container.demux():
        if packet.size:
            last, end = packet, (packet.pts or 0) + (packet.duration or 0)
            ends[packet.stream_index] = max(ends[packet.stream_index], end)
        if track := tracks.get(packet.stream.index):
            track.add(packet)
    ends_s = [ends[s.index] * float(s.time_base or 0) for s in container.streams]
    is_cut = bool(last and last.is_corrupt and kind not in ("wav", "w64", "aiff"))  # A short read.
    if kind == "aac" and last:
        is_cut = frames_of(last) is None and not bytes(last).startswith((b"TAG", b"APETAGEX"))
    elif kind == "matroska":
        is_cut |= stated_s > max(ends_s) + 0.5
    for stream, track in zip(streams, tracks.values(), strict=True):
        tick = float(stream.time_base or 0)
        if kind == "mp3":
            with contextlib.suppress(mutagen.MutagenError):
                info = mp3.MP3(path).info  # Only a Xing or VBRI frame states a length.
                track.stated_s = info.length if info.bitrate_mode else 0.0  # type: ignore
        elif kind == "ogg" and last and last.stream_index == stream.index:
            position = _last_position(path, last.pos or 0)
            if track.format.subtype == "VORBIS":
                start = stream.start_time or 0  # A broadcast is joined long after its start.
                track.stated_s = (position - start * (start * tick > 1)) * tick
        elif kind in ("mov", "flac", "caf"):
            track.stated_s = (stream.duration or 0) * tick
        is_cut |= kind != "ogg" and track.stated_s > ends_s[stream.index] + 0.1
    if is_cut:
        raise AudioError(path, CUT_OFF)
    return list(tracks.values())


def _last_position(path: Path, start: int) -> int:
    """The count of samples on an Ogg file's last page, which is that at `start` or soon after."""
    with open(path, "rb") as file:
        file.seek(start)
        try:
            while not (page := ogg.OggPage(file)).last and file.peek(1):
                pass
        except (EOFError, ogg.error):
            raise AudioError(path, CUT_OFF) from None
    return page.position
