"""Applies one effect to the rows of a batch that were chosen for it."""

import tensorflow as tf

from se_tf.pipeline.mixing.effects.base import Drawn, Effect


def applied(effect: Effect, audio: tf.Tensor, lengths: tf.Tensor, drawn: Drawn) -> tf.Tensor:
    """Padding, and the rows that were not chosen, stay as they are."""
    extents = lengths * tf.cast(drawn["chosen"], tf.int64)

    def changed(audio: tf.Tensor, lengths: tf.Tensor, extents: tf.Tensor, own: Drawn) -> tf.Tensor:
        result = tf.ensure_shape(effect.apply(audio, lengths, own), audio.shape)
        is_changed = tf.sequence_mask(extents, tf.shape(audio)[1])
        return tf.ensure_shape(tf.where(is_changed, result, audio), audio.shape)

    everything = (audio, lengths, extents, drawn)
    if effect.takes_batches:
        return changed(*everything)

    def alone(row: tf.Tensor) -> tf.Tensor:
        return changed(*tf.nest.map_structure(lambda x: tf.gather(x, [row]), everything))[0]

    def all_chosen() -> tf.Tensor:
        results = tf.map_fn(
            alone, rows[:, 0], parallel_iterations=1, fn_output_signature=tf.float32
        )
        return tf.tensor_scatter_nd_update(audio, rows, results)

    rows = tf.where(extents > 0)
    return tf.ensure_shape(tf.cond(tf.size(rows) > 0, all_chosen, lambda: audio), audio.shape)
