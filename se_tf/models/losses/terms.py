"""The built-in terms of `--loss`. Each compares waveforms, and returns float32 [batch]."""

import functools
import math

from keras import ops

from se_tf.models import spectra
from se_tf.models.base import Tensor, valid_mean
from se_tf.models.losses import spectral
from se_tf.util import rates

_HOP_SAMPLES = 256  # At 16 kHz. Frames last 32 ms, so a bin is 31.25 Hz wide at every rate.
_STFT_HOPS = (64, 128, 256)  # At 16 kHz, for frames of 16, 32 and 64 ms.
_STFT_FLOOR = 1e-6  # Of the mean power of a bin.
_ADDED = 0.6  # As in the shipped models' loss.


class Pair:
    """An estimate and its target, at a power of about 1 and with zeros from `lengths` on."""

    def __init__(
        self, estimate: Tensor, clean: Tensor, noisy: Tensor, lengths: Tensor, rate_hz: int
    ) -> None:
        is_valid = ops.arange(ops.shape(noisy)[1], dtype="int32")[None] < lengths[:, None]
        # A crop that falls in a pause has only the noise's level.
        power = valid_mean(ops.square(clean) + 0.1 * ops.square(noisy), lengths)
        gain = ops.where(is_valid, ops.rsqrt(power + 1e-12)[:, None], 0.0)
        self.estimate, self.clean, self.noisy = estimate * gain, clean * gain, noisy * gain
        self.lengths, self.rate_hz = lengths, rate_hz

    def transformed(
        self, hop_at_16_khz: int, overlap: int
    ) -> tuple[spectra.Spectrum, spectra.Spectrum, Tensor]:
        """Returns both spectra, with a mean power of about 1 in a bin, and their frames [batch]."""
        hop = rates.scaled(hop_at_16_khz, self.rate_hz)
        window = spectra.hann(overlap * hop) / math.sqrt(
            0.375 * overlap * hop * hop / hop_at_16_khz
        )
        estimate, clean = (
            spectra.analyse(
                ops.pad(spectra.pad_end(x, hop), ((0, 0), ((overlap - 1) * hop, 0))), window, hop
            )
            for x in (self.estimate, self.clean)
        )
        return estimate, clean, (self.lengths - 1) // hop + 1

    @functools.cached_property
    def both_spectra(self) -> tuple[spectra.Spectrum, spectra.Spectrum, Tensor]:
        return self.transformed(_HOP_SAMPLES, 2)


def l1(pair: Pair) -> Tensor:
    return valid_mean(ops.abs(pair.estimate - pair.clean), pair.lengths)


def mse(pair: Pair) -> Tensor:
    return valid_mean(ops.square(pair.estimate - pair.clean), pair.lengths)


def si_sdr(pair: Pair) -> Tensor:
    return -spectral.si_sdr_db(pair.estimate, pair.clean, pair.lengths)


def stft(pair: Pair) -> Tensor:
    """Spectral convergence and the error of log magnitudes (Yamamoto et al., 2020)."""
    errors = []
    for hop in _STFT_HOPS:
        *both, frames = pair.transformed(hop, 4)
        estimate, clean = (ops.sqrt(spectra.power(x, 0.0) + _STFT_FLOOR) for x in both)
        error, wanted, of_logs = (
            valid_mean(ops.mean(x, axis=2), frames)
            for x in (
                ops.square(estimate - clean),
                ops.square(clean),
                ops.abs(ops.log(estimate / clean)),
            )
        )
        errors.append(ops.sqrt(error / (wanted + 1e-3) + 1e-12) + of_logs)
    return sum(errors) / len(errors)


def compressed(pair: Pair) -> Tensor:
    estimate, clean, frames = pair.both_spectra
    return valid_mean(ops.mean(spectral.compressed_error(estimate, clean), axis=2), frames)


def lost(pair: Pair) -> Tensor:
    estimate, clean, frames = pair.both_spectra
    return valid_mean(ops.mean(spectral.shortfall(estimate, clean), axis=2), frames)


def disturbance(pair: Pair) -> Tensor:
    return spectral.disturbance(*pair.both_spectra, _ADDED)


def envelopes(pair: Pair) -> Tensor:
    return spectral.envelope_error(*pair.both_spectra)
