"""Rooms and microphones, as convolutions in the graph. Audio is float32 [..., samples]."""

import math

import numpy as np
import tensorflow as tf

from se_tf.settings import SAMPLE_RATE_HZ

_FILTER_TAPS = 128  # The slowest pole that is drawn, at radius 0.83, has decayed by 200 dB.
_BAND_REACH, _BAND_BETA = 255, 9.0  # A Kaiser window: edges 180 Hz wide, and 90 dB down beyond.


def convolve(audio: tf.Tensor, responses: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Convolves causally, and keeps each row's first `lengths` samples with zeros after them."""
    width = tf.shape(audio)[-1]
    needed = tf.cast(width + tf.shape(responses)[-1], tf.float64)
    size = [2 ** tf.cast(tf.math.ceil(tf.math.log(needed) / math.log(2)), tf.int32)]
    spectrum = tf.signal.rfft(audio, size) * tf.signal.rfft(responses, size)
    result = tf.signal.irfft(spectrum, size)[..., :width]
    return tf.ensure_shape(result * tf.sequence_mask(lengths, width, tf.float32), audio.shape)


def filtered(audio: tf.Tensor, coefficients: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Applies (1 + b1/z + b2/z²) / (1 + a1/z + a2/z²), given as [..., 4]."""
    ones = tf.ones_like(coefficients[..., :1])
    numerator, denominator = (
        tf.signal.rfft(tf.concat([ones, pair], -1), [_FILTER_TAPS])
        for pair in tf.split(coefficients, 2, axis=-1)
    )
    responses = tf.signal.irfft(numerator / denominator, [_FILTER_TAPS])
    chosen = tf.reduce_any(coefficients != 0, axis=-1, keepdims=True)
    return tf.where(chosen, convolve(audio, responses, lengths), audio)


def band_passed(audio: tf.Tensor, edges_hz: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Keeps what lies between each row's edges [rows, 2], with no delay. Zeros keep everything."""
    taps = np.arange(-_BAND_REACH, _BAND_REACH + 1, dtype=np.float32)
    edges = edges_hz[..., None] * (2 / SAMPLE_RATE_HZ)
    lowpasses = tf.where(taps == 0, edges, tf.sin(math.pi * taps * edges) / (math.pi * taps))
    window = np.kaiser(len(taps), _BAND_BETA).astype(np.float32)
    responses = (lowpasses[:, 1] - lowpasses[:, 0]) * window
    late = convolve(tf.pad(audio, [[0, 0], [0, _BAND_REACH]]), responses, lengths + _BAND_REACH)
    return tf.ensure_shape(tf.where(edges[:, 1] > 0, late[:, _BAND_REACH:], audio), audio.shape)


def reverberated(audio: tf.Tensor, responses: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Each response starts at its direct sound, which gets a gain of 1. Zeros leave a row dry."""
    direct = responses[..., :1]
    wet = convolve(audio, tf.math.divide_no_nan(responses, direct), lengths)
    return tf.where(direct != 0, wet, audio)


def clipped(audio: tf.Tensor, depth_db: tf.Tensor) -> tf.Tensor:
    """Cuts off the top `depth_db` [...] of each row's peak, as an overdriven input does."""
    ceiling = tf.reduce_max(tf.abs(audio), -1, keepdims=True) * 10 ** (-depth_db[..., None] / 20)
    return tf.clip_by_value(audio, -ceiling, ceiling)
