"""What a file holds beside its samples, how that gets into a new file, and what did not."""

import base64
import contextlib
import dataclasses
import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import av
import mutagen
import numpy as np
from av.stream import Disposition, Stream
from mutagen import flac, id3, mp3, mp4, ogg

from se_tf.audio.containers import chunks, demuxing, survey
from se_tf.media import boxes

# Tags that describe one encoding of the sound, and would be wrong for another.
_PASSING = re.compile(
    r"encoder|m.*r_(brand|version)$|compatible_brands|handler_name|vendor_id|duration|itunsmpb|bps"
    r"|number_of_|_statistics|waveformatextensible",
    re.IGNORECASE,
)
# FFmpeg reads these as tags, chapters or the layout, so they are named as such.
_READ_CHUNKS = {
    b"id3 ",
    b"ID3 ",
    b"cue ",
    b"(c) ",
    *b"idx1 LIST bext NAME AUTH ANNO info chan CHAN".split(),
}
_SPEAKERS = "FL FR FC LFE BL BR FLC FRC BC SL SR TC TFL TFC TFR TBL TBC TBR".split()
# What field recorders call the tracks of a stereo, mid-side or surround microphone, or of a mix.
_SPEAKER_NAME = re.compile(rb"(?i)(^|mix|[\W_])([LRCMSWXYZ]|[LR]s|LFE|left|right|mid|side)\s*$")
_LAYOUTS = dict(enumerate("mono stereo 3.0 quad 5.0 5.1 6.1 7.1".split(), 1))
# PyAV gives a byte that is not UTF-8 as a lone surrogate. Windows's programs write such tags.
_STRAY_BYTES = {0xDC00 + n: bytes([n]).decode("cp1252", "replace") for n in range(128, 256)}
_VORBIS_NAMES = {"track": "tracknumber", "disc": "discnumber", "album_artist": "albumartist"}


@dataclasses.dataclass(frozen=True)
class Cover:
    mime_type: str
    content: bytes


@dataclasses.dataclass(frozen=True)
class Source:
    """What FFmpeg finds in a file. A pipe has none of it, and nor do a few old formats."""

    path: Path | None = None
    is_mp4: bool = False
    has_quicktime_pcm: bool = False
    tags: Mapping[str, str] = dataclasses.field(default_factory=dict)
    chapters: list[Any] = dataclasses.field(default_factory=list)
    covers: tuple[Cover, ...] = ()
    layouts: tuple[str, ...] = ()  # Of each track; empty where it states none.
    contents: tuple[tuple[str, object], ...] = ()  # Each thing's name for users, and its value.
    texts: tuple[tuple[str, str], ...] = ()  # Likewise, but one may stand for two that are equal.

    def layout(self, track: int, channels: int) -> str:
        return (self.layouts[track] if self.layouts else "") or usual_layout(channels)

    @property
    def speaker_mask(self) -> int:
        """The first track's layout, as WAV stores it."""
        names = (
            [c.name for c in av.AudioLayout(self.layouts[0]).channels]
            if any(self.layouts[:1])
            else []
        )
        return sum(1 << _SPEAKERS.index(name) for name in names if name in _SPEAKERS)

    def bit_rate(self, track: int) -> int:
        """Measured, as many headers state none. 0 if it is not known."""
        return self._bit_rates[track] if self.layouts else 0

    @functools.cached_property
    def _bit_rates(self) -> list[int]:
        assert self.path
        with demuxing.open_container(self.path) as container:
            tracks = survey.tracks_of(container)
            sizes, seconds = np.zeros((2, len(container.streams)))
            for packet in container.demux(tracks):
                sizes[packet.stream.index] += packet.size
                seconds[packet.stream.index] += float(
                    (packet.duration or 0) * (packet.time_base or 0)
                )
            measured = 8 * sizes / np.where(seconds > 0, seconds, np.inf)
            # Vorbis's encoder is set by the nominal rate.
            nominal = [
                t.codec_context.name == "vorbis" and t.codec_context.bit_rate for t in tracks
            ]
            return [n or round(measured[t.index]) for n, t in zip(nominal, tracks, strict=True)]


