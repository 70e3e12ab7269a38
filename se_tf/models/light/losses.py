"""Terms of the causal models' losses. Bins are 31.25 Hz wide, with a mean power of about 1."""

import numpy as np
from keras import ops

from se_tf.models import spectra
from se_tf.models.base import Tensor, valid_mean
from se_tf.models.spectra import Spectrum

_COMPRESSION = 0.3
_COMPLEX_SHARE = 0.3  # Of the compressed error; the rest compares magnitudes.
_FLOOR = 1e-6
_BARK_BANDS = 40
_SYLLABLE_FRAMES = 16


def squared_distance(first: Spectrum, second: Spectrum) -> Tensor:
    return ops.square(first[0] - second[0]) + ops.square(first[1] - second[1])


def _compressed(spectrum: Spectrum) -> tuple[Tensor, Spectrum]:
    """Raises the magnitude to `_COMPRESSION` and keeps the phase."""
    power = spectra.power(spectrum, 0.0) + _FLOOR**2
    magnitude = ops.exp(_COMPRESSION / 2 * ops.log(power))
    return magnitude, spectra.scaled(spectrum, magnitude * ops.rsqrt(power))


def compressed_error(estimate: Spectrum, target: Spectrum) -> Tensor:
    """[batch, frame, bin]."""
    (magnitude, compressed), (wanted, wanted_compressed) = map(_compressed, (estimate, target))
    error = (1 - _COMPLEX_SHARE) * ops.square(magnitude - wanted)
    return error + _COMPLEX_SHARE * squared_distance(compressed, wanted_compressed)


def si_sdr_db(estimate: Tensor, target: Tensor, lengths: Tensor) -> Tensor:
    """Of waveforms with a power of about 1. It levels off at 30 dB; silence scores 0."""
    scale = valid_mean(estimate * target, lengths) / (valid_mean(target * target, lengths) + 1e-3)
    wanted = scale[:, None] * target
    signal, error = (valid_mean(ops.square(x), lengths) for x in (wanted, estimate - wanted))
    return 10 * ops.log10((signal + 1e-3) / (error + 1e-3))


def _hearing() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """[bin, band] to power density on PESQ's scale, and each band's width and hearing threshold."""
    hz = np.arange(257) * 8000 / 256
    bark = 13 * np.arctan(0.00076 * hz) + 3.5 * np.arctan((hz / 7500) ** 2)
    band = np.unique(np.floor(bark / bark[-1] * (_BARK_BANDS - 1e-6)), return_inverse=True)[1]
    members = np.eye(band.max() + 1)[band]
    widths = np.gradient(bark) @ members
    centres = hz @ members / members.sum(axis=0)
    knees = [0, 60, 100, 160, 260, 400, 650, 1200, 3000, 8000]
    threshold_db = np.interp(centres, knees, [70, 48, 37, 26, 16, 7, 0, -5, -6, -3])
    # Wide-band PESQ hears little below 100 Hz, and brings speech to one listening level.
    weights = 6e5 * hz**4 / (hz**4 + 100.0**4)
    parts = weights[:, None] * members / widths, widths, 10 ** (threshold_db / 10)
    return tuple(np.float32(part) for part in parts)  # type: ignore[return-value]


_DENSITY, _WIDTHS, _THRESHOLDS = _hearing()


def _raised(x: Tensor, exponent: float) -> Tensor:
    return ops.exp(exponent * ops.log(x))


def disturbance(estimate: Spectrum, target: Spectrum, frames: Tensor) -> Tensor:
    """[batch]: differences in loudness, of which added sound counts more than lost sound.

    It follows the disturbances of ITU-T P.862, without its alignments and equalisers, much as
    PMSQE does (Martín-Doñas et al., 2018). One unit is roughly one point of raw PESQ.
    """
    bins = min(estimate[0].shape[2], len(_DENSITY))  # Like PESQ, it hears up to 8 kHz.
    heard, wanted = (
        spectra.product(spectra.power(x, 0.0)[..., :bins], _DENSITY[:bins])
        for x in (estimate, target)
    )
    loud, wanted_loud = (
        0.187 * _raised(ops.maximum(x, _THRESHOLDS) + _THRESHOLDS, 0.23) for x in (heard, wanted)
    )
    masked = 0.25 * ops.minimum(loud, wanted_loud) - 0.047 * (2 * _THRESHOLDS) ** 0.23
    audible = ops.relu(ops.abs(loud - wanted_loud) - masked) * _WIDTHS
    ratio = (heard + 50) / (wanted + 50)
    added = ops.clip(2 * ratio - 4, 0.0, 12.0)
    symmetric = ops.sqrt(float(_WIDTHS.sum()) * ops.sum(ops.square(audible), axis=2) + 1e-4)
    asymmetric = ops.sum(audible * added, axis=2)
    return 0.1 * _over_time(symmetric, frames) + 0.0309 * _over_time(asymmetric, frames)


def _over_time(values: Tensor, frames: Tensor) -> Tensor:
    """The worst moments of each syllable count most: a 6-norm within, and a 2-norm across."""
    is_valid = ops.arange(ops.shape(values)[1], dtype="int32")[None] < frames[:, None]
    values = ops.where(is_valid, 45 * ops.tanh(values / 45), 0.0)
    values = spectra.pad_end(ops.square(values * values * values), _SYLLABLE_FRAMES)
    syllables = ops.mean(ops.reshape(values, (ops.shape(values)[0], -1, _SYLLABLE_FRAMES)), axis=2)
    squares = _raised(syllables + 1e-6, 1 / 3)
    return ops.sqrt(valid_mean(squares, (frames - 1) // _SYLLABLE_FRAMES + 1))
