"""Moments within an example, in the graph, for the effects. Audio is float32 [rows, samples]."""

import math

from se_tf.backend import tf
from se_tf.backend.tf import Tensor


def sample_at(share: Tensor, lengths: Tensor) -> Tensor:
    """float32 [rows, 1]: the sample that lies this share of the way through each row."""
    return tf.floor(share * tf.cast(lengths, tf.float32))[:, None]


def samples_since(moment: Tensor, audio: Tensor) -> Tensor:
    return tf.range(tf.shape(audio)[1], dtype=tf.float32) - moment


def rising(since: Tensor, samples: float | Tensor) -> Tensor:
    """Goes smoothly from 0, where `since` is 0, to 1, where it is `samples`."""
    return tf.sin(math.pi / 2 * tf.clip_by_value(since / samples, 0, 1)) ** 2
