"""The heavy operations of the models, in a form that a caller can replace while it traces them."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import keras
from keras import ops

Tensor = Any  # Of whichever backend Keras runs on.

_BLOCK = 32


class Kernels:
    """Plain `keras.ops`. A subclass computes the same values in a way that suits some device."""

    has_fft = True  # Without one, transforms multiply by the DFT matrix.

    def convolve(self, x: Tensor, kernel: Tensor) -> Tensor:
        """Of [batch, bin, frame, channel], with stride 1 and zero padding that keeps the size."""
        return ops.conv(x, kernel, padding="same", data_format="channels_last")

    def fused(self, function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        """Calls a function of cheap operations on large tensors, which reads no variable."""
        return function(*tensors)

    def rfft(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        return ops.rfft(frames)

    def irfft(self, spectrum: tuple[Tensor, Tensor]) -> Tensor:
        return ops.irfft(spectrum, fft_length=2 * (spectrum[0].shape[2] - 1))

    def recur(self, layer: keras.layers.GRU, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs for [frame, row, channel], and the last memory."""
        output, memory = layer(ops.transpose(x, (1, 0, 2)), initial_state=[memory])
        return ops.transpose(output, (1, 0, 2)), memory

    def recur_from_silence(self, layer: keras.layers.GRU, x: Tensor, silence: Tensor) -> Tensor:
        """The outputs alone, from a memory of zeros, as training needs them."""
        return self.recur(layer, x, silence)[0]

    def fading_sums(self, x: Tensor, before: Tensor, span_frames: int) -> Tensor:
        """Sums [batch, frame, values] up to each frame. A term falls by 1/e in `span_frames`."""

        def decays(size: Tensor, frames_apart: int) -> Tensor:
            """[later, earlier]: what is left at the later position of a term at the earlier one."""
            positions = ops.cast(ops.arange(size), "float32")
            ages = (positions[:, None] - positions) * frames_apart / span_frames
            return ops.where(ages >= 0, ops.exp(-ops.abs(ages)), 0.0)

        # Each block of frames is one product; only the blocks' last sums are passed along.
        batch_size, frames, width = ops.shape(x)
        x = ops.pad(x, ((0, 0), (0, -frames % _BLOCK), (0, 0)))
        blocks = ops.reshape(x, (batch_size, -1, _BLOCK, width))
        within = ops.einsum("ts,bnsk->bntk", decays(_BLOCK, 1), blocks)
        ends = ops.concatenate([before[:, None], within[:, :-1, -1]], axis=1)
        carried = ops.einsum("nm,bmk->bnk", decays(ops.shape(ends)[1], _BLOCK), ends)
        totals = within + carried[:, :, None] * decays(_BLOCK + 1, 1)[1:, :1]
        return ops.reshape(totals, (batch_size, -1, width))[:, :frames]


_PLAIN = Kernels()
_current = contextvars.ContextVar("kernels", default=_PLAIN)
current = _current.get


@contextlib.contextmanager
def using(chosen: Kernels) -> Iterator[None]:
    token = _current.set(chosen)
    try:
        yield
    finally:
        _current.reset(token)


@contextlib.contextmanager
def inferring(chosen: Kernels) -> Iterator[None]:
    """Inside the block no variable changes, even that of a layer which is told to train."""
    with using(chosen), keras.StatelessScope(initialize_variables=False):
        yield
