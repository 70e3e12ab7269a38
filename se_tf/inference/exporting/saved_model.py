"""TensorFlow's SavedModel, for every model."""

from pathlib import Path

import tensorflow as tf

from se_tf.backend import kernels
from se_tf.inference.exporting import signatures
from se_tf.models.base import Model


def write(model: Model, path: Path) -> None:
    module = tf.Module()
    module.weights = [weight.value for weight in model.weights]
    offered = {"serving_default": signatures.whole(model, kernels.Kernels())}
    if model.hop_samples:
        offered["stream"] = signatures.streaming(model, kernels.Kernels())
    tf.saved_model.save(module, str(path), offered)
