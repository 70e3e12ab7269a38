"""Which folder holds the model that a command is to read."""

from pathlib import Path

import platformdirs

from se_tf.cli.arguments import Given
from se_tf.corpus import listing
from se_tf.models import checkpoints


def default() -> Path:
    return platformdirs.user_data_path("se_tf") / "checkpoints"


def of_model(text: str) -> Path:
    return checkpoints.SHIPPED_FOLDERS.get(text.lower().replace("_", "-")) or listing.absolute(text)


def trained(given: Given, prefers_shipped: bool = False) -> Path:
    """The run's folder or, if that holds no model, the one that the run would start from.

    With neither named, it is the default folder for the flags of a run, and the shipped model
    otherwise. Unless that is preferred, a model in the default folder comes before it.
    """
    named = [of_model(given[n]) for n in ("checkpoint_dir", "load_checkpoint_dir") if given.get(n)]
    if not named:
        is_run = bool(given.get("train_files"))
        named = [] if prefers_shipped and not is_run else [default()]
        named += [] if is_run else [checkpoints.SHIPPED]
    with_model = (path for path in named if checkpoints.CheckpointFolder(path).spec_path.exists())
    return next(with_model, named[-1])


def rate_hz(folder: checkpoints.CheckpointFolder, asked_hz: int | None = None) -> int:
    """The asked rate if the model can run at it, or else its own. It refuses a damaged folder."""
    if folder.spec_path.exists() or not folder.runs_on_onnx():
        return folder.read_spec().at(asked_hz or 0).rate_hz
    from se_tf.inference.onnx_network import OnnxNetwork

    return OnnxNetwork(folder.onnx_path).rate_hz
