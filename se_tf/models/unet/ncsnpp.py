"""NCSN++M, the U-Net of both of the paper's models. Tensors are [batch, bin, frame, channel]."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from se_tf.backend import kernels
from se_tf.models.base import Seeds, Tensor, dense, seed_sequence

FRAME_MULTIPLE = 64
# 2 s, as in training, and it needs no padding. Memory grows by up to 0.2 GB with each second.
PIECE_HOPS = 4 * FRAME_MULTIPLE - 1
_SMALL_VARIANCE = 1e-10  # For convolutions that end a branch, so that it starts near zero.
_NORM_EPSILON = 1e-6
_FOURIER_DEVIATION = 16.0


class Conv(keras.layers.Layer):
    def __init__(
        self,
        name: str,
        inputs: int,
        outputs: int,
        size: int,
        policy: str,
        kernel: Any,
        bias: Any = "zeros",
    ) -> None:
        super().__init__(name=name, dtype=policy)
        self._initializers = kernel, bias
        self.build((size, size, inputs, outputs))

    def build(self, shape: tuple[int, ...]) -> None:
        self.kernel = self.add_weight(shape, self._initializers[0], name="kernel")
        self.bias = self.add_weight(shape[3:], self._initializers[1], name="bias")

    def call(self, x: Tensor, biased: bool = True) -> Tensor:
        """A caller that passes over the output anyway can add the bias there at no cost."""
        output = kernels.current().convolve(x, ops.convert_to_tensor(self.kernel))
        return output + self.bias if biased else output


def _glorot(seeds: Seeds, variance: float = 1.0) -> keras.Initializer:
    return keras.initializers.VarianceScaling(variance, "fan_avg", "uniform", seeds())


def _merge(first: Tensor, second: Tensor) -> Tensor:
    return (first + second) * math.sqrt(0.5)


def _merge_with_bias(first: Tensor, second: Tensor, bias: Tensor) -> Tensor:
    return _merge(first, second + bias)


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


def _group_means(by_channel: Tensor) -> Tensor:
    channels = by_channel.shape[3]
    groups = min(channels // 4, 32)
    grouped = ops.reshape(by_channel, (-1, groups, channels // groups))
    means = ops.mean(grouped, axis=2, keepdims=True) + ops.zeros_like(grouped)
    return ops.reshape(means, (-1, 1, 1, channels))


def _activated(x: Tensor, shift: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    """swish(GroupNorm(x + shift)), as one multiply-add for each channel, with float32 statistics.

    Keras's layer costs as much as a 3x3 convolution on a CPU; this form costs a quarter of that.
    """
    wide = ops.cast(x, "float32")
    first, second = (ops.mean(v, axis=(1, 2), keepdims=True) for v in (wide, ops.square(wide)))
    mean = _group_means(first + shift)
    variance = _group_means(second + shift * (2 * first + shift)) - mean * mean
    gain = scale * ops.rsqrt(ops.maximum(variance, 0.0) + _NORM_EPSILON)
    normal = ops.cast(wide * gain + (offset + (shift - mean) * gain), x.dtype)
    return normal * ops.sigmoid(normal)


class NormAndActivation(keras.layers.Layer):
    def __init__(self, name: str, channels: int) -> None:
        super().__init__(name=name, dtype="float32", autocast=False)
        self.build(channels)

    def build(self, channels: int) -> None:
        self.scale = self.add_weight((channels,), "ones", name="scale")
        self.offset = self.add_weight((channels,), "zeros", name="offset")

    def call(self, x: Tensor, shift: Tensor = None) -> Tensor:
        """float32 `shift` [batch or 1, 1, 1, channels] is added to `x` first."""
        shift = ops.zeros((1, 1, 1, x.shape[3])) if shift is None else shift
        weights = map(ops.convert_to_tensor, (self.scale, self.offset))
        return kernels.current().fused(_activated, x, shift, *weights)


class Block(keras.layers.Layer):
    def __init__(
        self, name: str, inputs: int, outputs: int, time_width: int, seeds: Seeds, policy: str
    ) -> None:
        super().__init__(name=name, dtype=policy)
        self.norm1 = NormAndActivation(f"{name}_norm1", inputs)
        self.conv1 = Conv(f"{name}_conv1", inputs, outputs, 3, policy, _glorot(seeds))
        self.time = (
            dense(f"{name}_time", time_width, outputs, seeds, policy) if time_width else None
        )
        self.norm2 = NormAndActivation(f"{name}_norm2", outputs)
        small = _glorot(seeds, _SMALL_VARIANCE)
        self.conv2 = Conv(f"{name}_conv2", outputs, outputs, 3, policy, small)
        self.shortcut = None
        if inputs != outputs:
            self.shortcut = Conv(f"{name}_shortcut", inputs, outputs, 1, policy, _glorot(seeds))
        self.built = True

    def call(self, x: Tensor, embedding: Tensor = None) -> Tensor:
        branch = self.conv1(self.norm1(x), biased=False)
        shift = ops.reshape(ops.cast(self.conv1.bias, "float32"), (1, 1, 1, -1))
        if self.time is not None:
            shift += ops.cast(self.time(embedding), "float32")[:, None, None]
        branch = self.conv2(self.norm2(branch, shift), biased=False)
        bias = ops.convert_to_tensor(self.conv2.bias)
        if self.shortcut is not None:
            x, bias = self.shortcut(x, biased=False), bias + self.shortcut.bias
        return kernels.current().fused(_merge_with_bias, x, branch, bias)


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
    """Maps float32 [batch, bins, frames, inputs] to float32 [batch, bins, frames, 2]."""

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
            Conv(f"pyramid{n}", inputs, widths[n], 1, policy, _glorot(seeds)) for n in levels
        ]
        self.encoder = [
            stage(f"encoder{n}", [widths[n]] + [widths[n + 1]] * blocks) for n in levels
        ]
        self.decoder = [
            stage(f"decoder{n}", [widths[n + 1]] * blocks + [widths[n]]) for n in levels
        ]
        self.taps = [
            Conv(f"tap{n}", widths[n], inputs, 1, policy, _glorot(seeds, _SMALL_VARIANCE))
            for n in levels
        ]
        # The bias must not be zero: a fresh network outputs it, and the expansion is flat at 0.
        bound = inputs**-0.5
        uniform = [keras.initializers.RandomUniform(-bound, bound, seeds()) for _ in range(2)]
        self.head = Conv("head", inputs, 2, 1, "float32", *uniform)
        self.built = True

    def call(self, x: Tensor, time: Tensor = None) -> Tensor:
        frames = valid = ops.shape(x)[2]
        is_padded = not isinstance(frames, int) or frames % FRAME_MULTIPLE > 0

        def masked(h: Tensor) -> Tensor:
            if not is_padded:
                return h
            return h * ops.cast(ops.arange(ops.shape(h)[2]) < valid, h.dtype)[:, None]

        fused = kernels.current().fused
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
                h, taps, valid = fused(_up_bilinear, h), _up_nearest(taps), valid * 2
            for block in self.decoder[level]:
                h = masked(block(fused(_merge, h, skips.pop()), embedding))
            tap = ops.cast(self.taps[level](h), "float32")
            taps = tap if taps is None else taps + tap
        return self.head(taps)[:, :, :frames]
