"""Writes a weighted mean of a stage's weights and of those that it started from.

  python -m recipes.shipped.blend shipped runs/core runs/blended --share 0.7

A short stage forgets a little of the long training before it. The mean keeps most of both.
"""

from pathlib import Path

from se_tf.cli import command
from se_tf.models import checkpoints


def main() -> None:
    parser = command.ScriptParser(__doc__)
    parser.add_argument("start")
    parser.add_argument("stage")
    parser.add_argument("target", type=Path)
    parser.add_argument("--share", type=float, default=0.7, help="that of the stage")
    given = parser.parse_args()
    start, stage, target = map(
        checkpoints.CheckpointFolder, (given.start, given.stage, given.target)
    )
    (old, _), (new, about) = start.read_weights(), stage.read_weights()
    blended = {
        name: given.share * x + (1 - given.share) * old.get(name, x) for name, x in new.items()
    }
    given.target.mkdir(parents=True)
    target.write_spec(stage.read_spec())
    target.write_weights(blended, {"step": about["step"]})


if __name__ == "__main__":
    command.guarded(main)
