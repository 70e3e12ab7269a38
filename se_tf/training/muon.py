"""Muon (Keller Jordan et al., 2024): momentum whose singular values are all brought near to 1."""

import math

import tensorflow as tf

_MOMENTUM = 0.95
_ITERATIONS = 5
_QUINTIC = (3.4445, -4.7750, 2.0315)
_ADAM_RMS = 0.2  # Updates of Adam's usual size let the two share a learning rate.


def direction(gradient: tf.Tensor, momentum: tf.Variable) -> tf.Tensor:
    """Updates `momentum`, and returns what to take from a matrix for each unit of the rate."""
    ahead = gradient + _MOMENTUM * momentum.assign(_MOMENTUM * momentum + gradient)
    is_tall = ahead.shape[0] > ahead.shape[1]
    x = tf.transpose(ahead) if is_tall else ahead
    x /= tf.norm(x) + 1e-12
    a, b, c = _QUINTIC
    for _ in range(_ITERATIONS):
        gram = tf.matmul(x, x, transpose_b=True)
        x = a * x + (b * gram + c * gram @ gram) @ x
    return (tf.transpose(x) if is_tall else x) * (_ADAM_RMS * math.sqrt(max(x.shape)))
