"""Keeps a run's model in a small folder, which a later stage can start from.

python -m recipes.shipped.keep runs/core recipes/shipped/stages/core
"""

from pathlib import Path

import numpy as np

from se_tf.cli import command
from se_tf.models import checkpoints
from se_tf.util.rates import DEFAULT_RATE_HZ


def keep(run: Path, folder: Path) -> checkpoints.CheckpointFolder:
    """Rounds the weights to 16 bits, which leaves half their bytes zero, and compresses them."""
    old, new = checkpoints.CheckpointFolder(run), checkpoints.CheckpointFolder(folder)
    weights, about = old.read_weights()
    new.write_spec(old.read_spec().at(DEFAULT_RATE_HZ))
    rounded = {name: x.astype(np.float16).astype(np.float32) for name, x in weights.items()}
    new.write_weights(rounded, {"step": about["step"]})
    with np.load(new.weights_path) as archive:
        members = dict(archive)
    np.savez_compressed(new.weights_path, **members)
    return new


def main() -> None:
    parser = command.ScriptParser(__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("folder", type=Path)
    keep(**vars(parser.parse_args()))


if __name__ == "__main__":
    command.guarded(main)
