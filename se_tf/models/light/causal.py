"""What the sizes of `light` share: a 512/256 STFT that streams, and memories to carry."""

from typing import Any

import keras
import numpy as np
from keras import ops

from se_tf.models import kernels, spectra
from se_tf.models.base import Model, Seeds, Tensor, has_gpu
from se_tf.models.light import recurrence

HOP_SAMPLES = 256
BINS = HOP_SAMPLES + 1
WINDOW = spectra.hann(2 * HOP_SAMPLES) ** 0.5  # Used twice, its overlaps sum to 1.
POWER_FLOOR = 1e-9  # About the power of 16-bit rounding noise in one bin.
MEAN_FRAMES = 62  # A running mean forgets in about 1 s, well within a training crop.


class Causal(Model):
    """A subclass sets `memory_widths` and implements `filtered`."""

    hop_samples = delay_samples = HOP_SAMPLES
    memory_widths: tuple[int, ...]

    def __init__(self, policy: str) -> None:
        super().__init__()
        self._uses_own_recurrence = policy == "float32" and not has_gpu()

    def filtered(
        self, noisy: spectra.Spectrum, memories: list[Tensor], *, resumable: bool
    ) -> tuple[spectra.Spectrum, list[Tensor]]:
        """Unless `resumable`, the memories must be the initial ones, and are not kept up."""
        raise NotImplementedError

    def recur(
        self, layer: keras.layers.GRU, x: Tensor, memory: Tensor, resumable: bool
    ) -> tuple[Tensor, Tensor]:
        """Runs a layer over [frame, row, channel], from a float32 memory [row, units]."""
        if self._uses_own_recurrence and not resumable:
            return recurrence.run_from_silence(layer, x), memory
        output, memory = kernels.current().recur(layer, x, ops.cast(memory, x.dtype))
        return output, ops.cast(memory, "float32")

    def initial_state(self, batch_size: Any) -> list[Tensor]:
        """The last hop of input, the unfinished hop of output, and the memories."""
        widths = (HOP_SAMPLES, HOP_SAMPLES, *self.memory_widths)
        return [ops.zeros((batch_size, width)) for width in widths]

    def stream(self, chunk: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        last_input, unfinished, *memories = state
        noisy = spectra.analyse(ops.concatenate([last_input, chunk], 1), WINDOW, HOP_SAMPLES)
        estimate, memories = self.filtered(noisy, memories, resumable=True)
        output, unfinished = synthesised(estimate, unfinished)
        return output, [chunk[:, -HOP_SAMPLES:], unfinished, *memories]

    def call(self, noisy: Tensor) -> Tensor:
        batch_size, length = ops.shape(noisy)
        padded = spectra.pad_end(noisy, HOP_SAMPLES, extra=self.delay_samples)
        output, _ = self.stream(padded, self.initial_state(batch_size))
        return output[:, self.delay_samples : self.delay_samples + length]


def synthesised(spectrum: spectra.Spectrum, unfinished: Tensor) -> tuple[Tensor, Tensor]:
    """A hop of samples for each frame, and the half frame that awaits the next."""
    first, second = ops.split(spectra.irfft(spectrum) * WINDOW, 2, axis=2)
    hops = first + ops.concatenate([unfinished[:, None], second[:, :-1]], axis=1)
    return ops.reshape(hops, (ops.shape(hops)[0], -1)), second[:, -1]


def frames_as_streamed(samples: Tensor, window: np.ndarray = WINDOW) -> spectra.Spectrum:
    padded = ops.pad(spectra.pad_end(samples, HOP_SAMPLES), ((0, 0), (HOP_SAMPLES, 0)))
    return spectra.analyse(padded, window, HOP_SAMPLES)


def gru(name: str, inputs: int, units: int, seeds: Seeds, policy: str) -> keras.layers.GRU:
    layer = keras.layers.GRU(
        units,
        return_sequences=True,
        return_state=True,
        kernel_initializer=keras.initializers.GlorotUniform(seeds()),
        recurrent_initializer=keras.initializers.Orthogonal(seed=seeds()),
        name=name,
        dtype=policy,
    )
    layer.build((None, None, inputs))
    return layer