def usual_layout(channels: int) -> str:
    return _LAYOUTS.get(channels, f"{channels} channels")


def is_cover(stream: Stream) -> bool:
    return Disposition.attached_pic in stream.disposition


def readable(text: str) -> str:
    return text.translate(_STRAY_BYTES)


def still_true(tags: Mapping[str, str]) -> dict[str, str]:
    kept = (key for key in tags if not _PASSING.match(key) and tags[key] not in ("", "und"))
    return {readable(key): readable(tags[key]) for key in kept}


def read(path: Path) -> Source:
    extras = [c.name for c in chunks.extras(path) if c.name not in _READ_CHUNKS]
    contents: list[tuple[str, object]] = [(f"the chunk {n.decode().strip()}", n) for n in extras]
    with contextlib.suppress(av.FFmpegError), demuxing.open_container(path) as container:
        tracks, tags = survey.tracks_of(container), still_true(container.metadata)
        if container.format.name == "ogg" and tracks:
            tags |= still_true(tracks[0].metadata)
        covers = []
        for stream in filter(is_cover, container.streams):
            kind = stream.codec_context.name.replace("mjpeg", "jpeg")
            # Covers are the first packets.
            with demuxing.open_container(path) as again:
                content = bytes(next(again.demux(again.streams[stream.index])))
            covers.append(Cover(f"image/{kind}", content))
        layouts = [track.codec_context.layout.name for track in tracks]
        layouts = [re.sub(r"^\d+ channels$", "", name) for name in layouts]
        chapters: list[Any] = container.chapters()
        for chapter in chapters:
            chapter["metadata"] = still_true(chapter.get("metadata", {}))
        is_mp4 = container.format.name.startswith("mov")
        described = boxes.descriptions(path) if is_mp4 else []
        kinds = dict(enumerate(description[:4] for description in described))
        with open(path, "rb") as file:  # Matroska has the same record, near its start.
            described += [file.read(1 << 14)] * container.format.name.startswith("matroska")
        if re.search(rb"dv[cvw]C", b"".join(described)):
            contents.append(("the Dolby Vision record", "dvcC"))
        texts = [(f"the tag {key}", value.strip()) for key, value in tags.items()]
        contents += [("cover art", cover.content) for cover in covers]
        contents += [("chapters or markers", len(chapters))] * bool(chapters)
        for stream in container.streams:
            # MP4 stores chapters and timecode as tracks, which its muxer makes anew.
            is_made_anew = stream.type == "data" and kinds.get(stream.index) in (b"text", b"tmcd")
            if not (is_cover(stream) or is_made_anew):
                title = {"audio": "a further audio track", "video": "the video"}.get(stream.type)
                contents.append((title or f"{stream.type} stream {stream.index}", stream.type))
            is_video = isinstance(stream, av.VideoStream) and not is_cover(stream)
            if is_video and (shape := stream.sample_aspect_ratio or 1) != 1:  # type: ignore
                contents.append(("the picture's aspect ratio", f"{float(shape):.2f}"))
            if "timecode" in stream.metadata and stream.type == "video":
                texts.append(("the timecode", stream.metadata["timecode"]))
        for name in (name for name in layouts if name not in ("", "mono", "stereo")):
            contents.append((f"the channel layout {name}", name.replace("(side)", "")))
        has_quicktime_pcm = any(
            t.codec_context.name.startswith("pcm") and kinds.get(t.index) not in (b"ipcm", b"fpcm")
            for t in tracks * is_mp4
        )
        details = tuple(covers), tuple(layouts), tuple(contents), tuple(texts)
        return Source(path, is_mp4, has_quicktime_pcm, tags, chapters, *details)
    return Source(path, contents=tuple(contents))


def is_one_scene(path: Path, track: int, channels: int) -> bool:
    """Whether a track is stereo or surround, and not a recorder's microphones side by side."""
    names = re.findall(rb"(?is)<TRACK>.*?<NAME>(.*?)</NAME>", chunks.content(path, b"iXML"))
    if not all(map(_SPEAKER_NAME.search, filter(None, names))):
        return False
    return channels == 2 or any(read(path).layouts[track:][:1])


