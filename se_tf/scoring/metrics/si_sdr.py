"""The scale-invariant signal-to-distortion ratio, over the whole band."""

import math

import numpy as np

from se_tf.scoring.metrics.base import Metric, add

_GUARD = 1e-15  # Bounds the score to ±150 dB.


def si_sdr_db(clean: np.ndarray, estimate: np.ndarray) -> float:
    clean, estimate = clean - clean.mean(), estimate - estimate.mean()
    target = clean * (estimate @ clean) / (clean @ clean)
    error, guard = estimate - target, _GUARD * (estimate @ estimate)
    return 10 * math.log10((target @ target + guard) / (error @ error + guard))


add(Metric("si_sdr", lambda clean, scored, _: si_sdr_db(clean, scored), "SI-SDR", unit="dB"))
