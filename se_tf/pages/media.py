"""Audio and its spectrograms, as data URLs, so that a page needs no other file."""

import io
from collections.abc import Mapping

import numpy as np
from matplotlib import image, mlab

from se_tf import audio
from se_tf.pages import markup
from se_tf.util import rates

RANGE_DB = 70
_PEAK = 0.7


def playable(signals: Mapping[str, np.ndarray], rate_hz: int) -> dict[str, str]:
    """One gain for all keeps their relative levels, and none clips.

    They hold WAV, as Chromium fails to seek in a short FLAC file.
    """
    gain = _PEAK / max(max(np.abs(signal).max() for signal in signals.values()), 1e-9)
    return {
        name: markup.data_url("audio/wav", audio.encode(gain * x, rate_hz, "WAV", "PCM_16"))
        for name, x in signals.items()
    }


def levels_db(signals: Mapping[str, np.ndarray], rate_hz: int) -> dict[str, np.ndarray]:
    """Each signal's [bin, frame], against the highest level of them all."""
    size = rates.scaled(512, rate_hz)
    powers = [
        np.add(mlab.specgram(np.pad(signal, size // 2 + 1), size, noverlap=size * 3 // 4)[0], 1e-20)
        for signal in signals.values()
    ]
    top = max(power.max() for power in powers)
    return {name: 10 * np.log10(power / top) for name, power in zip(signals, powers, strict=True)}


def spectrograms(signals: Mapping[str, np.ndarray], rate_hz: int) -> dict[str, str]:
    """Pictures without axes, on one colour scale."""
    urls = {}
    for name, level in levels_db(signals, rate_hz).items():
        buffer = io.BytesIO()
        image.imsave(buffer, level, -RANGE_DB, 0, "magma", "jpeg", "lower")
        urls[name] = markup.data_url("image/jpeg", buffer.getvalue())
    return urls
