"""Tells, for every 128 ms of a sound, whether it holds speech, music, applause or timecode.

A small network does that from the sound's spectrum. `recipes/passages` trains it.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator

import numpy as np
import soxr

from se_tf import audio
from se_tf.models import checkpoints

KINDS = ("speech", "music", "applause", "timecode")
RATE_HZ, HOP_SAMPLES, HOPS_PER_STEP = 16000, 512, 4
STEP_SECONDS = HOPS_PER_STEP * HOP_SAMPLES / RATE_HZ
BANDS, _QUARTERS = 96, 4
PATH = checkpoints.SHIPPED / "passages" / "classifier.onnx"
_LEVEL_HOPS = 63  # Levels are taken against the mean of these 2 s, so the gain does not matter.
_RANGE = 1e-6
_MARGIN_STEPS, _PIECE_STEPS = 28, 480  # The network and that mean reach 3.3 s to each side.


@functools.cache
def _bands() -> np.ndarray:
    """Returns triangles [bin, band], 20 Hz apart at the bottom and a semitone at 1 kHz."""
    hz = np.fft.rfftfreq(2 * HOP_SAMPLES, 1 / RATE_HZ)
    centres = np.geomspace(40 + 500, 7600 + 500, BANDS) - 500
    return np.stack([np.interp(hz, centres, row, 0, 0) for row in np.eye(BANDS)], 1).astype("f4")


def powers(samples: np.ndarray) -> np.ndarray:
    """Returns float32 [hop, BANDS + 4] for 16 kHz samples, with one hop fewer than they hold.

    The last four are the treble's power in each quarter of the hop, which shows single claps.
    """
    hops = samples[: len(samples) // HOP_SAMPLES * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)
    frames = np.concatenate([hops[:-1], hops[1:]], axis=1)
    spectrum = np.fft.rfft(frames * np.hanning(2 * HOP_SAMPLES).astype(np.float32))
    middles = np.diff(frames[:, HOP_SAMPLES // 2 : 3 * HOP_SAMPLES // 2 + 1])
    quarters = np.square(middles).reshape(len(frames), _QUARTERS, -1).sum(axis=2)
    bands = (np.square(spectrum.real) + np.square(spectrum.imag)).astype(np.float32) @ _bands()
    return np.concatenate([bands, quarters], axis=1)


def features(power: np.ndarray) -> np.ndarray:
    """Returns the network's input, float32 [hop, band, 3], from `powers`."""
    edge = _LEVEL_HOPS // 2
    level = np.pad(power[:, :BANDS].mean(axis=1, dtype=np.float64), edge, "symmetric")
    level = np.convolve(level, np.full(_LEVEL_HOPS, 1 / _LEVEL_HOPS), "valid") + 1e-16
    logs = np.log10(power / level[:, None].astype(np.float32) + np.float32(_RANGE))
    result = np.empty((len(power), BANDS, 3), np.float32)
    result[..., 0] = logs[:, :BANDS] / 2 + 1
    result[..., 1] = np.diff(logs[:, :BANDS], axis=0, prepend=logs[:1, :BANDS])
    result[..., 2] = 2 * np.ptp(logs[:, BANDS:], axis=1, keepdims=True)
    return result


@dataclasses.dataclass(frozen=True)
class Heard:
    chances: np.ndarray  # float32 [step, channel, kind].
    powers: np.ndarray  # float32 [step, channel], on a scale of their own.


@functools.cache
def _session() -> Callable[[np.ndarray], np.ndarray]:
    from se_tf.inference.onnx_network import session_of

    session = session_of(PATH)
    return lambda inputs: session.run(None, {"features": inputs[None]})[0][0]


def _powers_of(sound: audio.Sound) -> Iterator[np.ndarray]:
    """Yields [hop, channel, value]. The hop n is centred on the sample 512 n + 256."""
    rate_hz, channels = sound.format.rate_hz, sound.format.channels
    stream = soxr.ResampleStream(rate_hz, RATE_HZ, channels, quality="MQ")
    held = np.zeros((HOP_SAMPLES // 2, channels), np.float32)

    def resampled() -> Iterator[np.ndarray]:
        yield from map(stream.resample_chunk, map(np.ascontiguousarray, sound.blocks))
        yield stream.resample_chunk(held[:0], last=True)
        yield np.zeros((HOPS_PER_STEP * HOP_SAMPLES, channels), np.float32)

    for block in resampled():
        held = np.concatenate([held, block])
        if (count := len(held) // HOP_SAMPLES - 1) > 0:
            yield np.stack([powers(channel) for channel in held.T], axis=1)
            held = held[count * HOP_SAMPLES :]


def listen(sound: audio.Sound) -> Heard:
    """Reads the whole sound, and holds a minute of its spectrum at a time."""
    chances, levels, before = [], [], 0
    held = np.zeros((0, sound.format.channels, BANDS + _QUARTERS), np.float32)

    def classify(steps: int, kept: slice) -> None:
        piece = held[: steps * HOPS_PER_STEP]
        each = [_session()(features(piece[:, n])) for n in range(piece.shape[1])]
        chances.append(np.stack(each, axis=1)[kept])
        totals = piece[..., :BANDS].sum(axis=2).reshape(steps, HOPS_PER_STEP, -1)
        levels.append(totals.mean(axis=1)[kept])

    for power in _powers_of(sound):
        held = np.concatenate([held, power])
        while len(held) >= _PIECE_STEPS * HOPS_PER_STEP:
            classify(_PIECE_STEPS, slice(before, -_MARGIN_STEPS))
            held, before = held[(_PIECE_STEPS - 2 * _MARGIN_STEPS) * HOPS_PER_STEP :], _MARGIN_STEPS
    classify(max(len(held) // HOPS_PER_STEP, 1), slice(before, None))
    return Heard(np.concatenate(chances), np.concatenate(levels))
