"""Loads the model that the flags name, and TensorFlow only if that needs it."""

from typing import TYPE_CHECKING, Any

from se_tf.cli.config import Config
from se_tf.inference import enhancer
from se_tf.models import ModelSpec, checkpoints
from se_tf.util import runtime

if TYPE_CHECKING:
    from se_tf.models.base import Model

About = dict[str, Any]  # Describes a model in a report.


def _read(
    config: Config,
) -> tuple[checkpoints.CheckpointFolder, ModelSpec, checkpoints.Arrays, About]:
    folder, spec = config.trained_model()
    weights, about = folder.read_weights(config["load_evaluate"])
    runtime.start(verbose=config["log_level"] == 0)
    description = {"checkpoint_dir": folder.name, "model": vars(spec), "step": about.get("step")}
    return folder, spec, weights, description


def load_model(config: Config, rate_hz: int = 0) -> tuple["Model", About]:
    """The trained Keras model, at `rate_hz` if it can run at that."""
    folder, spec, weights, about = _read(config)
    from se_tf.inference import keras_network

    return keras_network.restore(folder, spec.at(rate_hz), weights), about


def load_enhancer(config: Config) -> tuple[enhancer.Enhancer, About]:
    folder = checkpoints.CheckpointFolder(config["checkpoint_dir"])
    if folder.runs_on_onnx():
        return enhancer.Enhancer.load(folder.path), {"checkpoint_dir": folder.name}
    folder, spec, weights, about = _read(config)
    return enhancer.on_keras(folder, spec, weights), about
