"""Takes a constant offset (DC) out of a stream before a network hears it."""

import numpy as np
from keras import ops

from se_tf.backend import kernels
from se_tf.models.base import Tensor
from se_tf.models.light import causal

MEMORY_WIDTH = 2  # The fading sums of the samples and of their count.


def removed(samples: Tensor, sums: Tensor, hop_samples: int) -> tuple[Tensor, Tensor]:
    """Subtracts the running mean from [batch, whole hops], and returns the new sums too.

    The mean is right from the first hop. Digital silence, as in a mute or in padding, has no
    offset, so it is left out of the mean and stays zero.
    """
    hops = ops.reshape(samples, (ops.shape(samples)[0], -1, hop_samples))
    is_set = ops.sign(ops.abs(hops))
    beside = ops.pad(is_set, ((0, 0), (0, 0), (1, 1)), constant_values=1.0)
    is_heard = ops.maximum(is_set, beside[..., :-2] * beside[..., 2:])  # A lone zero is sound.
    counted = ops.stack([ops.mean(hops, axis=2), ops.mean(is_heard, axis=2)], axis=2)
    totals = kernels.current().fading_sums(counted, sums, causal.MEAN_FRAMES)
    before = ops.concatenate([sums[:, None], totals[:, :-1]], axis=1)
    end = totals[..., :1] / (totals[..., 1:] + 1e-9)
    # The mean moves evenly through a hop, as a step would click. The first hop has none before it.
    start = (before[..., :1] + 1e-3 * end) / (before[..., 1:] + 1e-3)
    ramp = np.arange(1, hop_samples + 1, dtype=np.float32) / hop_samples
    centred = hops - (start + (end - start) * ramp) * is_heard
    return ops.reshape(centred, (ops.shape(samples)[0], -1)), totals[:, -1]
