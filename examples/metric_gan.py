"""A plug-in after MetricGAN (Fu et al., 2019): a critic learns to predict PESQ, and trains a mask.

se-tf train --flagfile data/demo.flags --plugins examples/metric_gan.py --model example_gan \\
  --select_by pesq --epochs 5 --checkpoint_dir runs/gan
"""

from typing import Any

import keras
import numpy as np
import pesq
import tensorflow as tf
from keras import ops

import se_tf

FRAME, HOP = 512, 256


def spectrum(samples: Any) -> tuple[Any, Any]:
    return ops.stft(ops.pad(samples, ((0, 0), (FRAME, FRAME))), FRAME, HOP, FRAME, center=False)


def levels(real: Any, imaginary: Any) -> Any:
    return ops.log(real * real + imaginary * imaginary + 1e-6)


class Masker(se_tf.Model):
    def __init__(self, rate_hz: int) -> None:
        super().__init__(rate_hz)
        self.body = keras.Sequential(
            [
                keras.layers.BatchNormalization(momentum=0.9),
                keras.layers.Conv1D(128, 5, padding="same", activation="relu"),
                keras.layers.Dropout(0.1),
                keras.layers.Conv1D(128, 5, padding="same", dilation_rate=2, activation="relu"),
            ]
        )
        self.mask = keras.layers.Dense(FRAME // 2 + 1, "sigmoid")

    def call(self, noisy: Any) -> Any:
        real, imaginary = spectrum(noisy)
        x = levels(real, imaginary)
        mask = ops.cast(self.mask(self.body(x - ops.mean(x, axis=1, keepdims=True))), "float32")
        output = ops.istft((real * mask, imaginary * mask), FRAME, HOP, FRAME, center=False)
        return output[:, FRAME : FRAME + ops.shape(noisy)[1]]


class PesqCritic(se_tf.Critic):
    def __init__(self, rate_hz: int) -> None:
        super().__init__(rate_hz)
        layers = []
        for width in 8, 16, 32:
            layers += [
                keras.layers.Conv2D(width, 3, 2),
                keras.layers.BatchNormalization(),
                keras.layers.LeakyReLU(),
            ]
        self.network = keras.Sequential(
            [*layers, keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(1)]
        )

    def call(self, estimate: Any, clean: Any) -> Any:
        """Predicts the scaled PESQ of the estimates, and then of the targets, in one batch."""
        wanted = levels(*spectrum(clean))
        heard = ops.concatenate([levels(*spectrum(estimate)), wanted])
        pictures = ops.stack([heard, ops.concatenate([wanted, wanted])], axis=3)
        return ops.split(ops.cast(self.network(pictures)[:, 0], "float32"), 2)

    def penalties(self, estimate: Any, noisy: Any, clean: Any, lengths: Any) -> Any:
        return 0.1 * ops.square(self.call(estimate, clean)[0] - 1)

    def example_losses(self, estimate: Any, noisy: Any, clean: Any, lengths: Any) -> Any:
        true = tf.numpy_function(self.scores, [estimate, clean], tf.float32)
        true = ops.reshape(true, ops.shape(lengths))
        of_estimate, of_clean = self.call(estimate, clean)
        return ops.where(true < 0, 0.0, ops.square(of_estimate - true)) + ops.square(of_clean - 1)

    def scores(self, estimates: np.ndarray, cleans: np.ndarray) -> np.ndarray:
        """Returns PESQ scaled to about 0..1. It is negative for a crop that holds no speech."""
        scores = [
            pesq.pesq(self.rate_hz, clean, estimate, "wb", on_error=pesq.PesqError.RETURN_VALUES)
            for estimate, clean in zip(estimates, cleans, strict=True)
        ]
        return (np.nan_to_num(np.array(scores, np.float32)) - 1) / 3.5


se_tf.register_model(
    "example_gan",
    Masker,
    learning_rate=2e-3,
    loss="compressed:10",
    critic=PesqCritic,
    critic_optimizer=se_tf.OptimizerSettings(learning_rate=1e-3, beta1=0.5),
)
