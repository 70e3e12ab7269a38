"""NCSN++M, the U-Net of both of the paper's models. Tensors are [batch, bin, frame, channel]."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from se_tf.models.parts.base import Seeds, Tensor, dense, seed_sequence

FRAME_MULTIPLE = 64
_SMALL_VARIANCE = 1e-10  # For convolutions that end a branch, so that it starts near zero.
_NORM_EPSILON = 1e-6
_FOURIER_DEVIATION = 16.0


def _conv(
    name: str, inputs: int, outputs: int, size: int, policy: str, kernel: Any, bias: Any = "zeros"
) -> keras.layers.Conv2D:
    layer = keras.layers.Conv2D(
        outputs,
        size,
        padding="same",
        data_format="channels_last",
        kernel_initializer=kernel,
        bias_initializer=bias,
        name=name,
        dtype=policy,
    )
    layer.build((None, None, None, inputs))
    return layer


def _glorot(seeds: Seeds, variance: float = 1.0) -> keras.Initializer:
    return keras.initializers.VarianceScaling(variance, "fan_avg", "uniform", seeds())


def _merge(first: Tensor, second: Tensor) -> Tensor:
    return (first + second) * math.sqrt(0.5)


def _down(x: Tensor) -> Tensor:
    return ops.average_pool(x, 2, 2, data_format="channels_last")


def _interleave(first: Tensor, second: Tensor, axis: int) -> Tensor:
    shape = list(ops.shape(first))
    shape[axis] *= 2
    return ops.reshape(ops.stack([first, second], axis=axis + 1), shape)


def _up_nearest(x: Tensor) -> Tensor:
    x = _interleave(x, x, 2)
    return _interleave(x, x, 1)


def _up_bilinear(x: Tensor) -> Tensor:
    """Half-pixel centres, clamped edges. Unlike an image resize it keeps a 16-bit dtype."""
    for axis in (2, 1):
        whole = (slice(None),) * axis
        before = ops.concatenate([x[(*whole, slice(1))], x[(*whole, slice(-1))]], axis)
        after = ops.concatenate([x[(*whole, slice(1, None))], x[(*whole, slice(-1, None))]], axis)
        x = _interleave(0.75 * x + 0.25 * before, 0.75 * x + 0.25 * after, axis)
    return x


class GroupNorm(keras.layers.Layer):
    """Group normalisation as one multiply-add for each channel, with float32 statistics.

    Keras's layer costs as much as a 3x3 convolution on a CPU; this form costs a quarter of that.
    """

    def __init__(self, name: str, channels: int, policy: str) -> None:
        super().__init__(name=name, dtype=policy)
        self.groups = min(channels // 4, 32)
        self.build(channels)

    def build(self, channels: int) -> None:
        self.scale = self.add_weight((channels,), "ones", name="scale", autocast=False)
        self.offset = self.add_weight((channels,), "zeros", name="offset", autocast=False)

    def _group_mean(self, x: Tensor) -> Tensor:
        by_channel = ops.mean(x, axis=(1, 2))
        grouped = ops.reshape(by_channel, (-1, self.groups, x.shape[3] // self.groups))
        means = ops.mean(grouped, axis=2, keepdims=True) + ops.zeros_like(grouped)
        return ops.reshape(means, (-1, 1, 1, x.shape[3]))

    def call(self, x: Tensor) -> Tensor:
        x = ops.cast(x, "float32")
        mean = self._group_mean(x)
        variance = ops.maximum(self._group_mean(x * x) - mean * mean, 0.0)
        gain = self.scale * ops.rsqrt(variance + _NORM_EPSILON)
        return ops.cast(x * gain + (self.offset - mean * gain), self.compute_dtype)


class Block(keras.layers.Layer):
    def __init__(
        self, name: str, inputs: int, outputs: int, time_width: int, seeds: Seeds, policy: str
    ) -> None:
        super().__init__(name=name, dtype=policy)
        self.norm1 = GroupNorm(f"{name}_norm1", inputs, policy)
        self.conv1 = _conv(f"{name}_conv1", inputs, outputs, 3, policy, _glorot(seeds))
        self.time = (
            dense(f"{name}_time", time_width, outputs, seeds, policy) if time_width else None
        )
        self.norm2 = GroupNorm(f"{name}_norm2", outputs, policy)
        small = _glorot(seeds, _SMALL_VARIANCE)
        self.conv2 = _conv(f"{name}_conv2", outputs, outputs, 3, policy, small)
        self.shortcut = None
        if inputs != outputs:
            self.shortcut = _conv(f"{name}_shortcut", inputs, outputs, 1, policy, _glorot(seeds))
        self.built = True

    def call(self, x: Tensor, embedding: Tensor = None) -> Tensor:
        branch = self.conv1(ops.silu(self.norm1(x)))
        if self.time is not None:
            branch += self.time(embedding)[:, None, None]
        branch = self.conv2(ops.silu(self.norm2(branch)))
        return _merge(x if self.shortcut is None else self.shortcut(x), branch)


class TimeEmbedding(keras.layers.Layer):
    """Random Fourier features of ln t. Always float32: the angles reach thousands of radians."""

    def __init__(self, width: int, seeds: Seeds) -> None:
        super().__init__(name="time", dtype="float32")
        self._initializer = keras.initializers.RandomNormal(0, _FOURIER_DEVIATION, seeds())
        self.dense1 = dense("time_dense1", 2 * width, 4 * width, seeds, "float32")
        self.dense2 = dense("time_dense2", 4 * width, 4 * width, seeds, "float32")
        self.build(width)

    def build(self, width: int) -> None:
        self.omega = self.add_weight((width,), self._initializer, trainable=False, name="omega")

    def call(self, time: Tensor) -> Tensor:
        angles = ops.log(time)[:, None] * self.omega * 2 * math.pi
        features = ops.concatenate([ops.sin(angles), ops.cos(angles)], axis=1)
        return ops.silu(self.dense2(ops.silu(self.dense1(features))))


class NCSNpp(keras.layers.Layer):
    """Maps float32 [batch, 256, frames, inputs] to float32 [batch, 256, frames, 2]."""

    def __init__(
        self, inputs: int, widths: Sequence[int], blocks: int, timed: bool, seed: int, policy: str
    ) -> None:
        super().__init__(name="ncsnpp", dtype="float32")
        seeds, levels = seed_sequence(seed), range(len(widths) - 1)
        self.inner_dtype = keras.DTypePolicy(policy).compute_dtype
        self.embedding = TimeEmbedding(widths[0], seeds) if timed else None

        def stage(name: str, chain: list[int]) -> list[Block]:
            time_width = 4 * widths[0] if timed else 0
            return [
                Block(f"{name}_{i}", chain[i], chain[i + 1], time_width, seeds, policy)
                for i in range(blocks)
            ]

        self.pyramid = [
            _conv(f"pyramid{n}", inputs, widths[n], 1, policy, _glorot(seeds)) for n in levels
        ]
        self.encoder = [
            stage(f"encoder{n}", [widths[n]] + [widths[n + 1]] * blocks) for n in levels
        ]
        self.decoder = [
            stage(f"decoder{n}", [widths[n + 1]] * blocks + [widths[n]]) for n in levels
        ]
        self.taps = [
            _conv(f"tap{n}", widths[n], inputs, 1, policy, _glorot(seeds, _SMALL_VARIANCE))
            for n in levels
        ]
        # The bias must not be zero: a fresh network outputs it, and the expansion is flat at 0.
        bound = inputs**-0.5
        uniform = [keras.initializers.RandomUniform(-bound, bound, seeds()) for _ in range(2)]
        self.head = _conv("head", inputs, 2, 1, "float32", *uniform)
        self.built = True

    def call(self, x: Tensor, time: Tensor = None) -> Tensor:
        frames = valid = ops.shape(x)[2]
        is_padded = not isinstance(frames, int) or frames % FRAME_MULTIPLE > 0

        def masked(h: Tensor) -> Tensor:
            if not is_padded:
                return h
            return h * ops.cast(ops.arange(ops.shape(h)[2]) < valid, h.dtype)[:, None]

        embedding = None if self.embedding is None else self.embedding(time)
        x = ops.pad(x, ((0, 0), (0, 0), (0, -frames % FRAME_MULTIPLE), (0, 0)))
        h, skips = ops.zeros((), self.inner_dtype), []
        for level, blocks in enumerate(self.encoder):
            if level:
                x, h, valid = _down(x), _down(h), (valid + 1) // 2
            h = masked(_merge(h, self.pyramid[level](x)))
            for block in blocks:
                h = masked(block(h, embedding))
                skips.append(h)
        taps = None
        for level in reversed(range(len(self.decoder))):
            if taps is not None:
                h, taps, valid = _up_bilinear(h), _up_nearest(taps), valid * 2
            for block in self.decoder[level]:
                h = masked(block(_merge(h, skips.pop()), embedding))
            tap = ops.cast(self.taps[level](h), "float32")
            taps = tap if taps is None else taps + tap
        return self.head(taps)[:, :, :frames]
