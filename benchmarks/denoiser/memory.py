"""Measures the peak memory of `se-tf enhance` on a long 48 kHz file. Linux only.

python -m benchmarks.denoiser.memory shipped
python -m benchmarks.denoiser.memory cr/tiny sb/paper --minutes 1    # with random weights
"""

import argparse
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import soundfile

from se_tf import audio, models
from se_tf.backend import runtime
from se_tf.models import checkpoints

PAIR = Path(__file__).parents[2] / "data/pair.wav"
RATE_HZ = 48000


def write_recording(path: Path, minutes: float) -> None:
    noisy = audio.resample(audio.read_mono(PAIR), 16000, RATE_HZ)
    with soundfile.SoundFile(path, "w", RATE_HZ, 1, "PCM_16") as file:
        while (missing := round(minutes * 60 * RATE_HZ) - file.frames) > 0:
            file.write(noisy[:missing])


def write_model(path: Path, name: str) -> None:
    runtime.start()
    model, _, size = name.partition("/")
    spec = models.spec(model, size).updated({"sb_steps": 2})
    weights = models.build(spec).named_weights()
    path.mkdir()
    folder = checkpoints.CheckpointFolder(path)
    folder.write_spec(spec)
    folder.write_weights({key: weight.numpy() for key, weight in weights.items()}, {"step": 0})


def peaks_gb(name: str, minutes: float, folder: Path) -> tuple[float, float]:
    """All resident memory, and the part that is not libraries' code, which Linux can take back."""
    write_recording(folder / "noisy.wav", minutes)
    flags = [f"--input={folder}/noisy.wav", f"--output={folder}/clean.wav", "--overwrite"]
    if name in checkpoints.SHIPPED_FOLDERS:
        flags.append(f"--checkpoint_dir={name}")
    else:
        # A child's peak starts at its parent's, so this process must never hold TensorFlow.
        writer = multiprocessing.Process(target=write_model, args=(folder / "model", name))
        writer.start()
        writer.join()
        flags.append(f"--checkpoint_dir={folder}/model")
    process = subprocess.Popen([sys.executable, "-m", "se_tf.enhance", *flags])
    own_kb = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if found := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            own_kb = max(own_kb, int(found[1]))
        time.sleep(0.02)
    _, status, usage = ended
    if status:
        sys.exit(f"{name}: se_tf.enhance failed.")
    return usage.ru_maxrss * 1024 / 1e9, own_kb * 1024 / 1e9


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", help="shipped, shipped-offline, or MODEL/SIZE")
    parser.add_argument("--minutes", type=float, default=60)
    given = parser.parse_args()
    for model in given.models:
        with tempfile.TemporaryDirectory() as scratch:
            resident, own = peaks_gb(model, given.minutes, Path(scratch))
        print(f"| {model} | {given.minutes:g} min | {resident:.2f} GB | {own:.2f} GB |", flush=True)
