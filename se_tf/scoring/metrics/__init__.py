"""The metrics. Each module here registers its own; each gives a number or says why it cannot."""

from collections.abc import Sequence

import numpy as np

from se_tf import audio
from se_tf.scoring.metrics.base import METRICS, Metric, Score
from se_tf.util import registry

registry.import_all(__name__)

DEFAULT = tuple(METRICS[name] for name in ("estoi", "pesq", "fwssnr", "si_sdr"))
DEFAULT_WITHOUT_REFERENCE = tuple(METRICS[f"dnsmos_{part}"] for part in ("sig", "bak", "ovrl"))


def score(
    clean: np.ndarray | None,
    estimate: np.ndarray,
    chosen: Sequence[Metric] = DEFAULT,
    rate_hz: int = audio.DEFAULT_RATE_HZ,
) -> dict[str, Score]:
    """Scores signals of one length. PESQ can crash the process, so call this in a worker."""
    names = [metric.name for metric in chosen]
    for role, signal in (("clean", clean), ("scored", estimate)):
        if signal is not None and not np.isfinite(signal).all():
            return dict.fromkeys(names, f"the {role} signal holds NaN or infinite samples")
        if signal is not None and (not len(signal) or np.ptp(signal) == 0):
            return dict.fromkeys(names, f"the {role} signal is silent")

    def score_one(metric: Metric) -> Score:
        own_hz = metric.rate_hz or rate_hz

        def prepared(signal: np.ndarray) -> np.ndarray:
            return audio.resample(signal.astype(np.float64), rate_hz, own_hz)

        return metric.score(None if clean is None else prepared(clean), prepared(estimate), own_hz)

    return {metric.name: score_one(metric) for metric in chosen}
