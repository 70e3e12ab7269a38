"""The runs in fixtures/checkpoints. `python -m tests.stored_runs MODEL RATE_HZ` adds one.

A released format's folders are never written again: they are what users have on their disks.
"""

import os
import shutil
import sys

import numpy as np

from se_tf.backend import runtime
from se_tf.models import checkpoints
from tests import helpers
from tests.signals import NOISY

FOLDER = helpers.ROOT / "tests/fixtures/checkpoints"
SAMPLES = NOISY[:4000].astype(np.float32)
STORED_STEPS = 6  # In mid-epoch.
FLAGS = """--train_files=tests/fixtures/audio/train.csv --dev_files=tests/fixtures/audio/dev.csv
    --audio_aug_mix_noise_train_dirs_or_files=tests/fixtures/audio/noise/Health5.ogg
    --audio_aug_mix_noise_dev_dirs_or_files=tests/fixtures/audio/noise/PowerSolar3.ogg
    --stratify_by=wav_filesize --train_batch_size=2 --n_quantiles=2 --crop_seconds=0.25
    --model_size=tiny --learning_rate=2e-3 --max_to_keep=1 --noxla
    --noshow_progressbar""".split()


def store(model, rate_hz):
    import se_tf

    folder = FOLDER / f"format{checkpoints.version_for(rate_hz)}" / model
    folder.mkdir(parents=True)
    train = ["-m", "se_tf.train", *FLAGS, f"--model={model}", *["--sb_steps=3"] * (model == "sb")]
    train += [f"--model_rate_hz={rate_hz}", "--checkpoint_dir"]
    helpers.run(*train, folder, f"--max_steps={STORED_STEPS}").check()
    shutil.rmtree(folder / "summaries")
    later = shutil.copytree(folder, folder.with_name("later"))
    helpers.run(*train, later, f"--max_steps={STORED_STEPS + 2}").check()
    last = helpers.read_csv(later / "history.csv")[-1]
    shutil.rmtree(later)
    (folder / "lock").unlink(missing_ok=True)
    flags = folder / "flags.txt"
    flags.write_text(flags.read_text().replace(f"{helpers.ROOT}{os.sep}", ""))
    np.savez(
        folder.with_suffix(".npz"),
        enhanced=se_tf.Enhancer.load(folder).enhance(SAMPLES, 16000, keep_high_band=False),
        later_losses=[float(last["train_loss"]), float(last["dev_loss"])],
    )


if __name__ == "__main__":
    runtime.start()
    store(sys.argv[1], int(sys.argv[2]))
