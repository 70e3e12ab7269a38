"""Finds a signal's delay against its reference. A real-time denoiser's output often has one."""

import numpy as np

from se_tf.scoring import signals
from se_tf.scoring.signals import Samples

MAX_SECONDS = 1
_MIN_LIKENESS = 0.05  # The share of the signal's energy that the reference explains at the lag.
_MIN_GAIN = 1.25  # In SI-SDR, as a ratio: about 1 dB.


def in_samples(clean: Samples, signal: Samples, rate_hz: int) -> int | None:
    """Below zero if the signal is early, and zero unless a move plainly fits better.

    None means that the two are unlike at every lag.
    """
    energies = [block @ block for block in signals.blocks(clean)]
    start = int(np.argmax(energies)) * signals.LONG_SAMPLES
    x, y = (signals.part(side, start, start + signals.LONG_SAMPLES) for side in (clean, signal))
    if signals.fault(x) or signals.fault(y):
        return 0
    x, y = x - x.mean(), y - y.mean()
    reach = min(round(MAX_SECONDS * rate_hz), len(x) // 2)
    size = 1 << (max(len(x), len(y)) + reach).bit_length()
    products = np.fft.irfft(np.fft.rfft(y, size) * np.fft.rfft(x, size).conj(), size)
    lags = np.arange(-reach, reach + 1)
    likeness = np.minimum(products[lags] ** 2 / ((x @ x) * (y @ y)), 1 - 1e-12)
    ratios, best = likeness / (1 - likeness), likeness.argmax()
    if likeness[best] < _MIN_LIKENESS:
        return None
    return int(lags[best]) if ratios[best] > _MIN_GAIN * ratios[reach] else 0
