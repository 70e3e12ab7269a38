"""ONNX, for `light` and other causal models (any number of hops a call), and for `offline`.

tf2onnx would spell out the recurrences as loops of small operations, and the transforms as stored
matrices. So these are traced as named gaps, which ONNX's own operators then fill.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from onnx import helper, numpy_helper

from se_tf.backend import kernels
from se_tf.inference.exporting import signatures
from se_tf.models.base import Model
from se_tf.storage import sealing

_OPSET = 17
_GAP, _GAP_DOMAIN = "PyFuncStateless", "se_tf"


def _gap(token: str, inputs: Sequence[tf.Tensor], *shapes: Sequence[int | None]) -> list[tf.Tensor]:
    outputs = tf.raw_ops.PyFuncStateless(input=inputs, token=token, Tout=[tf.float32] * len(shapes))
    return [
        tf.reshape(x, [n or -1 for n in shape]) for x, shape in zip(outputs, shapes, strict=True)
    ]


def _waves(size: int) -> tf.Tensor:
    """[sample, 2 · bin]: the transform's matrix, which the runtime computes once as it loads."""
    return _gap(f"waves {size}", [], (size, size + 2))[0]


class _WithGaps(kernels.Kernels):
    transforms_by_products = True

    def rfft(self, frames: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tuple(tf.split(frames @ _waves(frames.shape[2]), 2, axis=2))

    def irfft(self, spectrum: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        size = 2 * (spectrum[0].shape[2] - 1)
        counts = np.tile(np.array([1, *[2] * (size // 2 - 1), 1], np.float32), 2)
        return tf.concat(spectrum, axis=2) @ tf.transpose(_waves(size) * (counts / size))

    def recur(
        self, layer: keras.layers.GRU, x: tf.Tensor, memory: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.init_scope():
            kernel, recurrent, bias = (weight.numpy() for weight in layer.cell.weights)
        weights = map(tf.constant, (kernel.T[None], recurrent.T[None], bias.reshape(1, -1)))
        inputs, shapes = [x, *weights, memory[None]], [(None, *memory.shape), memory.shape]
        return tuple(_gap(f"gru {layer.units}", inputs, *shapes))

    def fading_sums(self, x: tf.Tensor, before: tf.Tensor, span_frames: int) -> tf.Tensor:
        return _gap(f"sums {span_frames}", [before, x], x.shape)[0]


def _constant(name: str, value: Any) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value))


def _filling(gap: onnx.NodeProto) -> list[onnx.NodeProto]:
    kind, text = next(a.s for a in gap.attribute if a.name == "token").decode().split()
    number, inputs, outputs, node = int(text), list(gap.input), list(gap.output), helper.make_node
    a, b, c, d, e, f, g = (f"{gap.name}/{n}" for n in range(7))
    if kind == "gru":
        inputs.insert(4, "")  # No sequence lengths.
        return [node("GRU", inputs, outputs, hidden_size=number, linear_before_reset=1)]
    if kind == "sums":
        steps = [_constant(c, np.float32(math.exp(-1 / number))), node("Mul", [a, c], [d])]
        steps += [node("Add", [d, b], [e]), node("Identity", [e], [f])]
        rows = [
            helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, None) for n in (a, b, e, f)
        ]
        body = helper.make_graph(steps, gap.name, rows[:2], rows[2:])
        axes: dict[str, Any] = {"scan_input_axes": [1], "scan_output_axes": [1]}
        return [node("Scan", inputs, [g, *outputs], body=body, num_scan_inputs=1, **axes)]
    # Each entry is looked up in one period of a cosine; a quarter turn on, it is minus the sine.
    bins = np.arange(number // 2 + 1, dtype=np.int32)
    samples = np.arange(number, dtype=np.int32)
    return [
        _constant(a, np.stack([samples, np.ones_like(samples)], axis=1)),
        _constant(
            b, np.stack([np.tile(bins, 2), np.array([0, number // 4], np.int32).repeat(len(bins))])
        ),
        _constant(c, np.int32(number)),
        _constant(d, np.cos(2 * np.pi * samples / number).astype(np.float32)),
        node("MatMul", [a, b], [e]),
        node("Mod", [e, c], [f]),
        node("Gather", [d, f], outputs),
    ]


def write(model: Model, path: Path) -> None:
    function = (signatures.streaming if model.hop_samples else signatures.whole)(model, _WithGaps())
    converted, _ = tf2onnx.convert.from_function(
        function, function.input_signature, opset=_OPSET, custom_ops={_GAP: _GAP_DOMAIN}
    )
    graph = converted.graph
    nodes = [new for n in graph.node for new in (_filling(n) if n.op_type == _GAP else [n])]
    filled = helper.make_model(
        helper.make_graph(nodes, "se_tf", graph.input, graph.output, graph.initializer),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=8,
        producer_name="se_tf",
    )
    about = signatures.description(model) | {"checksum": sealing.BLANK}
    if not model.hop_samples:  # A reader of version 1 expects a state.
        about |= {"format_version": 2, "piece_samples": model.piece_samples}
    helper.set_model_props(filled, {name: str(value) for name, value in about.items()})
    onnx.checker.check_model(filled)
    path.write_bytes(sealing.sealed(filled.SerializeToString()))
