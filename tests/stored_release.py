"""What release 18981cb mixed and stored, in fixtures/release1. Every later release must agree.

The folder was written once, by running this file with that release on the path. It uses the public
interface and the commands alone.
"""

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import se_tf

FIXTURES = Path(__file__).parent / "fixtures"
FOLDER, AUDIO = FIXTURES / "release1", FIXTURES / "audio"
CACHED = AUDIO / "speech/it_dir-first.ogg"
NOISE_MTIME_NS = 10**18
EFFECTS = {
    "filter_probability": 0.5,
    "bandpass_probability": 0.5,
    "clip_probability": 0.5,
    "clean_probability": 0.2,
    "n_noises": (0, 2),
    "n_talkers": (0, 2),
}
# By name: the arguments of MixSettings, and those of MixedBatches.
CASES = {
    "plain": ({}, {}),
    "effects": (EFFECTS, {"talkers": AUDIO / "speech"}),
    "whole": (
        {"draw_by": "duration", "audio_gain_db": (-6, 0), "filter_probability": 0.5},
        {"crop_seconds": 0},
    ),
}
# Noise fills every bin. With a tone, the output would follow each processor's rounding errors.
EXPORTED = np.random.RandomState(0).uniform(-1, 1, 2000).astype(np.float32)


def mixes(case):
    mix, more = CASES[case]
    arguments = {"stratify_by": "wav_filesize", "batch_size": 4, "crop_seconds": 0.5} | more
    data = se_tf.MixedBatches(
        AUDIO / "train.csv", AUDIO / "noise", mix=se_tf.MixSettings(**mix), seed=7, **arguments
    )
    return [batch for epoch in range(3) for batch in data.epoch(epoch).as_numpy_iterator()]


def some_samples(batches):
    return np.concatenate(
        [b[side][:, ::499].ravel() for b in batches for side in ("clean", "noisy")]
    )


def store():
    def run(*words, **environment):
        subprocess.run([sys.executable, *map(str, words)], check=True, env=os.environ | environment)

    FOLDER.mkdir()
    np.savez(FOLDER / "mixes.npz", **{case: some_samples(mixes(case)) for case in CASES})
    light = f"--checkpoint_dir={FIXTURES}/checkpoints/format1/light"
    run("-m", "se_tf.export", light, f"--output_dir={FOLDER}/export", "--export_formats=onnx")
    np.save(
        FOLDER / "exported.npy", se_tf.Enhancer.load(FOLDER / "export").enhance(EXPORTED, 16000)
    )
    with tempfile.TemporaryDirectory() as scratch:
        flags = [f"--train_files={AUDIO}/train.csv", f"--output_dir={scratch}/mixes"]
        run("-m", "se_tf.mix", *flags, XDG_CACHE_HOME=scratch)
        shutil.copy(f"{scratch}/se_tf/features.sqlite", FOLDER)
        with open(f"{scratch}/mixes/mixes.csv") as table:
            (FOLDER / "mix_columns.json").write_text(json.dumps(next(csv.reader(table))))
        speech = shutil.copy(CACHED, scratch)
        se_tf.MixedBatches(speech, stratify_by="none", cache_dir=FOLDER / "cache")
        (FOLDER / "cache/lock").unlink(missing_ok=True)
        (raw := Path(scratch, "raw")).mkdir()
        os.utime(shutil.copy(CACHED, raw), ns=(NOISE_MTIME_NS, NOISE_MTIME_NS))
        script = Path(se_tf.__file__).parents[1] / "bin/normalize_noise_audio.py"
        run(script, f"--from_dir={raw}", f"--to_dir={FOLDER}/normalised")


if __name__ == "__main__":
    store()
