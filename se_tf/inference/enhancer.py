"""A trained model as a function from noisy samples to enhanced ones."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from se_tf import checkpoints, cpu_kernels, models
from se_tf.corpus import audio
from se_tf.errors import InputError
from se_tf.models.parts.base import Model
from se_tf.settings import SAMPLE_RATE_HZ

CHUNK_SAMPLES = 30 * SAMPLE_RATE_HZ  # Longer audio is enhanced in pieces, to bound memory.
_OVERLAP_SAMPLES = SAMPLE_RATE_HZ


class Enhancer:
    """Each signal is run alone and at its own length, through one graph for all lengths.

    Padding changes the U-Nets' output, so signals are never batched or bucketed.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        signature = [tf.TensorSpec((1, None))]
        if model.hop_samples:
            signature.append([tf.TensorSpec(part.shape) for part in model.initial_state(1)])
        function = model.stream if model.hop_samples else model.call
        self._run = cpu_kernels.traced(function, signature)

    @classmethod
    def load(cls, checkpoint_dir: str | os.PathLike[str]) -> "Enhancer":
        """Loads the model that `se_tf.train` kept in a folder."""
        folder = checkpoints.CheckpointFolder(Path(checkpoint_dir).expanduser())
        return restore(folder, folder.read_spec(), folder.read_weights()[0])

    def enhance(self, samples: np.ndarray, sample_rate_hz: int = SAMPLE_RATE_HZ) -> np.ndarray:
        """Takes floats in -1..1 as [samples] or [samples, channels]; returns the same shape."""
        samples = np.asarray(samples)
        if samples.dtype.kind != "f" or not np.isfinite(samples).all():
            raise InputError("samples: must be finite floats. Divide 16-bit integers by 32768.")
        if samples.ndim == 2 and 0 < samples.shape[1] <= audio.MAX_CHANNELS:
            return np.stack([self.enhance(channel, sample_rate_hz) for channel in samples.T], 1)
        if samples.ndim != 1:
            raise InputError(
                f"samples: shape {samples.shape} is not [samples, channels]. Transpose it."
            )
        noisy = audio.resample(samples.astype(np.float32), sample_rate_hz, SAMPLE_RATE_HZ)
        if not len(noisy):
            return samples.astype(np.float32)
        enhanced = self._streamed(noisy) if self._model.hop_samples else self._cross_faded(noisy)
        enhanced = audio.resample(enhanced, SAMPLE_RATE_HZ, sample_rate_hz)[: len(samples)]
        return np.pad(enhanced, (0, len(samples) - len(enhanced)))

    def _streamed(self, noisy: np.ndarray) -> np.ndarray:
        hop, delay = self._model.hop_samples, self._model.delay_samples
        padded = np.pad(noisy, (0, delay + -(len(noisy) + delay) % hop))
        state, size = self._model.initial_state(1), CHUNK_SAMPLES // hop * hop
        for start in range(0, len(padded), size):
            output, state = self._run(padded[None, start : start + size], state)
            padded[start : start + size] = output[0]
        return padded[delay : delay + len(noisy)]

    def _cross_faded(self, noisy: np.ndarray) -> np.ndarray:
        advance = max(len(noisy) - _OVERLAP_SAMPLES, 1)
        count = -(-advance // (CHUNK_SAMPLES - _OVERLAP_SAMPLES))
        fade_in = np.sin(np.linspace(0, np.pi / 2, _OVERLAP_SAMPLES, dtype=np.float32)) ** 2
        enhanced = np.zeros_like(noisy)
        for number in range(count):
            span = slice(
                number * advance // count, (number + 1) * advance // count + _OVERLAP_SAMPLES
            )
            piece = np.array(self._run(noisy[None, span])[0])
            if number > 0:
                piece[:_OVERLAP_SAMPLES] *= fade_in
            if number < count - 1:
                piece[-_OVERLAP_SAMPLES:] *= 1 - fade_in
            enhanced[span] += piece
        return enhanced


def restore(
    folder: checkpoints.CheckpointFolder, spec: models.ModelSpec, weights: Mapping[str, Any]
) -> Enhancer:
    try:
        model = models.build(spec)
        model.assign(weights)
    except (TypeError, ValueError, IndexError) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"{folder.spec_path}: {cause}. Restore the folder as it was saved."
        ) from None
    return Enhancer(model)
