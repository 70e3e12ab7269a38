"""Speech features of one utterance, measured by Praat."""

import math
from pathlib import Path

import numpy as np

from se_tf.corpus import audio
from se_tf.settings import SAMPLE_RATE_HZ

FEATURES = ("f3_mean", "f0_std")
PITCH = {"time_step": 0.01, "pitch_floor": 75.0, "pitch_ceiling": 600.0}
# One maximum for every speaker: another one shifts F3 and reorders the utterances.
FORMANTS = {
    "time_step": 0.01,
    "max_number_of_formants": 5.0,
    "maximum_formant": 5500.0,
    "window_length": 0.025,
    "pre_emphasis_from": 50.0,
}
_MIN_SAMPLES = 640  # Three periods of the pitch floor; Praat refuses less.


def measure(samples: np.ndarray) -> dict[str, float]:
    """Returns each feature in Hz over the voiced frames of 16 kHz audio, or NaN if it has none."""
    import parselmouth  # GPLv3, and only this function needs it.

    values = dict.fromkeys(FEATURES, math.nan)
    if len(samples) <= _MIN_SAMPLES:
        return values
    sound = parselmouth.Sound(samples.astype(np.float64), SAMPLE_RATE_HZ)
    pitch = sound.to_pitch_ac(**PITCH)
    f0_hz = pitch.selected_array["frequency"]
    voiced = f0_hz > 0
    if voiced.sum() >= 2:
        values["f0_std"] = float(f0_hz[voiced].std())
    if voiced.any():
        formants = sound.to_formant_burg(**FORMANTS)
        f3_hz = np.array([formants.get_value_at_time(3, time) for time in pitch.xs()[voiced]])
        if np.isfinite(f3_hz).any():
            values["f3_mean"] = float(np.nanmean(f3_hz))
    return values


def measure_files(*paths: Path) -> list[dict[str, float]]:
    return [measure(audio.read_mono(path)) for path in paths]
