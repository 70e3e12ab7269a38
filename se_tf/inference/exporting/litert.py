"""LiteRT, for a causal model: one hop a call, with built-in operations alone and no loops."""

import math
import tempfile
from pathlib import Path

import keras
import tensorflow as tf

from se_tf.backend import kernels
from se_tf.inference.exporting import signatures
from se_tf.models.base import Model


class _OneFrame(kernels.Kernels):
    has_fft = False  # LiteRT has no inverse transform.

    def recur(
        self, layer: keras.layers.GRU, x: tf.Tensor, memory: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        memory, _ = layer.cell.call(x[0], [memory])
        return memory[None], memory

    def fading_sums(self, x: tf.Tensor, before: tf.Tensor, span_frames: int) -> tf.Tensor:
        return x + math.exp(-1 / span_frames) * before[:, None]


def write(model: Model, path: Path) -> None:
    module = tf.Module()
    module.weights = [weight.value for weight in model.weights]
    with tempfile.TemporaryDirectory() as folder:
        function = signatures.streaming(model, _OneFrame(), model.hop_samples)
        tf.saved_model.save(module, folder, function)
        path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(folder).convert())
