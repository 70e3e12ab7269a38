"""Reads a part of a file: by seeking where that is exact, and else from one pass of the decoder."""

import collections
import contextlib
import dataclasses
import math
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from se_tf.audio import reading
from se_tf.audio.sound import CUT_OFF, AudioError, FileFormat, Sound, within_limits

_BLOCK_SAMPLES = 1 << 18
_OVERSHOOT_S = 0.5  # Manifests round their times, and Kaldi's tools allow this much too.
_OPEN_SPOOLS = 32  # One for each thread that may be decoding.


@dataclasses.dataclass(frozen=True, order=True)
class Segment:
    """It stands for its file wherever a path is asked for."""

    path: Path
    start_s: float = 0.0
    end_s: float = math.inf
    channel: int = -1  # From 0. The default is all of them.

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        """Its times are written as in a URL's media fragment."""
        end = f",{self.end_s:.10g}" if self.end_s < math.inf else ""
        channel = f"&channel={self.channel}" if self.channel >= 0 else ""
        return f"{self.path}#t={self.start_s:.10g}{end}{channel}"


Audio = Path | Segment


def in_reading_order(source: Audio) -> Segment:
    """A key to sort by, so that each compressed file is decoded once."""
    return source if isinstance(source, Segment) else Segment(source)


class _Spool:
    """A compressed file, decoded into a temporary one as far as it has been asked for."""

    def __init__(self, path: Path) -> None:
        stack = contextlib.ExitStack()
        weakref.finalize(self, stack.close)
        self.sound = stack.enter_context(reading.opened_tracks(path, math.inf))[0]
        self._file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._lock, self._decoded, self._fault = threading.Lock(), 0, list[AudioError]()

    def read(self, first: int, count: int) -> np.ndarray:
        channels = self.sound.format.channels
        with self._lock:
            self._file.seek(0, os.SEEK_END)
            try:
                while self._decoded < first + count:
                    block = next(self.sound.blocks)
                    self._decoded += len(block)
                    self._file.write(np.ascontiguousarray(block, np.float32).data)
            except AudioError as error:
                self._fault.append(error)
                raise
            except StopIteration:
                if self._fault:
                    raise self._fault[0] from None
            self._file.seek(4 * channels * first)
            content = self._file.read(4 * channels * count)
        return np.frombuffer(content, np.float32).reshape(-1, channels)


_spools: collections.OrderedDict[tuple[object, ...], _Spool] = collections.OrderedDict()
_spools_lock = threading.Lock()


def _spool_of(path: Path) -> _Spool:
    status = path.stat()
    key = path, status.st_size, status.st_mtime_ns, os.getpid()
    with _spools_lock:
        _spools[key] = _spools.pop(key) if key in _spools else _Spool(path)
        if len(_spools) > _OPEN_SPOOLS:
            _spools.popitem(last=False)
        return _spools[key]


def forget_decoded() -> None:
    """Frees the temporary files of the compressed files whose segments were read."""
    with _spools_lock:
        _spools.clear()


@contextlib.contextmanager
def opened(source: Audio) -> Iterator[Sound]:
    """Yields the first audio track of a file, or a segment of that."""
    if not isinstance(source, Segment):
        with reading.opened_tracks(source) as sounds:
            yield sounds[0]
        return
    with contextlib.ExitStack() as stack:
        if file := reading.seekable_file(source.path, stack):

            def read(first: int, count: int) -> np.ndarray:
                try:
                    file.seek(min(first, file.frames))
                    return file.read(count, "float32", True)
                except soundfile.LibsndfileError:
                    raise AudioError(source.path, CUT_OFF) from None

            whole = reading.pcm_sound(source.path, file)
        else:
            spool = _spool_of(source.path)
            whole, read = spool.sound, spool.read
        first, last = _bounds(source, whole)
        kept = slice(None) if source.channel < 0 else slice(source.channel, source.channel + 1)
        starts = range(first, last, _BLOCK_SAMPLES)
        blocks = (read(at, min(_BLOCK_SAMPLES, last - at))[:, kept] for at in starts)
        layout: FileFormat = whole.format
        if source.channel >= 0:
            layout = dataclasses.replace(layout, channels=1)
        yield within_limits(source.path, Sound(layout, last - first, filter(len, blocks)))


def _bounds(segment: Segment, whole: Sound) -> tuple[int, int]:
    rate_hz, seconds = whole.format.rate_hz, whole.frames / whole.format.rate_hz
    if segment.start_s >= seconds or seconds + _OVERSHOOT_S < segment.end_s < math.inf:
        raise AudioError(
            segment.path, f"the file ends at {seconds:.2f} s. Give the segment's times in seconds."
        )
    if segment.channel >= whole.format.channels:
        cause = f"it has {whole.format.channels} channel(s). Count audio_channel from 0."
        raise AudioError(segment.path, cause)
    return round(segment.start_s * rate_hz), round(min(segment.end_s, seconds) * rate_hz)
