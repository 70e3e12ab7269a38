"""Short-time Fourier transforms in float32. A spectrum is (real, imaginary), [batch, frame, bin].

Keras's own `istft` is wrong near both ends when the hop does not divide the window, so framing and
overlap-add are done here, as sums of shifted hops.
"""

import numpy as np
from keras import ops

from se_tf.models import kernels
from se_tf.models.base import Tensor

Spectrum = tuple[Tensor, Tensor]

_POWER_FLOOR = 1e-24  # Roots of 0 have no gradient, and under XLA they give NaN.


def product(x: Tensor, matrix: np.ndarray) -> Tensor:
    """Multiplies the last axis of [batch, frame, values] as one product, not one for each row."""
    flat = ops.matmul(ops.reshape(x, (-1, matrix.shape[0])), matrix)
    return ops.reshape(flat, (ops.shape(x)[0], -1, matrix.shape[1]))


def scaled(spectrum: Spectrum, gain: Tensor) -> Spectrum:
    return spectrum[0] * gain, spectrum[1] * gain


def rfft(frames: Tensor) -> Spectrum:
    if kernels.current().has_fft:
        return kernels.current().rfft(frames)
    matrix = np.fft.rfft(np.eye(frames.shape[2])).astype(np.complex64)
    return product(frames, matrix.real), product(frames, matrix.imag)


def irfft(spectrum: Spectrum) -> Tensor:
    """To frames of an even length. The first and last bins' imaginary parts must be zero."""
    bins = spectrum[0].shape[2]
    if kernels.current().has_fft:
        return kernels.current().irfft(spectrum)
    matrix = np.fft.irfft(np.concatenate([np.eye(bins), 1j * np.eye(bins)]))
    return product(ops.concatenate(spectrum, axis=2), matrix.astype(np.float32))


def hann(size: int) -> np.ndarray:
    return (0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)).astype(np.float32)


def analyse(samples: Tensor, window: np.ndarray, hop: int) -> Spectrum:
    """Transforms every frame that starts on a hop. `samples` holds a whole number of hops."""
    spanned = -(-len(window) // hop)
    hops = ops.reshape(samples, (ops.shape(samples)[0], -1, hop))
    shifted = [hops[:, i : (i + 1 - spanned) or None] for i in range(spanned)]
    return rfft(ops.concatenate(shifted, axis=2)[..., : len(window)] * window)


def overlap_add(frames: Tensor, hop: int) -> Tensor:
    """Sums [batch, frame, size] at intervals of `hop`, into a whole number of hops."""
    spanned = -(-frames.shape[2] // hop)
    frames = ops.pad(frames, ((0, 0), (0, 0), (0, spanned * hop - frames.shape[2])))
    hops = sum(
        ops.pad(part, ((0, 0), (i, spanned - 1 - i), (0, 0)))
        for i, part in enumerate(ops.split(frames, spanned, axis=2))
    )
    return ops.reshape(hops, (ops.shape(frames)[0], -1))


def power(spectrum: Spectrum, floor: float = _POWER_FLOOR) -> Tensor:
    return ops.maximum(ops.square(spectrum[0]) + ops.square(spectrum[1]), floor)


def pad_end(samples: Tensor, multiple: int, extra: int = 0) -> Tensor:
    """Appends zeros up to a multiple of `multiple`, and `extra` more."""
    return ops.pad(samples, ((0, 0), (0, -ops.shape(samples)[1] % multiple + extra)))
