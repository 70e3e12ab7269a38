"""Wide-band PESQ, from the pesq package."""

import itertools
import math

import numpy as np

from se_tf.scoring import signals
from se_tf.scoring.metrics.base import Metric, NoScore, add, shared
from se_tf.scoring.signals import Samples

# The package has room for 50 bursts of speech, and corrupts memory beyond that.
_PIECE_SECONDS = 15


def _pieces(seconds: float) -> int:
    return math.ceil(seconds / _PIECE_SECONDS)


def _note(seconds: float) -> str:
    return f"PESQ is the mean of {_pieces(seconds)} pieces" if _pieces(seconds) > 1 else ""


@shared
def pesq(clean: Samples, estimate: Samples, rate_hz: int) -> float:
    """Of a long file, the mean over the equal pieces that hold speech."""
    import pesq as library

    scores, count = [], _pieces(len(clean) / rate_hz)
    size, longer = divmod(len(clean), count)
    for start, stop in itertools.pairwise(n * size + min(n, longer) for n in range(count + 1)):
        reference, degraded = (signals.part(x, start, stop) for x in (clean, estimate))
        try:
            if reference.any():
                scores.append(library.pesq(rate_hz, reference, degraded, "wb"))
        except library.NoUtterancesError:
            continue
        except library.BufferTooShortError:
            raise NoScore("shorter than 0.25 s") from None
        except (library.PesqError, ValueError):
            raise NoScore("PESQ cannot level the signal, which is silent or nearly so") from None
    if not scores:
        raise NoScore("PESQ finds no speech in the clean signal")
    return float(np.mean(scores))


add(
    Metric(
        "pesq",
        pesq,
        "PESQ",
        meaning="The quality that listeners would hear, from 1 (bad) to 4.6 (as the clean speech).",
        study_decimals=3,
        rate_hz=16000,
        note=_note,
    )
)
