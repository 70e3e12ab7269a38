"""The paper's front end: peak normalisation, a centred 510/128 STFT and square-root compression.

A compressed spectrogram is float32 [batch, bin, frame, 2], real part first.
"""

from typing import Any

from keras import ops

from se_tf.models import spectra
from se_tf.models.base import Tensor

WINDOW_SAMPLES = 510
BINS = WINDOW_SAMPLES // 2 + 1  # 256, which halves evenly in the U-Net.
HOP_SAMPLES = 128
SCALE = 0.33
_CENTRE = WINDOW_SAMPLES // 2
_WINDOW = spectra.hann(WINDOW_SAMPLES)
_PEAK_GUARD = 1e-8


def peak(noisy: Tensor) -> Tensor:
    return ops.max(ops.abs(noisy), axis=1, keepdims=True)


def normalised(samples: Tensor, noisy: Tensor) -> Tensor:
    return samples / (peak(noisy) + _PEAK_GUARD)


def frame_count(samples: Any) -> Any:
    return 1 + samples // HOP_SAMPLES


def stft(samples: Tensor) -> spectra.Spectrum:
    length = ops.shape(samples)[1]
    padded_length = (frame_count(length) + 3) * HOP_SAMPLES  # A window spans four hops.
    padded = ops.pad(samples, ((0, 0), (_CENTRE, padded_length - _CENTRE - length)))
    return spectra.analyse(padded, _WINDOW, HOP_SAMPLES)


def to_spectrogram(samples: Tensor) -> Tensor:
    spectrum = stft(samples)
    gain = SCALE * ops.rsqrt(ops.sqrt(spectra.power(spectrum)))
    return ops.transpose(ops.stack([part * gain for part in spectrum], axis=3), (0, 2, 1, 3))


def to_waveform(spectrogram: Tensor, length: Any) -> Tensor:
    compressed = ops.transpose(spectrogram, (0, 2, 1, 3))
    real, imaginary = compressed[..., 0], compressed[..., 1]
    gain = ops.sqrt(spectra.power((real, imaginary))) / SCALE**2
    # The first and last bins of a real signal have no imaginary part. GPUs do not ignore one.
    imaginary = ops.pad((imaginary * gain)[..., 1:-1], ((0, 0), (0, 0), (1, 1)))
    frames = spectra.irfft((real * gain, imaginary)) * _WINDOW
    kept = slice(_CENTRE, _CENTRE + length)
    envelope = spectra.overlap_add(ops.ones_like(frames[:1]) * _WINDOW**2, HOP_SAMPLES)
    return spectra.overlap_add(frames, HOP_SAMPLES)[:, kept] / envelope[:, kept]
