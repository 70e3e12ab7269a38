"""A causal model that learns in minutes on a CPU: two GRU layers mask a 512/256 STFT."""

import math
from typing import Any

import keras
from keras import ops

from se_tf.models.parts import recurrence, spectra
from se_tf.models.parts.base import Model, Tensor, dense, has_gpu, seed_sequence, valid_mean

RECIPE = {
    "sizes": {"small": {"units": 192}, "tiny": {"units": 32}},
    "optimizer": {
        "learning_rate": 2e-3,
        "learning_rate_half_life": 3000,
        "clip_gradient_norm": 1.0,
    },
    "xla_on": ["cpu"],  # On a GPU it would keep cuDNN from running the GRUs.
}

_HOP_SAMPLES = 256
_BINS = _HOP_SAMPLES + 1
_WINDOW = spectra.hann(2 * _HOP_SAMPLES) ** 0.5  # Used twice, its overlaps sum to 1.
_FEATURE_FLOOR = 1e-9  # About the power of 16-bit rounding noise in one bin.
_MEAN_FRAMES = 62  # The running mean forgets in about 1 s, well within a training crop.
_MEAN_BLOCK = 32
_COMPRESSION = 0.3
_COMPLEX_SHARE = 0.3  # Of the compressed loss; the rest compares magnitudes.
_LOSS_FLOOR = 1e-6
_SNR_WEIGHT = 0.01  # Per dB.


