"""Scores and times the shipped model beside RNNoise and noisereduce.

python -m benchmarks.denoiser.compare quality MIXES    # a folder that se-tf mix wrote
python -m benchmarks.denoiser.compare speed
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import se_tf
from benchmarks.denoiser import peers
from se_tf import audio
from se_tf.corpus import listing
from se_tf.scoring import metrics, utterances
from se_tf.scoring.metrics.si_sdr import si_sdr_db

PAIR = Path(__file__).parents[2] / "data/pair.wav"
ROUNDS = 7


def at_level(samples: np.ndarray, dbfs: float) -> np.ndarray:
    return samples * np.float32(10 ** (dbfs / 20) / np.sqrt(np.mean(samples**2)))


def as_recorded(path: Path, rate_hz: int) -> np.ndarray:
    return audio.resample(audio.resample(audio.read_mono(path), 16000, rate_hz), rate_hz, 16000)


def quality(enhancer: se_tf.Enhancer, mixes: Path, rate_hz: int) -> None:
    clean, noisy = (
        [as_recorded(path, rate_hz) for path in listing.list_folder(mixes / side)]
        for side in ("clean", "noisy")
    )
    rnnoise = peers.RNNoise()

    def ours(samples: np.ndarray) -> np.ndarray:
        output = enhancer.enhance(audio.resample(samples, 16000, rate_hz), rate_hz)
        return audio.resample(output, rate_hz, 16000)

    systems: dict[str, tuple[Callable[[np.ndarray], np.ndarray], list[np.ndarray]]] = {
        "noisy": (lambda x: x, noisy),
        "noisereduce": (peers.noisereduce, noisy),
        "RNNoise": (rnnoise, noisy),
        "se_tf": (ours, noisy),
        "se_tf, clean input": (ours, clean),
    }
    titles = " | ".join(metric.title for metric in metrics.DEFAULT)
    print(f"| {len(clean)} files | {titles} |\n{'|---' * 5}|")
    for name, (enhance, inputs) in systems.items():
        # Without a noisy side, each signal is scored once.
        found = (
            utterances.Utterance({}, c, "", enhance(x)) for c, x in zip(clean, inputs, strict=True)
        )
        rows = utterances.score_all(found, len(clean), name)
        means = [
            statistics.fmean(row[f"enhanced_{m.name}"] for row in rows) for m in metrics.DEFAULT
        ]
        print("| {} | {:.3f} | {:.2f} | {:.2f} | {:.2f} |".format(name, *means), flush=True)
    for dbfs in -20, -50:
        outputs = (ours(at_level(x, dbfs)) for x in noisy)
        si_sdr = statistics.fmean(map(si_sdr_db, clean, outputs))
        print(f"SI-SDR with the input at {dbfs} dBFS: {si_sdr:.2f} dB")


def speed(enhancer: se_tf.Enhancer) -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    noisy, rnnoise = np.tile(audio.read_mono(PAIR), 3)[:160000], peers.RNNoise()
    at_48k, stream = audio.resample(noisy, 16000, peers.RNNOISE_HZ), enhancer.stream()
    with tempfile.TemporaryDirectory() as folder:
        audio.write(source := Path(folder, "noisy.wav"), at_48k, 48000, "PCM_16")
        flags = [f"--input={source}", f"--output={folder}/clean.wav"]
        jobs: dict[str, Callable[[], object]] = {
            "RNNoise, frame by frame at 48 kHz": lambda: rnnoise.at_its_own_rate(at_48k),
            "se_tf, whole at 16 kHz": lambda: enhancer.enhance(noisy),
            "se_tf, whole at 48 kHz": lambda: enhancer.enhance(at_48k, 48000),
            "se_tf, hop by hop at 16 kHz": lambda: list(
                map(stream.process, noisy.reshape(-1, 256))
            ),
            "the command, from start to exit": lambda: subprocess.run(
                [sys.executable, "-m", "se_tf.enhance", *flags], check=True, capture_output=True
            ),
        }
        seconds: dict[str, list[float]] = {name: [] for name in jobs}
        for name, job in list(jobs.items()) * ROUNDS:
            started = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(own) for name, own in seconds.items()}
    print("| 10 s of audio | seconds | against RNNoise |\n|---|---|---|")
    for name, own in medians.items():
        print(f"| {name} | {own:.3f} | {own / next(iter(medians.values())):.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["quality", "speed"])
    parser.add_argument("mixes", type=Path, nargs="?")
    parser.add_argument("--checkpoint_dir", help="a model in place of the shipped one")
    parser.add_argument("--rate_hz", type=int, default=16000, help="as if recorded at this rate")
    given = parser.parse_args()
    model = se_tf.Enhancer.load(given.checkpoint_dir)
    quality(model, given.mixes, given.rate_hz) if given.what == "quality" else speed(model)
