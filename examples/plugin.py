"""A plug-in with a model, a stratifying feature and a metric, each called `example`.

se-tf train --flagfile data/demo.flags --plugins examples/plugin.py --model example \\
  --stratify_by example --metrics pesq,example --checkpoint_dir runs/example
"""

from typing import Any

import keras
import numpy as np
from keras import ops

import se_tf


class MaskedFilterBank(se_tf.Model):
    """Learnt filters split the sound, a small network masks their outputs, and they are joined."""

    def __init__(self, rate_hz: int, filters: int) -> None:
        super().__init__(rate_hz)
        self.hop = rate_hz // 500  # 2 ms.
        self.split = keras.layers.Conv1D(filters, 2 * self.hop, self.hop, "same", use_bias=False)
        self.context = keras.layers.Conv1D(filters, 15, padding="same", activation="relu")
        self.mask = keras.layers.Dense(filters, "sigmoid")
        self.join = keras.layers.Dense(self.hop, use_bias=False, kernel_initializer="zeros")

    def call(self, noisy: Any) -> Any:
        """From float32 [batch, samples] at any level, to the enhanced samples."""
        level = ops.sqrt(ops.mean(ops.square(noisy), axis=1, keepdims=True) + 1e-12)
        bands = self.split((noisy / level)[..., None])
        noise = self.join(bands * self.mask(self.context(ops.log1p(ops.abs(bands)))))
        noise = ops.reshape(ops.cast(noise, "float32"), (ops.shape(noisy)[0], -1))
        return noisy - level * noise[:, : ops.shape(noisy)[1]]

    def example_losses(self, noisy: Any, clean: Any, lengths: Any, seeds: Any) -> Any:
        """Each example's error against the input's, in bels. Padding begins at `lengths`."""
        is_real = ops.cast(ops.arange(ops.shape(noisy)[1])[None] < lengths[:, None], "float32")
        after, before = (
            ops.sum(ops.square(signal - clean) * is_real, axis=1) + 1e-8
            for signal in (self.call(noisy), noisy)
        )
        return ops.log10(after / before)


def spectral_centroid_hz(samples: np.ndarray, rate_hz: int) -> float:
    """How bright a clean utterance is."""
    power = np.abs(np.fft.rfft(samples)) ** 2
    return float(np.fft.rfftfreq(len(samples), 1 / rate_hz) @ power / power.sum())


def snr_db(clean: np.ndarray, estimate: np.ndarray, rate_hz: int) -> float:
    """The plain signal-to-noise ratio. Unlike SI-SDR, it counts a wrong level as an error."""
    return float(10 * np.log10(np.sum(clean**2) / (np.sum((estimate - clean) ** 2) + 1e-20)))


SIZES = {"small": {"filters": 64}, "tiny": {"filters": 16}}
se_tf.register_model("example", MaskedFilterBank, sizes=SIZES, learning_rate=2e-3)
se_tf.register_feature("example", spectral_centroid_hz, unit="Hz")
se_tf.register_metric("example", snr_db, unit="dB", decimals=2)
