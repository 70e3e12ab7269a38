"""Moments within an example, in the graph, for the effects. Audio is float32 [rows, samples]."""

import math

import tensorflow as tf


def sample_at(share: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """float32 [rows, 1]: the sample that lies this share of the way through each row."""
    return tf.floor(share * tf.cast(lengths, tf.float32))[:, None]


def samples_since(moment: tf.Tensor, audio: tf.Tensor) -> tf.Tensor:
    return tf.range(tf.shape(audio)[1], dtype=tf.float32) - moment


def rising(since: tf.Tensor, samples: float | tf.Tensor) -> tf.Tensor:
    """Goes smoothly from 0, where `since` is 0, to 1, where it is `samples`."""
    return tf.sin(math.pi / 2 * tf.clip_by_value(since / samples, 0, 1)) ** 2
