"""Works out from a track's timestamps where its decoded packets belong.

Timestamps differ from a count of samples in three ways. They jump, where clips were joined or
packets lost: that is a step. They drift, where a recorder's clock was not its sound card's: that is
a stretch. And they jitter, which is ignored.
"""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

_LASTING_S = 0.5  # Jitter comes back within this time, and a step does not.
_MOST_OVERLAP_S = 0.5  # A longer way back is a clock that started again.
# A clock's speed is measured over this time, or one so long that jitter changes it by no more.
_SPAN_S, _MOST_WOW = 2.0, 0.0005
_MOST_STRETCH = 0.1


@dataclasses.dataclass(frozen=True)
class Timeline:
    steps_s: np.ndarray  # After each packet: a gap to fill or, if negative, an overlap to cut.
    # Moments of the sound after its steps, and when each is due. Empty if the clocks agree.
    moments_s: np.ndarray
    due_s: np.ndarray
    seconds: float


def plan(starts_s: np.ndarray, lengths_s: np.ndarray, least_step_s: float) -> Timeline:
    """Takes each packet's timestamp, and the length of the sound that it holds."""
    if not len(starts_s):
        return Timeline(starts_s, starts_s, starts_s, 0.0)
    lateness = starts_s - (np.cumsum(lengths_s) - lengths_s)
    steps = _steps(lateness, max(round(_LASTING_S / lengths_s.mean()), 1), least_step_s)
    drift = lateness - (np.cumsum(steps) - steps)
    steps[steps < -_MOST_OVERLAP_S] = 0
    for packet in np.flatnonzero(steps < 0)[::-1]:  # A codec's padding and priming go first.
        if packet and (excess := lengths_s[packet] + steps[packet]) < 0:
            steps[packet] -= excess
            steps[packet - 1] += excess
    ends = np.cumsum(np.maximum(lengths_s + steps, 0))
    moments, offsets = _smoothed(np.append(0, ends[:-1]), drift, ends[-1], least_step_s / 2)
    return Timeline(steps, moments, moments + offsets, ends[-1] + offsets.max(initial=0))


def _steps(lateness: np.ndarray, window: int, least_s: float) -> np.ndarray:
    windows = sliding_window_view(np.pad(lateness, window - 1, "edge"), window)
    lows, highs, count = windows.min(axis=1), windows.max(axis=1), len(lateness) - 1
    gaps, overlaps = lows[window:] - highs[:count], lows[:count] - highs[window:]
    changes = np.diff(lateness)
    least_s = max(least_s, 3 * np.median(np.abs(changes)) if count else 0)
    is_step = (np.maximum(gaps, overlaps) > least_s) | (np.abs(changes) > 10 * least_s)
    return np.append(np.where(is_step, changes, 0), 0)


def _smoothed(
    starts: np.ndarray, drift: np.ndarray, end: float, least_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """A line through the middle of each span, from 0 to `end`, unless it is level."""
    if len(starts) < 8:
        return np.zeros(0), np.zeros(0)
    jitter_s = np.median(np.abs(np.diff(drift, 2))) / 2
    count = np.clip(int(end / max(_SPAN_S, jitter_s / _MOST_WOW)), 2, len(starts) // 4)
    moments, offsets = (
        np.array([span.mean() for span in np.array_split(x, count)]) for x in (starts, drift)
    )
    if np.ptp(offsets) <= max(least_s, jitter_s):
        return np.zeros(0), np.zeros(0)
    slopes = (np.diff(offsets) / np.maximum(np.diff(moments), 1e-3)).clip(
        -_MOST_STRETCH, _MOST_STRETCH
    )
    moments = np.array([0, *moments[1:-1], end])
    return moments, np.append(0, np.cumsum(slopes * np.diff(moments)))


def stretched(
    pieces: Iterable[np.ndarray], timeline: Timeline, rate_hz: int, channels: int
) -> Iterator[np.ndarray]:
    """Resamples short pieces of float32 [samples, channels] to the timestamps' clock."""
    speeds = np.diff(timeline.moments_s) / np.diff(timeline.due_s)
    stream, done = soxr.ResampleStream(1 + 2 * _MOST_STRETCH, 1, channels, vr=True), 0
    for piece in pieces:
        span = np.searchsorted(timeline.due_s[1:-1], done / rate_hz)
        stream.set_io_ratio(speeds[span], 1)
        done += len(output := stream.resample_chunk(piece))
        yield output
    yield stream.resample_chunk(np.zeros((0, channels), np.float32), last=True)
