"""A trained model as a function from noisy samples to enhanced ones."""

import os
from pathlib import Path

import numpy as np

from se_tf.inference.network import Network
from se_tf.inference.stream import Stream
from se_tf.models import checkpoints
from se_tf.util.rates import DEFAULT_RATE_HZ


class Enhancer:
    def __init__(self, network: Network) -> None:
        self._network = network

    @property
    def model_rate_hz(self) -> int:
        """The model's own rate. Audio at another is resampled to it and back."""
        return self._network.rate_hz

    @classmethod
    def load(cls, checkpoint_dir: str | os.PathLike[str] | None = None) -> "Enhancer":
        """Loads the shipped model, or one that `se-tf train` or `se-tf export` wrote."""
        is_shipped = checkpoint_dir is None or checkpoint_dir == checkpoints.SHIPPED_NAME
        path = checkpoints.SHIPPED if is_shipped else Path(checkpoint_dir or "").expanduser()
        folder = checkpoints.CheckpointFolder(path)
        if folder.runs_on_onnx():
            from se_tf.inference.onnx_network import OnnxNetwork

            return cls(OnnxNetwork(folder.onnx_path))
        spec, (weights, _) = folder.read_spec(), folder.read_weights()
        from se_tf.inference import keras_network

        return cls(keras_network.KerasNetwork(keras_network.restore(folder, spec, weights)))

    def enhance(
        self,
        samples: np.ndarray,
        sample_rate_hz: int = DEFAULT_RATE_HZ,
        *,
        attenuation_limit_db: float | None = None,
    ) -> np.ndarray:
        """Takes floats in -1..1 as [samples] or [samples, channels]; returns the same shape."""
        stream = self.stream(sample_rate_hz, attenuation_limit_db=attenuation_limit_db)
        return np.concatenate([stream.process(samples), stream.flush()])

    def stream(
        self, sample_rate_hz: int = DEFAULT_RATE_HZ, *, attenuation_limit_db: float | None = None
    ) -> Stream:
        """For audio that arrives in chunks. Each stream has a state of its own."""
        return Stream(self._network, sample_rate_hz, attenuation_limit_db)
