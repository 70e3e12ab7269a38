"""The functions that every export offers."""

import itertools
from typing import Any

import tensorflow as tf

from se_tf.backend import kernels
from se_tf.inference.onnx_network import INPUTS, OUTPUTS
from se_tf.models import checkpoints
from se_tf.models.base import Model


def description(model: Model) -> dict[str, int]:
    about = {
        "format_version": checkpoints.version_for(model.rate_hz),
        "sample_rate_hz": model.rate_hz,
    }
    if model.hop_samples:
        about |= {"hop_samples": model.hop_samples, "delay_samples": model.delay_samples}
        about["state_size"] = sum(_widths(model))
    return about


def _widths(model: Model) -> list[int]:
    return [part.shape[1] for part in model.initial_state(1)]


def whole(model: Model, chosen: kernels.Kernels) -> Any:
    model.avoid_cudnn()

    def enhance(noisy: tf.Tensor) -> dict[str, tf.Tensor]:
        with kernels.inferring(chosen):
            return {OUTPUTS[0]: model.call(noisy)}

    return tf.function(enhance, [tf.TensorSpec((1, None), name=INPUTS[0])], autograph=False)


def streaming(model: Model, chosen: kernels.Kernels, samples: int | None = None) -> Any:
    """All the state is one vector, which starts as zeros."""
    model.avoid_cudnn()
    ends = [0, *itertools.accumulate(_widths(model))]

    def stream(noisy: tf.Tensor, state: tf.Tensor) -> dict[str, tf.Tensor]:
        with kernels.inferring(chosen):
            output, parts = model.stream(
                noisy, [state[:, a:b] for a, b in itertools.pairwise(ends)]
            )
        return dict(zip(OUTPUTS, (output, tf.concat(parts, axis=1)), strict=True))

    shapes = zip(((1, samples), (1, ends[-1])), INPUTS, strict=True)
    return tf.function(stream, [tf.TensorSpec(s, name=n) for s, n in shapes], autograph=False)
