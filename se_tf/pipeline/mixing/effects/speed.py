"""Plays speech or noise faster or slower, as a tape: pitch and formants move with the speed."""

from typing import Any

import numpy as np

from se_tf.pipeline.mixing.effects.base import (
    Drawn,
    EffectDraws,
    Resampling,
    Tensor,
    probability_of,
    register_effect,
)
from se_tf.util.setting import Setting

# A speed is a whole number of these steps, and has no large prime factor, which would slow an FFT.
_STEPS = 120
_SMOOTH = np.array([n for n in range(_STEPS // 4, 4 * _STEPS + 1) if pow(30030, 9, n) == 0])
_MARGIN_SAMPLES = 256  # Keeps the ringing at a window's end from wrapping round to its start.


class Speed(Resampling):
    columns = ("speed",)
    probability = probability_of("training examples whose speech gets another speed and pitch")
    factor = Setting((0.85, 1.2), "factor on the speed and pitch of the speech.", 0.25, 4)
    order = 0

    def draw(self, draws: EffectDraws) -> Drawn:
        wanted = _STEPS * draws.log_uniform("speed", self.factor)
        nearest = np.searchsorted((_SMOOTH[1:] + _SMOOTH[:-1]) / 2, wanted)
        return {"speed": _SMOOTH[nearest] / _STEPS}

    def band_after(self, band_hz: np.ndarray, drawn: Drawn) -> np.ndarray:
        return np.minimum(band_hz * drawn["speed"], self.rate_hz / 2)

    def resample(self, row: Tensor, speed: Tensor, length: Tensor, width: Any) -> Tensor:
        """Inverts the window's spectrum at another length, which drops what would fold over."""
        import tensorflow as tf

        width = tf.cast(width, tf.int32)
        step_samples = ((width + _MARGIN_SAMPLES) // (16 * _STEPS) + 1) * 16
        before, after = tf.cast(tf.round(speed * _STEPS), tf.int32), _STEPS
        before, after = before * step_samples, after * step_samples
        spectrum = tf.signal.rfft(tf.pad(row, [[0, before - tf.size(row)]]), [before])
        kept = tf.minimum(before, after) // 2
        spectrum = tf.pad(spectrum[:kept], [[0, after // 2 + 1 - kept]])
        changed = tf.signal.irfft(spectrum, [after])[: tf.cast(length, tf.int32)] / speed
        return tf.pad(changed, [[0, width - tf.size(changed)]])


class NoiseSpeed(Speed):
    signals = ("noise",)
    probability = probability_of("training noises that get another speed and pitch")
    factor = Setting((0.75, 1.33), "factor on the speed and pitch of a noise.", 0.25, 4)
    draws_for_each_signal = True


register_effect("speed", Speed)
register_effect("noise_speed", NoiseSpeed)
