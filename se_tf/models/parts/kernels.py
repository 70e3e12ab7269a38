"""The heavy operations of the models, in a form that a caller can replace while it traces them."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

from keras import ops

from se_tf.models.parts.base import Tensor


class Kernels:
    """Plain `keras.ops`. A subclass computes the same values in a way that suits some device."""

    has_fft = True  # Without one, transforms multiply by the DFT matrix.

    def convolve(self, x: Tensor, kernel: Tensor) -> Tensor:
        """Of [batch, bin, frame, channel], with stride 1 and zero padding that keeps the size."""
        return ops.conv(x, kernel, padding="same", data_format="channels_last")

    def fused(self, function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        """Calls a function of cheap operations on large tensors, which reads no variable."""
        return function(*tensors)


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
