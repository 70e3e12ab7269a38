"""Pools bins into channels, and measures the channels in a way that no input level changes."""

import numpy as np
from keras import ops

from se_tf.backend import kernels
from se_tf.models import spectra
from se_tf.models.base import Tensor
from se_tf.models.light import causal

SILENCE = 1e-12  # A frame's mean power in a bin, far under that of any recording.


def spreading(centres: np.ndarray, bins: int) -> np.ndarray:
    """[channel, bin]: interpolates between the channels' centres; each bin's weights sum to 1."""
    rows = [np.interp(np.arange(bins), centres, row) for row in np.eye(len(centres))]
    return np.array(rows, np.float32)


def pooling(spread: np.ndarray) -> np.ndarray:
    """[bin, channel]: each channel's weights sum to 1."""
    return (spread / spread.sum(axis=1, keepdims=True)).T


def powers(spectrum: spectra.Spectrum, pool: np.ndarray) -> Tensor:
    return spectra.product(ops.square(spectrum[0]) + ops.square(spectrum[1]), pool)


def levels(power: Tensor, sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each channel's log power against the recent mean of all channels, and against its own.

    Neither depends on the input's level. Digital silence is left out of the means.
    """
    mean_power = ops.mean(power, axis=2, keepdims=True)
    is_heard = mean_power / (mean_power + SILENCE)
    # The floor is 70 dB under the frame, so an empty band reads the same at every level.
    logs = ops.log(power + (1e-7 * mean_power + 1e-3 * SILENCE)) * is_heard
    counted = ops.concatenate([logs, is_heard], axis=2)
    totals = kernels.current().fading_sums(counted, sums, causal.MEAN_FRAMES)
    usual = totals[..., :-1] * (is_heard / (totals[..., -1:] + 1e-6))
    level = (logs - ops.mean(usual, axis=2, keepdims=True)) * 0.25
    return level, (logs - usual) * 0.5, totals[:, -1]
