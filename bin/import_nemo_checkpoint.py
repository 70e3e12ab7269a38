#!/usr/bin/env python3
"""Turns a NeMo predictive or Schrödinger-bridge NCSN++ checkpoint into an se_tf one.

  python bin/import_nemo_checkpoint.py --input model.nemo --checkpoint_dir runs/imported
  python bin/import_nemo_checkpoint.py --input last.ckpt --config train.yaml --checkpoint_dir D

It needs PyTorch and OmegaConf to read the file (pip install ".[nemo]"), and NeMo not at all.
"""

import collections
import io
import pickle
import tarfile
from pathlib import Path
from typing import Any

import numpy as np

from se_tf import models
from se_tf.cli import command
from se_tf.models import checkpoints, nemo
from se_tf.util import runtime
from se_tf.util.errors import InputError


class Inert:
    """Stands in for every class that a Lightning checkpoint pickles beside its tensors."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def read_tensors(content: bytes) -> dict[str, np.ndarray]:
    """Runs no code from the file."""
    import torch

    names = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(content))
    # The restricted loader fills only real dicts.
    stand_ins: Any = [
        (
            (lambda *_: collections.OrderedDict())
            if n.endswith("dict")
            else type("Inert", (Inert,), {}),
            n,
        )
        for n in names
    ]
    with torch.serialization.safe_globals(stand_ins):
        loaded = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    tensors = loaded.get("state_dict", loaded)
    return {name: t.float().numpy() for name, t in tensors.items() if torch.is_tensor(t)}


def read_config(content: bytes) -> dict[str, Any]:
    from omegaconf import OmegaConf

    whole: Any = OmegaConf.create(content.decode("utf-8-sig"))
    model = whole.get("model", whole.get("cfg", whole))
    # Data sets' settings may refer to what only the training machine had.
    wanted = "sample_rate normalize_input encoder decoder estimator estimator_output"
    wanted += " noise_schedule sampler"
    return {
        key: OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
        for key in wanted.split()
        if (value := model.get(key)) is not None
    }


def read_files(source: Path, config: Path | None) -> tuple[bytes, bytes]:
    """Returns the configuration and the weights. An archive is read, never unpacked."""
    if source.suffix.lower() != ".nemo":
        if config is None:
            raise InputError(
                "only a .nemo file holds its configuration. Give the YAML as --config."
            )
        return config.read_bytes(), source.read_bytes()
    with tarfile.open(source) as archive:
        files: Any = {Path(m.name).name: archive.extractfile(m) for m in archive if m.isfile()}
        text = config.read_bytes() if config else files["model_config.yaml"].read()
        return text, files["model_weights.ckpt"].read()


def convert(source: Path, config: Path | None) -> tuple[models.ModelSpec, dict[str, np.ndarray]]:
    try:
        import omegaconf
        import yaml

        unreadable = (omegaconf.errors.OmegaConfBaseException, yaml.YAMLError)
        text, tensors = read_files(source, config)
        spec = nemo.spec_of(read_config(text))
        weights = nemo.weights_of(read_tensors(tensors), spec)
    except ImportError as error:
        raise InputError(f'{error.name} is not installed. Run pip install ".[nemo]".') from None
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except (
        tarfile.TarError,
        pickle.UnpicklingError,
        KeyError,
        ValueError,
        RuntimeError,
        EOFError,
        *unreadable,
    ):
        raise InputError(f"{source}: damaged, or no NeMo checkpoint. Download it again.") from None
    runtime.start()
    try:
        models.build(spec).assign(weights)
    except ValueError as error:
        raise InputError(
            f"{source}: {error}. Give the configuration it was trained with."
        ) from None
    return spec, weights


def main() -> None:
    parser = command.ScriptParser(__doc__)
    parser.add_argument("--input", type=Path, required=True, help="a .nemo or .ckpt file")
    parser.add_argument("--config", type=Path, help="the YAML that a .ckpt was trained with")
    parser.add_argument("--checkpoint_dir", type=Path, required=True, help="a new folder")
    given = parser.parse_args()
    folder = checkpoints.CheckpointFolder(given.checkpoint_dir)
    if folder.weights_path.exists() or folder.states():
        raise InputError(f"{folder.path}: holds a model already. Use a new --checkpoint_dir.")
    spec, weights = convert(given.input, given.config)
    with folder.locked():
        folder.write_spec(spec)
        folder.write_weights(weights, {"imported_from": given.input.name})
    print(f"Imported a {spec.name} model ({spec.size}) into {folder.path}")


if __name__ == "__main__":
    command.guarded(main)