class Light(Model):
    hop_samples = delay_samples = _HOP_SAMPLES

    def __init__(self, units: int, seed: int, policy: str) -> None:
        super().__init__()
        seeds = seed_sequence(seed)
        self.units = units
        self._uses_own_recurrence = policy == "float32" and not has_gpu()
        self.encoder = dense("encoder", 2 * _BINS, units, seeds, policy)
        self.recurrent = [
            keras.layers.GRU(
                units,
                return_sequences=True,
                return_state=True,
                kernel_initializer=keras.initializers.GlorotUniform(seeds()),
                recurrent_initializer=keras.initializers.Orthogonal(seed=seeds()),
                name=f"gru{number}",
                dtype=policy,
            )
            for number in range(2)
        ]
        for layer in self.recurrent:
            layer.build((None, None, units))
        self.decoder = dense("decoder", units, 2 * _BINS, seeds, policy)

    def initial_state(self, batch_size: Any) -> list[Tensor]:
        """The last hop of input, the unfinished hop of output, the running mean, GRU memories."""
        widths = (_HOP_SAMPLES, _HOP_SAMPLES, _BINS + 1, self.units, self.units)
        return [ops.zeros((batch_size, width)) for width in widths]

    def _mask(
        self, noisy: spectra.Spectrum, state: list[Tensor], *, resumable: bool
    ) -> tuple[Tensor, list[Tensor]]:
        """Unless `resumable`, the state must be the initial one, and a faster GRU may be used."""
        running, *memories = state
        # On this fixed scale, speech at the mixer's levels has about zero mean and unit variance.
        levels = (ops.log(spectra.power(noisy, _FEATURE_FLOOR)) + 5.0) / 4.0
        usual, running = _running_mean(levels, running)
        # What stands out from a bin's recent past does not depend on the microphone or the gain.
        contrast = 2 * (levels - usual)
        x = self.encoder(ops.concatenate([levels, contrast], axis=2))
        if resumable or not self._uses_own_recurrence:
            for number, layer in enumerate(self.recurrent):
                output, memory = layer(x, initial_state=[ops.cast(memories[number], x.dtype)])
                x, memories[number] = x + output, ops.cast(memory, "float32")
        else:
            x = ops.transpose(x, (1, 0, 2))
            for layer in self.recurrent:
                x += recurrence.run_from_silence(layer, x)
            x = ops.transpose(x, (1, 0, 2))
        # Passing the contrast by the GRUs lets the mask follow harmonics that they cannot resolve.
        bias, slope = ops.split(ops.cast(self.decoder(x), "float32"), 2, axis=2)
        return ops.sigmoid(bias + slope * contrast), [running, *memories]

    def stream(self, chunk: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        last_input, unfinished, *memories = state
        noisy = spectra.analyse(ops.concatenate([last_input, chunk], 1), _WINDOW, _HOP_SAMPLES)
        mask, memories = self._mask(noisy, memories, resumable=True)
        frames = spectra.irfft((noisy[0] * mask, noisy[1] * mask)) * _WINDOW
        output = spectra.overlap_add(frames, _HOP_SAMPLES)
        output += ops.pad(unfinished, ((0, 0), (0, ops.shape(chunk)[1])))
        state = [chunk[:, -_HOP_SAMPLES:], output[:, -_HOP_SAMPLES:], *memories]
        return output[:, :-_HOP_SAMPLES], state

    def call(self, noisy: Tensor) -> Tensor:
        batch_size, length = ops.shape(noisy)
        padded = spectra.pad_end(noisy, _HOP_SAMPLES, extra=self.delay_samples)
        output, _ = self.stream(padded, self.initial_state(batch_size))
        return output[:, self.delay_samples : self.delay_samples + length]

    def example_losses(
        self, noisy: Tensor, clean: Tensor, lengths: Tensor, seeds: Tensor
    ) -> Tensor:
        """Squared errors of compressed spectra, and a term for the signal-to-error ratio."""
        heard, target = _frames_as_streamed(noisy), _frames_as_streamed(clean)
        mask, _ = self._mask(heard, self.initial_state(ops.shape(noisy)[0])[2:], resumable=False)
        # Only the loss sees the example's level, so the network stays causal.
        gain = ops.rsqrt(valid_mean(ops.square(noisy), lengths) + 1e-12)[:, None, None]
        gain /= math.sqrt(_HOP_SAMPLES)
        target = (target[0] * gain, target[1] * gain)
        estimate = (heard[0] * gain * mask, heard[1] * gain * mask)

        def mean(values: Tensor) -> Tensor:
            return valid_mean(ops.mean(values, axis=2), (lengths - 1) // _HOP_SAMPLES + 1)

        magnitude, compressed = _compressed(estimate)
        target_magnitude, target_compressed = _compressed(target)
        spectral = (1 - _COMPLEX_SHARE) * ops.square(magnitude - target_magnitude)
        spectral += _COMPLEX_SHARE * _squared_distance(compressed, target_compressed)
        # The error relative to the input's power, in dB above a floor of -30 dB.
        error_db = 10 * ops.log10(1 + 1000 * mean(_squared_distance(estimate, target)))
        return 10 * mean(spectral) + _SNR_WEIGHT * error_db


def _running_mean(x: Tensor, sums: Tensor) -> tuple[Tensor, Tensor]:
    """Averages [batch, frame, bin] over the frames so far, with exponential forgetting.

    `sums` [batch, bins + 1] carries the weighted sums, and the sum of the weights, between calls.
    """
    batch_size, frames, _ = ops.shape(x)
    # Each block of frames is one product; only the blocks' last sums are passed along.
    x = ops.concatenate([x, ops.ones_like(x[..., :1])], axis=2)
    x = ops.pad(x, ((0, 0), (0, -frames % _MEAN_BLOCK), (0, 0)))
    within = ops.einsum(
        "ts,bnsk->bntk",
        _decays(_MEAN_BLOCK, 1),
        ops.reshape(x, (batch_size, -1, _MEAN_BLOCK, _BINS + 1)),
    )
    ends = ops.concatenate([sums[:, None], within[:, :-1, -1]], axis=1)
    before = ops.einsum("nm,bmk->bnk", _decays(ops.shape(ends)[1], _MEAN_BLOCK), ends)
    totals = within + before[:, :, None] * _decays(_MEAN_BLOCK + 1, 1)[1:, :1]
    totals = ops.reshape(totals, (batch_size, -1, _BINS + 1))[:, :frames]
    return totals[..., :-1] / totals[..., -1:], totals[:, -1]


def _decays(size: Any, frames_apart: int) -> Tensor:
    """[later, earlier]: what is left at the later position of a value at the earlier one."""
    positions = ops.cast(ops.arange(size), "float32")
    ages = (positions[:, None] - positions) * frames_apart / _MEAN_FRAMES
    return ops.where(ages >= 0, ops.exp(-ops.abs(ages)), 0.0)


def _frames_as_streamed(samples: Tensor) -> spectra.Spectrum:
    padded = ops.pad(spectra.pad_end(samples, _HOP_SAMPLES), ((0, 0), (_HOP_SAMPLES, 0)))
    return spectra.analyse(padded, _WINDOW, _HOP_SAMPLES)


def _compressed(spectrum: spectra.Spectrum) -> tuple[Tensor, spectra.Spectrum]:
    """Raises the magnitude to `_COMPRESSION` and keeps the phase."""
    power = spectra.power(spectrum, 0.0) + _LOSS_FLOOR**2
    magnitude = ops.exp(_COMPRESSION / 2 * ops.log(power))
    gain = magnitude * ops.rsqrt(power)
    return magnitude, (spectrum[0] * gain, spectrum[1] * gain)


def _squared_distance(first: spectra.Spectrum, second: spectra.Spectrum) -> Tensor:
    return ops.square(first[0] - second[0]) + ops.square(first[1] - second[1])


MODEL = Light
