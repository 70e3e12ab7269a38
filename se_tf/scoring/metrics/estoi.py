"""Extended short-time objective intelligibility, from pystoi."""

import warnings

import numpy as np

from se_tf.scoring.metrics.base import Metric, NoScore, add

_MIN_SAMPLES = 6554


def estoi(clean: np.ndarray, estimate: np.ndarray, rate_hz: int) -> float:
    import pystoi

    too_short = NoScore("under 0.41 s of speech")
    if len(clean) < _MIN_SAMPLES:
        raise too_short
    # pystoi dithers with NumPy's global generator.
    state = np.random.get_state()
    np.random.seed(0)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Not enough STFT frames")  # It would return 1e-5.
            return float(pystoi.stoi(clean, estimate, rate_hz, extended=True))
    except RuntimeWarning:
        raise too_short from None
    finally:
        np.random.set_state(state)


add(Metric("estoi", estoi, "ESTOI", decimals=3, study_decimals=4, rate_hz=16000))
