"""A GRU layer's forward and backward pass, arranged for training on a CPU.

Without cuDNN, Keras multiplies by both kernels and adds to both of their gradients at every frame.
Here the loops hold only what depends on the frame before; the rest is a few large products.
"""

import keras
import numpy as np
from keras import ops

from se_tf.models.base import Tensor


def run_from_silence(layer: keras.layers.GRU, x: Tensor) -> Tensor:
    """Equals the outputs of `layer` on float32 [frame, batch, inputs] from a zero state."""
    cell = layer.cell
    # A custom gradient takes tensors, not variables; the product makes them so.
    kernel, recurrent_kernel, bias = (
        ops.convert_to_tensor(w) * 1.0 for w in (cell.kernel, cell.recurrent_kernel, cell.bias)
    )
    return _recur(_project(x, kernel) + bias[0], recurrent_kernel, bias[1])


def _project(x: Tensor, kernel: Tensor) -> Tensor:
    product = ops.matmul(ops.reshape(x, (-1, x.shape[2])), kernel)
    return ops.reshape(product, (-1, ops.shape(x)[1], kernel.shape[1]))


def _gates(from_input: Tensor, from_memory: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The update gate, the reset gate, the candidate, and the memory's part in the candidate."""
    # With a sigmoid for each gate, XLA makes one loop of all this, which it does not vectorise.
    units = from_input.shape[-1] // 3
    gates = ops.sigmoid(from_input[..., : 2 * units] + from_memory[..., : 2 * units])
    update, reset, recalled = gates[..., :units], gates[..., units:], from_memory[..., 2 * units :]
    return update, reset, ops.tanh(from_input[..., 2 * units :] + reset * recalled), recalled


@ops.custom_gradient
def _recur(inputs: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    units = kernel.shape[0]
    silence = ops.zeros((ops.shape(inputs)[1], units))

    def forward(memory: Tensor, from_input: Tensor) -> tuple[Tensor, Tensor]:
        update, _, candidate, _ = _gates(from_input, ops.matmul(memory, kernel) + bias)
        memory = candidate + update * (memory - candidate)
        return memory, memory

    _, outputs = ops.scan(forward, silence, inputs)

    def gradient(*given: Tensor, upstream: Tensor = None) -> tuple[Tensor, Tensor, Tensor]:
        before = ops.concatenate([silence[None], outputs[:-1]], axis=0)
        update, reset, candidate, recalled = _gates(inputs, _project(before, kernel) + bias)
        # How the new memory changes with each of the three sums that the old memory enters.
        by_candidate = (1 - update) * (1 - candidate * candidate)
        by_recalled = by_candidate * reset
        by_update = (before - candidate) * update * (1 - update)
        slopes = ops.stack([by_update, by_recalled * recalled * (1 - reset), by_recalled], 2)
        transposed = ops.transpose(kernel)

        direct = given[0] if upstream is None else upstream

        def backward(later: Tensor, frame: Tensor) -> tuple[Tensor, Tensor]:
            total = direct[frame] + later
            of_sums = ops.reshape(total[:, None] * slopes[frame], (-1, 3 * units))
            return total * update[frame] + ops.matmul(of_sums, transposed), total

        # Over numbers, because Keras cannot scan over several tensors whose length is not known.
        frames = ops.arange(ops.shape(inputs)[0], dtype="int32")
        _, totals = ops.scan(backward, silence, frames, reverse=True)
        of_memory = totals[:, :, None] * slopes
        is_candidate = np.arange(3)[:, None] == 2
        of_inputs = ops.where(is_candidate, (totals * by_candidate)[:, :, None], of_memory)
        of_inputs = ops.reshape(of_inputs, ops.shape(inputs))
        flat = ops.reshape(of_memory, (-1, 3 * units))
        of_kernel = ops.matmul(ops.transpose(ops.reshape(before, (-1, units))), flat)
        return of_inputs, of_kernel, ops.sum(flat, axis=0)

    return outputs, gradient