def lost(source: Source, target: Path) -> list[str]:
    """Names what `target` lacks. Formats have their own names for a tag, so values are compared."""
    written = read(target)
    names = [
        name
        for name, text in source.texts
        if all(text != kept_text for _, kept_text in written.texts)
    ]
    kept = [value for _, value in written.contents] + ["audio"] * (not written.layouts)
    for name, value in source.contents:
        if value in kept:
            kept.remove(value)
        else:
            names.append(name)
    return list(dict.fromkeys(names))


def carry(source: Source, target: Path) -> None:
    """Between files of one kind, tags are copied as they are, with those that FFmpeg skips."""
    if source.path is None:
        return
    new, old = _tagged(target), _tagged(source.path)
    if isinstance(new, mp3.MP3) and isinstance(old, mp3.MP3) and old.tags:
        for key in [key for key in old.tags if "iTunSMPB" in key or key == "MLLT"]:
            del old.tags[key]
        if version := 3 * (old.tags.version < (2, 4)):  # Windows reads no later one.
            old.tags.update_to_v23()
        old.tags.save(target, id3.ID3v1SaveOptions.REMOVE, version or 4)
    elif (
        isinstance(new, mp4.MP4)
        and isinstance(old, mp4.MP4)
        and old.tags
        and not _has_video(source)
    ):
        new.update({key: value for key, value in old.tags.items() if "iTunSMPB" not in key})
        new.save()
    elif isinstance(new, flac.FLAC | ogg.OggFileType):
        _carry_comments(source, old, new)


def _has_video(source: Source) -> bool:
    return any(value == "video" for _, value in source.contents)


def _tagged(path: Path) -> Any:
    with contextlib.suppress(mutagen.MutagenError), open(path, "rb") as file:
        parsed = mutagen.File(file)
        if parsed is not None:
            parsed.filename = str(path)
        return parsed
    return None


def _carry_comments(source: Source, old: Any, new: Any) -> None:
    if isinstance(old, flac.FLAC | ogg.OggFileType):
        texts = {key.upper(): text for key, text in source.tags.items()}
        stored: list[tuple[str, str]] = list(old.tags or ())
        comments = [  # mutagen has lost the letters that were not UTF-8.
            (key, texts.get(key.upper(), text) if "\ufffd" in text else text)
            for key, text in stored
        ]
    else:
        names = {key: _VORBIS_NAMES.get(key.lower(), key).upper() for key in source.tags}
        comments = [(names[key], value) for key, value in source.tags.items()]
        for number, chapter in enumerate(source.chapters):
            minutes, seconds = divmod(round(float(chapter["start"] * chapter["time_base"]), 3), 60)
            start = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
            comments += [(f"CHAPTER{number:03}", start)]
            comments += [(f"CHAPTER{number:03}NAME", chapter["metadata"].get("title", ""))]
    wave_tags = [
        (key, value) for key, value in new.tags or () if key.upper().startswith("WAVEFORMAT")
    ]
    is_flac, picture_key = isinstance(new, flac.FLAC), "METADATA_BLOCK_PICTURE"
    has_pictures = any(key.upper() == picture_key for key, _ in comments)
    if is_flac:  # Its muxer has stored the covers.
        comments = [(key, value) for key, value in comments if key.upper() != picture_key]
        if isinstance(old, flac.FLAC) and old.cuesheet:
            new.metadata_blocks.append(old.cuesheet)
    for cover in () if is_flac or has_pictures else source.covers:
        picture = flac.Picture()
        picture.type, picture.mime, picture.data = 3, cover.mime_type, cover.content
        comments.append((picture_key, base64.b64encode(picture.write()).decode()))
    if new.tags is None:
        new.add_tags()
    is_valid = re.compile(r"[ -<>-}]+").fullmatch
    new.tags[:] = wave_tags + [(k, v) for k, v in comments if is_valid(k) and not _PASSING.match(k)]
    new.save()
