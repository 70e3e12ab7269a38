"""Writes a model of the size `bands`, with the weights that it shares with another.

  python -m recipes.shipped.grow shipped runs/start

The new folder is a --load_checkpoint_dir. Layers that the old model lacks get fresh weights.
"""

from pathlib import Path

from se_tf import models
from se_tf.backend import runtime
from se_tf.cli import command
from se_tf.models import checkpoints
from se_tf.util.rates import DEFAULT_RATE_HZ, FULL_BAND_RATE_HZ


def main() -> None:
    parser = command.ScriptParser(__doc__)
    parser.add_argument("source")
    parser.add_argument("target", type=Path)
    parser.add_argument("--model", default="light", choices=["light", "offline"])
    given = parser.parse_args()
    weights, _ = checkpoints.CheckpointFolder(given.source).read_weights("auto")
    spec = models.spec(given.model, "bands", FULL_BAND_RATE_HZ).at(DEFAULT_RATE_HZ)
    runtime.start()
    model = models.build(spec)
    model.assign({**model.arrays(), **weights})
    given.target.mkdir(parents=True)
    target = checkpoints.CheckpointFolder(given.target)
    target.write_spec(spec)
    target.write_weights(model.arrays(), {"step": 0})


if __name__ == "__main__":
    command.guarded(main)
