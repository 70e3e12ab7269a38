"""Applies one effect to the rows of a batch that were chosen for it."""

from collections.abc import Callable

import tensorflow as tf

from se_tf.pipeline.mixing.effects.base import Drawn


def applied(
    change: Callable[..., tf.Tensor], audio: tf.Tensor, lengths: tf.Tensor, drawn: Drawn
) -> tf.Tensor:
    """Each chosen row is changed alone, in a core's cache. Padding stays zero."""
    width = tf.shape(audio, tf.int64)[1]

    def alone(row: tf.Tensor) -> tf.Tensor:
        given, length, row_draws = tf.nest.map_structure(
            lambda x: tf.gather(x, row), (audio, lengths, drawn)
        )
        result = tf.reshape(tf.ensure_shape(change(given, length, row_draws), given.shape), [-1])
        padded = tf.pad(tf.slice(result, 0 * length, length), (width - length[:, None]) * [0, 1])
        return tf.ensure_shape(padded, audio.shape[1:])

    def all_chosen() -> tf.Tensor:
        results = tf.map_fn(alone, rows, parallel_iterations=1, fn_output_signature=tf.float32)
        return tf.tensor_scatter_nd_update(audio, rows, results)

    rows = tf.where(drawn["chosen"] & (lengths > 0))
    return tf.ensure_shape(tf.cond(tf.size(rows) > 0, all_chosen, lambda: audio), audio.shape)
