"""Loads the model that the flags name, and TensorFlow only if that needs it."""

from typing import TYPE_CHECKING, Any

from se_tf.cli.config import Config
from se_tf.inference.enhancer import Enhancer
from se_tf.models import checkpoints
from se_tf.util import runtime

if TYPE_CHECKING:
    from se_tf.models.base import Model


def load_model(config: Config) -> tuple["Model", dict[str, Any]]:
    """Returns the trained Keras model, and a description of it for a report."""
    folder, spec = config.trained_model()
    weights, about = folder.read_weights(config["load_evaluate"])
    runtime.start(verbose=config["log_level"] == 0)
    from se_tf.inference import keras_network

    description = {"checkpoint_dir": folder.name, "model": vars(spec), "step": about.get("step")}
    return keras_network.restore(folder, spec, weights), description


def load_enhancer(config: Config) -> tuple[Enhancer, dict[str, Any]]:
    folder = checkpoints.CheckpointFolder(config["checkpoint_dir"])
    if folder.runs_on_onnx():
        return Enhancer.load(folder.path), {"checkpoint_dir": folder.name}
    model, description = load_model(config)
    from se_tf.inference.keras_network import KerasNetwork

    return Enhancer(KerasNetwork(model)), description
