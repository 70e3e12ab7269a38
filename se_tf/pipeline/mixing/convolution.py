"""Convolutions in the graph, for the effects. Audio is float32 [rows, samples]."""

import math

import numpy as np
import tensorflow as tf

from se_tf.util import rates

_BAND_REACH, _BAND_BETA = 255, 9.0  # A Kaiser window: edges 180 Hz wide, and 90 dB down beyond.


def convolve(audio: tf.Tensor, responses: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Convolves causally, and keeps each row's first `lengths` samples with zeros after them."""
    width = tf.shape(audio)[-1]
    needed = tf.cast(width + tf.shape(responses)[-1], tf.float64)
    size = [2 ** tf.cast(tf.math.ceil(tf.math.log(needed) / math.log(2)), tf.int32)]
    spectrum = tf.signal.rfft(audio, size) * tf.signal.rfft(responses, size)
    result = tf.signal.irfft(spectrum, size)[..., :width]
    return tf.ensure_shape(result * tf.sequence_mask(lengths, width, tf.float32), audio.shape)


def band_passed(
    audio: tf.Tensor, low_hz: tf.Tensor, high_hz: tf.Tensor, lengths: tf.Tensor, rate_hz: int
) -> tf.Tensor:
    """Keeps what lies between each row's edges, with no delay."""
    reach = rates.scaled(_BAND_REACH, rate_hz)
    taps = np.arange(-reach, reach + 1, dtype=np.float32)
    edges = tf.stack([low_hz, high_hz], axis=1)[..., None] * (2 / rate_hz)
    lowpasses = tf.where(taps == 0, edges, tf.sin(math.pi * taps * edges) / (math.pi * taps))
    window = np.kaiser(len(taps), _BAND_BETA).astype(np.float32)
    responses = (lowpasses[:, 1] - lowpasses[:, 0]) * window
    return convolve(tf.pad(audio, [[0, 0], [0, reach]]), responses, lengths + reach)[:, reach:]
