"""A plug-in whose metric, `high_si_sdr`, is the SI-SDR of what lies above 8 kHz."""

import numpy as np

import se_tf
from se_tf.scoring.metrics.si_sdr import si_sdr_db

EDGE_HZ = 8000


def high_si_sdr_db(clean: np.ndarray, estimate: np.ndarray, rate_hz: int) -> float:
    is_high = np.fft.rfftfreq(len(clean), 1 / rate_hz) > EDGE_HZ
    if not is_high.any():
        return np.nan
    return si_sdr_db(*(np.fft.irfft(np.fft.rfft(x) * is_high, len(x)) for x in (clean, estimate)))


se_tf.register_metric("high_si_sdr", high_si_sdr_db, title="SI-SDR > 8 kHz", unit="dB", decimals=2)
