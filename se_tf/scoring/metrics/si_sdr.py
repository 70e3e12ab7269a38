"""The scale-invariant signal-to-distortion ratio, over the whole band."""

import math
from collections.abc import Callable

import numpy as np

from se_tf.scoring import signals
from se_tf.scoring.metrics.base import Metric, add
from se_tf.scoring.signals import Samples

_GUARD = 1e-15  # Bounds the score to ±150 dB.


def si_sdr_db(clean: Samples, estimate: Samples) -> float:
    means = [sum(map(np.sum, signals.blocks(x))) / len(x) for x in (clean, estimate)]

    def total(of: Callable[[np.ndarray, np.ndarray], list[float]]) -> np.ndarray:
        return np.sum(
            [of(x - means[0], y - means[1]) for x, y in signals.pairs(clean, estimate)], 0
        )

    wanted, shared, energy = total(lambda x, y: [x @ x, x @ y, y @ y])
    (error,) = total(lambda x, y: [np.square(y - shared / wanted * x).sum()])
    return 10 * math.log10((shared**2 / wanted + _GUARD * energy) / (error + _GUARD * energy))


add(
    Metric(
        "si_sdr",
        lambda clean, scored, _: si_sdr_db(clean, scored),
        "SI-SDR",
        meaning="The clean waveform over all that differs from it, in dB, whatever the level.",
        unit="dB",
    )
)
