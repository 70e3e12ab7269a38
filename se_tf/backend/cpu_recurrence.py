"""A GRU layer's forward and backward pass, arranged for training on a CPU.

Without cuDNN, Keras stores every gate and multiplies by both kernels at every frame. Here the
input's product is one large one, and the backward loop computes the gates again, in a core's cache.
"""

from typing import Any

import keras
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla


def run_from_silence(layer: keras.layers.GRU, x: tf.Tensor, in_xla: bool = False) -> tf.Tensor:
    """Equals the outputs of `layer` on float32 [frame, batch, inputs] from a zero state."""
    kernel, recurrent_kernel, bias = (tf.convert_to_tensor(w.value) for w in layer.cell.weights)
    product = tf.reshape(x, (-1, x.shape[2])) @ kernel + bias[0]
    inputs = tf.reshape(product, (-1, tf.shape(x)[1], kernel.shape[1]))
    recur = tf.custom_gradient(lambda x, kernel, bias: _recur(x, kernel, bias, in_xla))
    return recur(inputs, recurrent_kernel, bias[1])


def _gates(from_input: tf.Tensor, from_memory: tf.Tensor, in_xla: bool) -> tuple[tf.Tensor, ...]:
    """The update gate, the reset gate, the candidate, and the memory's part in the candidate."""
    units = from_input.shape[-1] // 3
    gates = tf.sigmoid(from_input[:, : 2 * units] + from_memory[:, : 2 * units])
    if in_xla:  # Or it makes one loop of all this, which it does not vectorise.
        (gates,) = xla.optimization_barrier(gates)
    update, reset, recalled = gates[:, :units], gates[:, units:], from_memory[:, 2 * units :]
    return update, reset, tf.tanh(from_input[:, 2 * units :] + reset * recalled), recalled


def _recur(inputs: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, in_xla: bool) -> Any:
    silence = tf.zeros_like(inputs[0, :, : kernel.shape[0]])

    def forward(memory: tf.Tensor, from_input: tf.Tensor) -> tf.Tensor:
        update, _, candidate, _ = _gates(from_input, memory @ kernel + bias, in_xla)
        return candidate + update * (memory - candidate)

    outputs = tf.scan(forward, inputs, silence, parallel_iterations=1)

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
        memories, transposed = tf.concat([silence[None], outputs[:-1]], 0), tf.transpose(kernel)
        upstream = tf.convert_to_tensor(upstream)

        def backward(frame: tf.Tensor, later: tf.Tensor, of_inputs: Any, *sums: tf.Tensor) -> Any:
            memory, total = memories[frame], upstream[frame] + later
            update, reset, candidate, recalled = _gates(
                inputs[frame], memory @ kernel + bias, in_xla
            )
            of_candidate = total * (1 - update) * (1 - candidate * candidate)
            of_recalled = of_candidate * reset
            of_update = total * (memory - candidate) * update * (1 - update)
            of_gates = [of_update, of_recalled * recalled * (1 - reset)]
            of_product = tf.concat([*of_gates, of_recalled], 1)
            return (
                frame - 1,
                total * update + of_product @ transposed,
                of_inputs.write(frame, tf.concat([*of_gates, of_candidate], 1)),
                sums[0] + tf.matmul(memory, of_product, transpose_a=True),
                sums[1] + of_product,
            )

        frames = tf.shape(inputs)[0]
        empty = tf.TensorArray(tf.float32, frames, element_shape=inputs.shape[1:])
        start = (frames - 1, silence, empty, tf.zeros_like(kernel), tf.zeros_like(inputs[0]))
        *_, of_inputs, of_kernel, of_bias = tf.while_loop(
            lambda frame, *_: frame >= 0, backward, start, maximum_iterations=frames
        )
        return of_inputs.stack(), of_kernel, tf.reduce_sum(of_bias, 0)

    return outputs, gradient
