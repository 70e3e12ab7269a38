"""Writes the pipeline's output as files."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from se_tf import audio
from se_tf.corpus import tables
from se_tf.corpus.splits import Split
from se_tf.pipeline.mixing import records
from se_tf.util import progress
from se_tf.util.errors import InputError

if TYPE_CHECKING:
    from se_tf.pipeline.batches import Batches

TABLE_NAME = "mixes.csv"
SIDES = ("clean", "noisy")
_FIRST = ("epoch", "batch", "wav_filename", "quantile", "noise_filename", "snr_db")


def check_room(folder: Path, split: Split, crop_seconds: float, epochs: int) -> None:
    samples = crop_seconds * split.rate_hz * len(split.speech) or split.speech.lengths.sum()
    needed = 4 * len(SIDES) * samples * epochs
    if needed > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{folder}: {epochs} epoch(s) of mixes need {needed / 1e9:.1f} GB and the disk has "
            f"{free / 1e9:.1f} GB free. Lower --epochs."
        )


def write_mixes(batches: "Batches", epochs: int, folder: Path) -> int:
    """Writes float WAVs, padding included, and the table. Returns the number of pairs."""
    rows = []
    with progress.bar("Mixing", epochs * batches.steps_per_epoch * batches.batch_size) as bar:
        for epoch in range(epochs):
            for position, example in enumerate(batches.examples(epoch)):
                row = example["record"]
                stem = Path(str(row["wav_filename"])).stem[:50]
                for side in SIDES:
                    row[f"{side}_filename"] = name = f"{side}/{epoch:03d}_{position:06d}_{stem}.wav"
                    audio.write(folder / name, example[side], batches.split.rate_hz)
                rows.append({"epoch": epoch, "batch": example["batch"], **row})
                bar.update()
    columns = dict.fromkeys([*_FIRST, "clean_filename", "noisy_filename", *records.columns()])
    tables.write_table(folder / TABLE_NAME, list(columns), rows)
    return len(rows)
