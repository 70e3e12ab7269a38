"""Makes a run's model the shipped one, and redraws the README's picture with it.

python -m benchmarks.denoiser.ship runs/stage1
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import se_tf
from se_tf import audio
from se_tf.models import checkpoints

ROOT = Path(__file__).parents[2]
SNR_DB = 5


def draw(path: Path) -> None:
    clean, noise = audio.read_channels(ROOT / "data/pair.wav")[0].T
    noisy = clean + noise * clean.std() / noise.std() * 10 ** (-SNR_DB / 20)
    signals = {f"Before: a voice in a crowd, at {SNR_DB} dB": noisy}
    signals["After"] = se_tf.Enhancer.load().enhance(noisy)
    figure, loudest = Figure((10, 2.6), layout="constrained"), None
    for axes, (title, samples) in zip(
        figure.subplots(1, 2, sharey=True), signals.items(), strict=True
    ):
        power, *_, image = axes.specgram(samples, NFFT=512, Fs=16000, noverlap=384, cmap="magma")
        loudest = loudest or 10 * np.log10(power.max())
        image.set_clim(loudest - 70, loudest)
        axes.set(title=title, xlabel="seconds", ylabel="Hz", ylim=(0, 6000))
        axes.label_outer()
    figure.savefig(path, dpi=90, pil_kwargs={"quality": 85})


def main(run: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--checkpoint_dir={run}", f"--output_dir={folder}", "--export_formats=onnx"]
        subprocess.run([sys.executable, "-m", "se_tf.export", *flags], check=True)
        for path in Path(run, "model.json"), Path(run, "weights.npz"), Path(folder, "model.onnx"):
            shutil.copy(path, checkpoints.SHIPPED)
    draw(ROOT / "docs/images/before_after.jpg")


if __name__ == "__main__":
    main(*sys.argv[1:])
