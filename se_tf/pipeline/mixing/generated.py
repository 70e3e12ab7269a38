"""What the effects that generate noise share. Audio is float32 [rows, samples]."""

import numpy as np

from se_tf.backend import tf
from se_tf.backend.tf import Tensor

_LOWEST_HZ = 30


def octaves(size: int, rate_hz: int) -> np.ndarray:
    """How far above 1 kHz each bin of a transform is. Slopes level off under 30 Hz."""
    hz = np.maximum(np.fft.rfftfreq(size, 1 / rate_hz), _LOWEST_HZ)
    return np.log2(hz / 1000).astype(np.float32)


def layered(audio: Tensor, layer: Tensor, lengths: Tensor, db: Tensor) -> Tensor:
    """Adds `layer` to each row, `db` above that row's own level."""
    layer *= tf.sequence_mask(lengths, tf.shape(audio)[1], tf.float32)
    audio_norm, other = (tf.norm(x, axis=1) for x in (audio, layer))
    return audio + layer * (10 ** (db / 20) * tf.math.divide_no_nan(audio_norm, other))[:, None]
