"""Turns a NeMo predictive or Schrödinger-bridge NCSN++ checkpoint into an se_tf one.

  se-tf import-nemo --input model.nemo --checkpoint_dir runs/imported
  se-tf import-nemo --input last-EMA.ckpt --config train.yaml --checkpoint_dir runs/imported

It needs PyTorch and OmegaConf to read the file (pip install ".[nemo]"), and NeMo not at all.
"""

import argparse
from pathlib import Path

from se_tf.cli import command
from se_tf.models import checkpoints, nemo_files
from se_tf.util.errors import InputError


def parse() -> argparse.Namespace:
    parser = command.ScriptParser(__doc__)
    parser.prog = "se-tf import-nemo"
    parser.add_argument("--input", type=Path, required=True, help="a .nemo or .ckpt file")
    parser.add_argument("--config", type=Path, help="the YAML that a .ckpt was trained with")
    parser.add_argument("--checkpoint_dir", type=Path, required=True, help="a new folder")
    return parser.parse_args()


def main() -> None:
    given = parse()
    folder = checkpoints.CheckpointFolder(given.checkpoint_dir)
    if folder.weights_path.exists() or folder.states():
        raise InputError(f"{folder.path}: holds a model already. Use a new --checkpoint_dir.")
    spec, weights = nemo_files.read(given.input, given.config)
    with folder.locked():
        folder.write_spec(spec)
        folder.write_weights(weights, {"imported_from": given.input.name})
    print(f"Imported a {spec.name} model ({spec.size}) into {folder.path}")


if __name__ == "__main__":
    command.guarded(main)
