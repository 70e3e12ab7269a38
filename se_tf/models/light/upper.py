"""The gains above 8 kHz, from that band's own levels and from what was kept below it.

It sees only spectra, so it goes on working when the network below it is fine-tuned at 16 kHz.
"""

from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from se_tf.models import spectra
from se_tf.models.base import Seeds, Tensor, dense
from se_tf.models.light import causal, channels

FIRST_BIN = 257
_ALL_BINS = 769  # At 48 kHz. To a model at a lower rate, the rest are silent.
_LOW_CENTRES = np.r_[4, 10, 20, 34, np.linspace(52, 232, 12)]
_HIGH_CENTRES = np.geomspace(264, 700, 24) - FIRST_BIN
_LOW, _HIGH = len(_LOW_CENTRES), len(_HIGH_CENTRES)


class UpperBand(keras.layers.Layer):
    def __init__(self, units: int, bins: int, seeds: Seeds, policy: str) -> None:
        super().__init__(dtype="float32")
        spreading = channels.spreading(_HIGH_CENTRES, _ALL_BINS - FIRST_BIN)
        self._spreading = spreading[:, : bins - FIRST_BIN]
        self._high_pooling = channels.pooling(spreading)[: bins - FIRST_BIN]
        self._low_pooling = channels.pooling(channels.spreading(_LOW_CENTRES, FIRST_BIN))
        self.memory_widths = (_LOW + _HIGH + 1, units)
        self.encoder = dense("upper_encoder", 4 * _LOW + 2 * _HIGH, units, seeds, policy)
        self.recurrent = causal.gru("upper_gru", units, units, seeds, policy)
        self.decoder = dense("upper_decoder", units, units, seeds, policy)
        self.head = dense("upper_head", units, 3 * _HIGH, seeds, policy)
        self.head.kernel.assign(0.1 * self.head.kernel)
        self.built = True

    def filtered(
        self,
        low: spectra.Spectrum,
        kept: spectra.Spectrum,
        high: spectra.Spectrum,
        memories: list[Tensor],
        recur: Callable[..., tuple[Tensor, Tensor]],
    ) -> tuple[spectra.Spectrum, list[Tensor]]:
        before, after = (channels.powers(x, self._low_pooling) for x in (low, kept))
        power = ops.concatenate([before, channels.powers(high, self._high_pooling)], axis=2)
        level, contrast, sums = channels.levels(power, memories[0])
        floor = 1e-7 * ops.mean(power, axis=2, keepdims=True) + 1e-3 * channels.SILENCE
        shares = ops.stop_gradient(ops.minimum(after / (before + floor), 1.0)) + 1e-5
        features = [level, contrast, ops.sqrt(shares), 0.25 * ops.log(shares)]
        x = ops.relu(self.encoder(ops.transpose(ops.concatenate(features, axis=2), (1, 0, 2))))
        output, memory = recur(self.recurrent, x, memories[1])
        x += output
        x += ops.relu(self.decoder(x))
        x = ops.transpose(ops.cast(self.head(x), "float32"), (1, 0, 2))
        bias, by_level, by_contrast = ops.split(x, 3, axis=2)
        gains = ops.sigmoid(
            bias + by_level * level[..., _LOW:] + by_contrast * contrast[..., _LOW:]
        )
        return spectra.scaled(high, spectra.product(gains, self._spreading)), [sums, memory]
