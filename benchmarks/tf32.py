"""What TF32 does to the shipped model's matrix products outside its network, by rounding on a CPU.

python -m benchmarks.tf32
"""

from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from se_tf import audio
from se_tf.backend import runtime
from se_tf.cli import command
from se_tf.models import checkpoints

_DROPPED_BITS = 13  # Of float32's 23.


def main() -> None:
    command.ScriptParser(__doc__).parse_args()
    runtime.start()
    import keras
    import tensorflow as tf

    from se_tf.inference import keras_network

    @tf.custom_gradient
    def rounded(x: tf.Tensor) -> Any:
        bits = (tf.bitcast(x, tf.int32) + (1 << _DROPPED_BITS - 1)) & -(1 << _DROPPED_BITS)
        return tf.bitcast(bits, tf.float32), lambda upstream: rounded(upstream)

    def in_tf32(product: Any) -> Any:
        return lambda *given: product(
            *(x if isinstance(x, str) else rounded(tf.convert_to_tensor(x)) for x in given)
        )

    folder = checkpoints.CheckpointFolder(checkpoints.SHIPPED)
    model = keras_network.restore(folder, folder.read_spec(), folder.read_weights()[0])
    clean, noise = audio.read_channels(Path(__file__).parents[1] / "data/pair.wav")[0].T[:, None]
    noisy, lengths = tf.constant(clean + noise), tf.constant([clean.size])

    def results() -> list[np.ndarray]:
        with tf.GradientTape() as tape:
            loss = model.example_losses(noisy, tf.constant(clean), lengths, None)
        gradients = tape.gradient(loss, [weight.value for weight in model.trainable_weights])
        return [
            model.call(noisy).numpy(),
            loss.numpy(),
            np.concatenate([np.ravel(g) for g in gradients]),
        ]

    exact = results()
    products = {name: in_tf32(getattr(keras.ops, name)) for name in ("matmul", "einsum")}
    with mock.patch.multiple(keras.ops, **products):  # Keras's own layers do not look here.
        found = results()
    for name, wanted, own in zip(("output", "loss", "gradient"), exact, found, strict=True):
        print(f"The {name} changes by {np.linalg.norm(own - wanted) / np.linalg.norm(wanted):.3%}.")


if __name__ == "__main__":
    command.guarded(main)
