"""Writes a model with other settings or more layers, and the weights that it shares with another.

  python -m benchmarks.denoiser.grow shipped runs/start benchmarks/denoiser/settings.json

The new folder is a --load_checkpoint_dir. Layers that the old model lacks get fresh weights.
"""

import json
from pathlib import Path

from se_tf import models
from se_tf.cli import command, folders
from se_tf.models import checkpoints
from se_tf.util import runtime


def main() -> None:
    parser = command.ScriptParser(__doc__)
    parser.add_argument("source", type=folders.of_model)
    parser.add_argument("target", type=Path)
    parser.add_argument("settings", type=Path, help="a JSON file of the new model's settings")
    parser.add_argument("--model", default="light", choices=["light", "offline"])
    given = parser.parse_args()
    weights, _ = checkpoints.CheckpointFolder(given.source).read_weights("auto")
    spec = models.ModelSpec(given.model, "bands", json.loads(given.settings.read_bytes()))
    runtime.start()
    model = models.build(spec)
    model.assign({**model.arrays(), **weights})
    given.target.mkdir(parents=True)
    target = checkpoints.CheckpointFolder(given.target)
    target.write_spec(spec)
    target.write_weights(model.arrays(), {"step": 0})


if __name__ == "__main__":
    command.guarded(main)
