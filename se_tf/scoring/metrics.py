"""ESTOI, PESQ, fwSSNR and SI-SDR of 16 kHz audio. Each gives a number or says why it cannot."""

import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np

from se_tf.scoring import fwssnr
from se_tf.settings import SAMPLE_RATE_HZ

# The pesq package has room for 50 bursts of speech, and corrupts memory beyond that.
PESQ_PIECE_SAMPLES = 15 * SAMPLE_RATE_HZ
_SI_SDR_GUARD = 1e-15  # Bounds the score to ±150 dB.
_ESTOI_MIN_SAMPLES = 6554

Score = float | str  # The value, or the reason that there is none.


class NoScore(Exception):
    pass


def estoi(clean: np.ndarray, estimate: np.ndarray) -> float:
    import pystoi

    too_short = NoScore("under 0.41 s of speech")
    if len(clean) < _ESTOI_MIN_SAMPLES:
        raise too_short
    # pystoi dithers with NumPy's global generator.
    state = np.random.get_state()
    np.random.seed(0)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "Not enough STFT frames")  # It would return 1e-5.
            return float(pystoi.stoi(clean, estimate, SAMPLE_RATE_HZ, extended=True))
    except RuntimeWarning:
        raise too_short from None
    finally:
        np.random.set_state(state)


def pesq_pieces(length: int) -> int:
    return -(-length // PESQ_PIECE_SAMPLES)


def pesq(clean: np.ndarray, estimate: np.ndarray) -> float:
    """Wide-band PESQ; of a long file, the mean over the equal pieces that hold speech."""
    import pesq as library

    scores, count = [], pesq_pieces(len(clean))
    pieces = zip(np.array_split(clean, count), np.array_split(estimate, count), strict=True)
    for reference, degraded in pieces:
        try:
            if reference.any():
                scores.append(library.pesq(SAMPLE_RATE_HZ, reference, degraded, "wb"))
        except library.NoUtterancesError:
            continue
        except library.BufferTooShortError:
            raise NoScore("shorter than 0.25 s") from None
        except (library.PesqError, ValueError):
            raise NoScore("PESQ cannot level the signal, which is silent or nearly so") from None
    if not scores:
        raise NoScore("PESQ finds no speech in the clean signal")
    return float(np.mean(scores))


def fwssnr_db(clean: np.ndarray, estimate: np.ndarray) -> float:
    if len(clean) < fwssnr.FRAME_SAMPLES + fwssnr.HOP_SAMPLES:
        raise NoScore("shorter than 600 samples")
    return fwssnr.fwssnr_db(clean, estimate)


def si_sdr_db(clean: np.ndarray, estimate: np.ndarray) -> float:
    clean, estimate = clean - clean.mean(), estimate - estimate.mean()
    target = clean * (estimate @ clean) / (clean @ clean)
    error, guard = estimate - target, _SI_SDR_GUARD * (estimate @ estimate)
    return 10 * math.log10((target @ target + guard) / (error @ error + guard))


METRICS: dict[str, Callable[[np.ndarray, np.ndarray], float]] = {
    "estoi": estoi,
    "pesq": pesq,
    "fwssnr": fwssnr_db,
    "si_sdr": si_sdr_db,
}
TITLES = {"estoi": "ESTOI", "pesq": "PESQ", "fwssnr": "fwSSNR", "si_sdr": "SI-SDR"}


def score(
    clean: np.ndarray, estimate: np.ndarray, names: Sequence[str] = tuple(METRICS)
) -> dict[str, Score]:
    """Scores signals of one length. PESQ can crash the process, so call this in a worker."""
    for role, signal in (("clean", clean), ("scored", estimate)):
        if not np.isfinite(signal).all():
            return dict.fromkeys(names, f"the {role} signal holds NaN or infinite samples")
        if not len(signal) or np.ptp(signal) == 0:
            return dict.fromkeys(names, f"the {role} signal is silent")
    scores: dict[str, Score] = {}
    for name in names:
        try:
            value = METRICS[name](clean.astype(np.float64), estimate.astype(np.float64))
            scores[name] = value if math.isfinite(value) else "the result is not a number"
        except NoScore as reason:
            scores[name] = str(reason)
    return scores
