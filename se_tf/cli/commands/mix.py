"""Writes exactly what a model would be fed, as WAV files, with a table in mixes.csv.

se-tf mix --flagfile data/demo.flags --epochs 2 --output_dir runs/mixes

noisy.csv lists the noisy files as DeepSpeech reads them. Only a whole utterance has its transcript,
so give --crop_seconds=0 for a speech recogniser.
"""

from pathlib import Path

from se_tf.cli import command, steps
from se_tf.cli.arguments import Given
from se_tf.cli.config import Config
from se_tf.cli.usage import Usage
from se_tf.pipeline import mix_files
from se_tf.pipeline.mixing.settings import NOISE
from se_tf.pipeline.sampling import strata
from se_tf.util import atomic
from se_tf.util.errors import InputError

USAGE = Usage(
    __doc__,
    [
        *("output_dir", "split", "epochs", "train_files", f"{NOISE}train_dirs_or_files"),
        *(f"{NOISE}min_snr_db", f"{NOISE}max_snr_db", "crop_seconds", "model_rate_hz", "plugins"),
        "wav_bits",
    ],
    ["Data", "Mixing", "Batches", "load_checkpoint_dir", "shipped_effects", "Console"],
    helps={
        "output_dir": "A new or empty folder for the mixes.",
        "split": "The set to write: train, dev or test. Default: train.",
        "epochs": "How many epochs of training mixes to write. Default: 1.",
    },
)


def main(given: Given) -> None:
    config = Config(given)
    name, folder = config["split"], config["output_dir"]
    config.require("output_dir", f"{name}_files")
    with atomic.filling(folder) as draft:
        names = *mix_files.SIDES, mix_files.TABLE_NAME, mix_files.MANIFEST_NAME
        if taken := [n for n in names if (folder / n).exists()]:
            raise InputError(
                f"{folder / taken[0]} exists already. Remove it or use a new --output_dir."
            )
        count = _write(config, name, draft)
    print(f"Wrote {count} pairs: {folder / mix_files.TABLE_NAME}")
    print(f"For a speech recogniser: {folder / mix_files.MANIFEST_NAME}")


def _write(config: Config, name: str, folder: Path) -> int:
    corpus = steps.load_corpus(config, name)
    split, epochs = corpus.splits[name], config["epochs"] if "epochs" in config.given else 1
    if name != "train" and epochs > 1:
        command.log.warning("The %s mixes are the same in all %d --epochs.", name, epochs)
    crop_seconds = config.batches.crop_seconds if name == "train" else 0
    bits = int(config["wav_bits"])
    mix_files.check_room(config["output_dir"], split, crop_seconds, epochs, bits)
    arranged = strata.arrange(split.speech, config.batches) if name == "train" else None
    corpus.write_skipped(folder)

    steps.start_tensorflow(config)
    from se_tf.pipeline.batches import Batches

    if arranged:
        size, groups = arranged
        batches = Batches.for_training(split, config.mix, groups, size, config.batches)
    else:
        batches = Batches.for_evaluation(split, config.mix, config["evaluation_seed"])
    batches.warn_of_cut_transcripts()
    return mix_files.write_mixes(batches, epochs, folder, bits)


if __name__ == "__main__":
    command.run(main, USAGE)
