"""ONNX, for `light` and other causal models (any number of hops a call), and for `offline`.

tf2onnx would spell out the recurrences as loops of small operations. So these are traced as named
gaps, which ONNX's own operators then fill.
"""

import functools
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
_IS_ONE_HOP = "is_one_hop"
_GAP, _GAP_DOMAIN = "PyFuncStateless", "se_tf"


def _gap(token: str, inputs: Sequence[tf.Tensor], *shapes: Sequence[int | None]) -> list[tf.Tensor]:
    outputs = tf.raw_ops.PyFuncStateless(input=inputs, token=token, Tout=[tf.float32] * len(shapes))
    return [
        tf.reshape(x, [n or -1 for n in shape]) for x, shape in zip(outputs, shapes, strict=True)
    ]


@functools.cache
def _stages(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the three tables of a real transform in Cooley and Tukey's two steps.

    A frame is a table of rows and columns. The first matrix transforms its columns, the turns
    multiply the result, and the second matrix transforms the rows. The axis of 4 holds the real
    products within a complex one. Unlike one matrix, these stay in a core's cache.
    """
    rows = max(n for n in range(1, math.isqrt(size) + 1) if size % n == 0)
    columns = size // rows

    def wave(first: int, second: int, period: int) -> np.ndarray:
        return np.exp(-2j * np.pi * np.outer(np.arange(first), np.arange(second)) / period)

    down, turns, along = (
        wave(rows, rows, rows),
        wave(rows, columns, size),
        wave(columns, columns // 2 + 1, columns),
    )
    first = np.stack([down.real, down.imag, down.real, down.imag], axis=1).reshape(-1, rows)
    turned = np.stack([turns.real, -turns.imag, turns.imag, turns.real], axis=1).reshape(
        -1, columns
    )
    of_real, of_imaginary = (
        np.hstack([along.real, along.imag]),
        np.hstack([-along.imag, along.real]),
    )
    second = np.vstack([of_real, of_real, of_imaginary, of_imaginary])
    return first.astype(np.float32), turned.astype(np.float32), second.astype(np.float32)


class _WithGaps(kernels.Kernels):
    """It takes one signal at a time."""

    def rfft(self, frames: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        first, turns, second = _stages(size := frames.shape[2])
        rows, columns, half = first.shape[1], turns.shape[1], second.shape[1] // 2
        x = tf.matmul(first, tf.reshape(frames, (-1, rows, columns))) * turns
        x = tf.reshape(tf.reshape(x, (-1, 4 * columns)) @ second, (-1, rows, 2 * half))
        x = tf.reshape(tf.transpose(x, (0, 2, 1)), (1, -1, 2 * half * rows))
        return x[..., : size // 2 + 1], x[..., half * rows : half * rows + size // 2 + 1]

    def irfft(self, spectrum: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        """It is the transpose of `rfft`, with each bin counted as often as it occurs."""
        first, turns, second = _stages(size := 2 * (spectrum[0].shape[2] - 1))
        rows, columns, half = first.shape[1], turns.shape[1], second.shape[1] // 2
        counts = np.array([1, *[2] * (size // 2 - 1), 1], np.float32) / size
        padding = (0, 0), (0, 0), (0, half * rows - len(counts))
        x = tf.concat([tf.pad(part * counts, padding) for part in spectrum], axis=2)
        x = tf.transpose(tf.reshape(x, (-1, 2 * half, rows)), (0, 2, 1))
        x = tf.reshape(tf.reshape(x, (-1, 2 * half)) @ second.T, (-1, 4 * rows, columns)) * turns
        return tf.reshape(tf.matmul(first.T, x), (1, -1, size))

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


def _floats(*names: str) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names]


def _filling(gap: onnx.NodeProto) -> list[onnx.NodeProto]:
    kind, text = next(a.s for a in gap.attribute if a.name == "token").decode().split()
    number, inputs, outputs, node = int(text), list(gap.input), list(gap.output), helper.make_node
    if kind == "gru":
        inputs.insert(4, "")  # No sequence lengths.
        return [node("GRU", inputs, outputs, hidden_size=number, linear_before_reset=1)]
    decay, old, term, faded, new, copy, last, scanned, faded_once, once = (
        f"{gap.name}/{n}" for n in range(10)
    )
    steps = [
        node("Mul", [old, decay], [faded]),
        node("Add", [faded, term], [new]),
        node("Identity", [new], [copy]),
    ]
    body = helper.make_graph(steps, gap.name, _floats(old, term), _floats(new, copy))
    axes: dict[str, Any] = {"scan_input_axes": [1], "scan_output_axes": [1]}
    scan = node("Scan", inputs, [last, scanned], body=body, num_scan_inputs=1, **axes)
    # Starting a scan takes as long as a tenth of a live hop, which needs only its one step.
    step = [
        node("Mul", [inputs[0], decay], [faded_once]),
        node("Add", [faded_once, inputs[1]], [once]),
    ]
    branches: dict[str, Any] = {
        "then_branch": helper.make_graph(step, once, [], _floats(once)),
        "else_branch": helper.make_graph([scan], scanned, [], _floats(scanned)),
    }
    return [
        _constant(decay, np.float32(math.exp(-1 / number))),
        node("If", [_IS_ONE_HOP], outputs, **branches),
    ]


def write(model: Model, path: Path) -> None:
    function = (signatures.streaming if model.hop_samples else signatures.whole)(model, _WithGaps())
    converted, _ = tf2onnx.convert.from_function(
        function, function.input_signature, opset=_OPSET, custom_ops={_GAP: _GAP_DOMAIN}
    )
    graph = converted.graph
    nodes = [new for n in graph.node for new in (_filling(n) if n.op_type == _GAP else [n])]
    if any(node.op_type == "If" for node in nodes):  # A model that looks ahead never has one hop.
        nodes[:0] = [
            _constant("hop_samples", np.array([model.hop_samples])),
            helper.make_node("Shape", [graph.input[0].name], ["samples"], start=1),
            helper.make_node("Equal", ["samples", "hop_samples"], [_IS_ONE_HOP]),
        ]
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
