"""The paper's front end: peak normalisation, a centred STFT and square-root compression.

A compressed spectrogram is float32 [batch, bin, frame, 2], real part first.
"""

from typing import Any

from keras import ops

from se_tf.models import spectra
from se_tf.models.base import Tensor
from se_tf.util import rates

_HOP_SAMPLES = 128  # At 16 kHz, where the window has 510 samples.
_SCALE = 0.33
_PEAK_GUARD = 1e-8


def peak(noisy: Tensor) -> Tensor:
    return ops.max(ops.abs(noisy), axis=1, keepdims=True)


def normalised(samples: Tensor, noisy: Tensor) -> Tensor:
    return samples / (peak(noisy) + _PEAK_GUARD)


class FrontEnd:
    """Hops last 8 ms and windows almost 32 ms, at every rate."""

    def __init__(self, rate_hz: int = rates.DEFAULT_RATE_HZ) -> None:
        self.hop_samples = rates.scaled(_HOP_SAMPLES, rate_hz)
        self.bins = 2 * self.hop_samples  # They halve evenly in the U-Net.
        self._centre, self._window = self.bins - 1, spectra.hann(2 * (self.bins - 1))
        # A sound keeps its compressed values, to which the bridge's noise is matched.
        self._scale = _SCALE * (_HOP_SAMPLES / self.hop_samples) ** 0.5

    def frame_count(self, samples: Any) -> Any:
        return 1 + samples // self.hop_samples

    def stft(self, samples: Tensor) -> spectra.Spectrum:
        length, centre = ops.shape(samples)[1], self._centre
        padded_length = (self.frame_count(length) + 3) * self.hop_samples  # A window spans 4 hops.
        padded = ops.pad(samples, ((0, 0), (centre, padded_length - centre - length)))
        return spectra.analyse(padded, self._window, self.hop_samples)

    def to_spectrogram(self, samples: Tensor) -> Tensor:
        spectrum = self.stft(samples)
        gain = self._scale * ops.rsqrt(ops.sqrt(spectra.power(spectrum)))
        return ops.transpose(ops.stack([part * gain for part in spectrum], axis=3), (0, 2, 1, 3))

    def to_waveform(self, spectrogram: Tensor, length: Any) -> Tensor:
        compressed, hop = ops.transpose(spectrogram, (0, 2, 1, 3)), self.hop_samples
        real, imaginary = compressed[..., 0], compressed[..., 1]
        gain = ops.sqrt(spectra.power((real, imaginary))) / self._scale**2
        # The first and last bins of a real signal have no imaginary part. GPUs do not ignore one.
        imaginary = ops.pad((imaginary * gain)[..., 1:-1], ((0, 0), (0, 0), (1, 1)))
        frames = spectra.irfft((real * gain, imaginary)) * self._window
        kept = slice(self._centre, self._centre + length)
        envelope = spectra.overlap_add(ops.ones_like(frames[:1]) * self._window**2, hop)
        return spectra.overlap_add(frames, hop)[:, kept] / envelope[:, kept]
