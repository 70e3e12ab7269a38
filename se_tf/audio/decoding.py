"""Turns a file into what a pipeline works on: one channel, at one rate."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import soxr

from se_tf.audio import resampling
from se_tf.audio.segments import Audio, opened
from se_tf.audio.sound import Sound
from se_tf.util.rates import DEFAULT_RATE_HZ

# Channels cancel if their sum has less than this share of their energy. Unrelated ones keep it all.
CANCELLING_SHARE = 0.1


def _max_length(sound: Sound, rate_hz: int) -> int:
    return math.ceil(sound.frames * rate_hz / sound.format.rate_hz)


def max_decoded_length(path: Audio, rate_hz: int = DEFAULT_RATE_HZ) -> int:
    """An upper bound on `len(read_mono(path, rate_hz))`, without decoding it all."""
    with opened(path) as sound:
        return _max_length(sound, rate_hz)


def read_mono(
    path: Audio, rate_hz: int = DEFAULT_RATE_HZ, through: Callable[[Sound], Sound] = lambda x: x
) -> np.ndarray:
    """Returns float32 [samples], the mean of the channels that come `through`.

    If that would cancel them, those in opposite phase to the first loud one are inverted first.
    """
    with opened(path) as source:
        if (sound := through(source)).format.channels == 1:
            return decode_channel(sound, rate_hz)
        products = np.zeros((sound.format.channels, sound.format.channels))

        def means() -> Iterator[np.ndarray]:
            for block in sound.blocks:
                products[:] += block.T @ block
                yield block.mean(axis=1)

        samples = _joined(means(), sound, rate_hz)
    if products.sum() >= CANCELLING_SHARE * products.trace():
        return samples
    first_loud = np.argmax(products.diagonal() >= products.diagonal().max() / 4)
    signs = np.where(products[first_loud] < 0, np.float32(-1), np.float32(1))
    with opened(path) as sound:
        return _joined(((b * signs).mean(axis=1) for b in through(sound).blocks), sound, rate_hz)


def decode_channel(sound: Sound, rate_hz: int = DEFAULT_RATE_HZ) -> np.ndarray:
    """Returns the samples of a mono sound."""
    return _joined((block[:, 0] for block in sound.blocks), sound, rate_hz)


def _joined(blocks: Iterator[np.ndarray], sound: Sound, rate_hz: int) -> np.ndarray:
    samples, filled = np.empty(_max_length(sound, rate_hz), np.float32), 0
    for block in resampling.to_one_rate(((sound.format.rate_hz, b) for b in blocks), rate_hz):
        samples[filled : filled + len(block)] = block
        filled += len(block)
    return samples[:filled]


def resample(samples: np.ndarray, from_hz: int, to_hz: int) -> np.ndarray:
    """Resamples along the first axis, without delay."""
    return samples if from_hz == to_hz else soxr.resample(samples, from_hz, to_hz)
