"""Writes exactly what a model would be fed, as float WAV files, with a table in mixes.csv.

python -m se_tf.mix --flagfile F --split train --epochs 2 --output_dir O
"""

from se_tf.cli import command, steps
from se_tf.cli.config import Config
from se_tf.pipeline import mix_files
from se_tf.pipeline.sampling import strata
from se_tf.util.errors import InputError


def main() -> None:
    config = Config()
    name, folder = config["split"], config["output_dir"]
    config.require("output_dir", f"{name}_files")
    if taken := [n for n in (*mix_files.SIDES, mix_files.TABLE_NAME) if (folder / n).exists()]:
        raise InputError(
            f"{folder / taken[0]} exists already. Remove it or use a new --output_dir."
        )
    corpus = steps.load_corpus(config, name)
    split, epochs = corpus.splits[name], config["epochs"] if "epochs" in config.given else 1
    if name != "train" and epochs > 1:
        command.log.warning("The %s mixes are the same in all %d --epochs.", name, epochs)
    crop_seconds = config.batches.crop_seconds if name == "train" else 0
    folder.mkdir(parents=True, exist_ok=True)
    mix_files.check_room(folder, split, crop_seconds, epochs)
    arranged = strata.arrange(split.speech, config.batches) if name == "train" else None
    corpus.write_skipped(folder)

    steps.start_tensorflow(config)
    from se_tf.pipeline.batches import Batches

    if arranged:
        size, groups = arranged
        batches = Batches.for_training(
            split,
            config.mix,
            groups,
            size,
            crop_seconds,
            config.batches.seed,
            config.batches.schedule,
        )
    else:
        batches = Batches.for_evaluation(split, config.mix, config["evaluation_seed"])
    count = mix_files.write_mixes(batches, epochs, folder)
    print(f"Wrote {count} pairs: {folder / mix_files.TABLE_NAME}")


if __name__ == "__main__":
    command.run(main, __doc__, ["Writing mixes", "Data", "Mixing", "Batches", "Console"])
