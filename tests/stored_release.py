"""What release 18981cb mixed and stored, in fixtures/release1. Every later release must agree.

The folder was written once, by running this file with that release on the path. It uses the public
interface and the commands alone.
"""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import se_tf

FIXTURES = Path(__file__).parent / "fixtures"
FOLDER, AUDIO = FIXTURES / "release1", FIXTURES / "audio"
CACHED = AUDIO / "speech/it_dir-first.ogg"
NOISE_MTIME_NS = 10**18
# By name: the ends of the mixing flags.
CASES = {
    "plain": [],
    "several": ["min_n_noises=0", "max_n_noises=2", "draw_by=duration", "min_audio_gain_db=-6"],
}
# Noise fills every bin. With a tone, the output would follow each processor's rounding errors.
EXPORTED = np.random.RandomState(0).uniform(-1, 1, 2000).astype(np.float32)


def mixes(case, run):
    """What se-tf mix writes for dev and test, with talkers too in the second case."""
    flags = [f"--audio_aug_mix_noise_{name}" for name in CASES[case]]
    with tempfile.TemporaryDirectory() as scratch:
        for split in "dev", "test":
            files = [f"--{split}_files={AUDIO}/train.csv", f"--split={split}"]
            files += [f"--audio_aug_mix_noise_{split}_dirs_or_files={AUDIO}/noise"]
            files += [f"--audio_aug_mix_speech_{split}_dirs_or_files={AUDIO}/speech"] * bool(flags)
            run(*files, *flags, f"--output_dir={scratch}/{split}")
        return np.concatenate(
            [soundfile.read(p)[0][::499] for p in sorted(Path(scratch).rglob("*.wav"))]
        )


def store():
    def run(*words, **environment):
        subprocess.run([sys.executable, *map(str, words)], check=True, env=os.environ | environment)

    FOLDER.mkdir()
    np.savez(
        FOLDER / "mixes.npz",
        **{case: mixes(case, functools.partial(run, "-m", "se_tf.mix")) for case in CASES},
    )
    light = f"--checkpoint_dir={FIXTURES}/checkpoints/format1/light"
    run("-m", "se_tf.export", light, f"--output_dir={FOLDER}/export", "--export_formats=onnx")
    np.save(
        FOLDER / "exported.npy", se_tf.Enhancer.load(FOLDER / "export").enhance(EXPORTED, 16000)
    )
    with tempfile.TemporaryDirectory() as scratch:
        flags = [f"--train_files={AUDIO}/train.csv", f"--output_dir={scratch}/mixes"]
        run("-m", "se_tf.mix", *flags, XDG_CACHE_HOME=scratch)
        shutil.copy(f"{scratch}/se_tf/features.sqlite", FOLDER)
        speech = shutil.copy(CACHED, scratch)
        se_tf.MixedBatches(speech, stratify_by="none", cache_dir=FOLDER / "cache")
        (FOLDER / "cache/lock").unlink(missing_ok=True)
        (raw := Path(scratch, "raw")).mkdir()
        os.utime(shutil.copy(CACHED, raw), ns=(NOISE_MTIME_NS, NOISE_MTIME_NS))
        script = Path(se_tf.__file__).parents[1] / "bin/normalize_noise_audio.py"
        run(script, f"--from_dir={raw}", f"--to_dir={FOLDER}/normalised")


if __name__ == "__main__":
    store()
