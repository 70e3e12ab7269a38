"""The word error rate. `scoring.recognition` computes it, as that needs more than two signals."""

import importlib.util
import math

from se_tf.scoring.metrics.base import Metric, add
from se_tf.util.errors import InputError

DEFAULT_RECOGNIZER, DEFAULT_LANGUAGE = "openai/whisper-small", "en"


def _check_installed() -> None:
    if not all(map(importlib.util.find_spec, ("jiwer", "torch", "transformers"))):
        raise InputError(
            'The metric wer is not installed. Run pip install ".[wer]" in a clone of se_tf.'
        )


WER = Metric(
    "wer",
    lambda *_: math.nan,
    "WER",
    meaning="The percentage of words that a recogniser gets wrong. Lower is better.",
    unit="%",
    decimals=1,
    rate_hz=16000,
    higher_is_better=False,
    needs_reference=False,
    weight_column="words",
    check_installed=_check_installed,
)
add(WER)
