"""What the effects that change a voice share. Audio is one row, float32 [samples]."""

import math

import numpy as np

from se_tf.backend import tf
from se_tf.backend.tf import Tensor
from se_tf.pipeline.mixing.effects.base import Drawn

FRAME_SECONDS = 0.032
_OVERLAP = 4
_SMOOTHING_HZ = 250  # Half the width of the window that blurs harmonics into formants.
_VOWEL_HZ, _HISS_HZ = (150, 1500), 3000
_JITTER_PER_SECOND = 60


class Frames:
    """A row's short-time spectrum. Frame `n` is centred `n - 1` hops after the row's start."""

    def __init__(self, row: Tensor, rate_hz: int) -> None:
        self.size, self._width = round(FRAME_SECONDS * rate_hz), tf.size(row)
        self.hop = self.size // _OVERLAP
        self.hz = np.fft.rfftfreq(self.size, 1 / rate_hz).astype(np.float32)
        self.spectrum = self.transform(row)
        self.power = _power(self.spectrum)

    def transform(self, row: Tensor) -> Tensor:
        padded = tf.pad(row, [[self.size - self.hop, self.size]])
        return tf.signal.stft(padded, self.size, self.hop, self.size)

    def samples(self, spectrum: Tensor) -> Tensor:
        window = tf.signal.inverse_stft_window_fn(self.hop)
        whole = tf.signal.inverse_stft(spectrum, self.size, self.hop, self.size, window)
        return whole[self.size - self.hop :][: self._width]

    def vowel_power(self) -> Tensor:
        """[frame]."""
        low, high = np.searchsorted(self.hz, _VOWEL_HZ)
        return tf.reduce_sum(self.power[:, low:high], axis=1)

    def hiss_power(self) -> Tensor:
        """[frame]."""
        return tf.reduce_sum(self.power[:, np.searchsorted(self.hz, _HISS_HZ) :], axis=1)

    def voicing(self) -> Tensor:
        """[frame, 1]: near 1 in a vowel, and near 0 in a hiss or a pause."""
        vowel, hiss = self.vowel_power(), self.hiss_power()
        return (vowel / (vowel + hiss + 1e-3 * tf.reduce_max(vowel) + 1e-20))[:, None]

    def spoken_by(self, source: Tensor, tilt: np.ndarray | float = 1.0) -> Tensor:
        """The spectrum of a flat `source`, given each frame's formants and its power."""
        distances = np.abs(self.hz[:, None] - self.hz) / _SMOOTHING_HZ
        smoothing = np.where(distances < 1, np.cos(np.pi / 2 * distances) ** 2, 0)
        formants = tf.sqrt(self.power @ smoothing.astype(np.float32)) * tilt
        shaped = self.transform(source) * tf.cast(formants, tf.complex64)
        voice_power, other = (
            tf.reduce_sum(x, 1, keepdims=True) for x in (self.power, _power(shaped))
        )
        return shaped * tf.cast(tf.sqrt(voice_power / (other + 1e-20)), tf.complex64)


def _power(spectrum: Tensor) -> Tensor:
    return tf.square(tf.math.real(spectrum)) + tf.square(tf.math.imag(spectrum))


def read(values: Tensor, places: Tensor) -> Tensor:
    """Interpolates linearly."""
    whole = tf.cast(places, tf.int32)
    before, after = tf.gather(values, whole), tf.gather(values[1:], whole)
    return before + (places - tf.floor(places)) * (after - before)


def wandering(seconds: Tensor, per_second: float, seed: Tensor) -> Tensor:
    """Glides between normal random numbers, of which there are so many in a second."""
    places = seconds * per_second
    return read(tf.random.stateless_normal([tf.cast(places[-1], tf.int32) + 2], seed), places)


def pitch_factors(row_draws: Drawn, width: Tensor, per_second: float, rate_hz: int) -> Tensor:
    """[width]: intonation, vibrato and jitter, from the draws of `effects.pitch.unsteadiness`."""
    seconds = tf.range(width, dtype=tf.float32) / rate_hz
    semitones = row_draws["intonation"] * wandering(seconds, per_second, row_draws["seed"])
    semitones += row_draws["vibrato"] * tf.sin(2 * math.pi * row_draws["vibrato_hz"] * seconds)
    semitones += row_draws["jitter"] * wandering(seconds, _JITTER_PER_SECOND, row_draws["seed"] + 1)
    return tf.exp(math.log(2) / 12 * semitones)


def phases(turns_per_sample: Tensor) -> Tensor:
    """From 0 up to 1. In float32, the sum would lose the fraction."""
    turns = tf.cumsum(tf.cast(turns_per_sample, tf.float64), exclusive=True)
    return tf.cast(turns - tf.floor(turns), tf.float32)
