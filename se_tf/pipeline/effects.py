"""Rooms and microphones, as convolutions in the graph. Audio is float32 [..., samples]."""

import math

import tensorflow as tf

_FILTER_TAPS = 128  # The slowest pole that is drawn, at radius 0.83, has decayed by 200 dB.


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


def reverberated(audio: tf.Tensor, responses: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Each response starts at its direct sound, which gets a gain of 1. Zeros leave a row dry."""
    direct = responses[..., :1]
    wet = convolve(audio, tf.math.divide_no_nan(responses, direct), lengths)
    return tf.where(direct != 0, wet, audio)


def clipped(audio: tf.Tensor, depth_db: tf.Tensor) -> tf.Tensor:
    """Cuts off the top `depth_db` [...] of each row's peak, as an overdriven input does."""
    ceiling = tf.reduce_max(tf.abs(audio), -1, keepdims=True) * 10 ** (-depth_db[..., None] / 20)
    return tf.clip_by_value(audio, -ceiling, ceiling)
