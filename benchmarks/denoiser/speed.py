"""Times the shipped models beside RNNoise and DeepFilterNet3, on one core.

python -m benchmarks.denoiser.speed
"""

import functools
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
from se_tf.inference import classifier

PAIR = Path(__file__).parents[2] / "data/pair.wav"
ROUNDS = 7


def main() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    noisy = np.tile(audio.read_mono(PAIR), 3)[:160000]
    wide = audio.resample(noisy, 16000, peers.RATE_HZ)
    causal, offline = (se_tf.Enhancer.load(name) for name in ("shipped", "shipped-offline"))
    rival = peers.DeepFilterNet3.start()  # Loading a model is not timed.

    def in_chunks(process: Callable[[np.ndarray], object], x: np.ndarray, size: int) -> object:
        return list(map(process, x.reshape(-1, size)))

    with tempfile.TemporaryDirectory() as folder:
        audio.write(source := Path(folder, "noisy.wav"), wide, 48000, "PCM_16")
        command = [
            sys.executable,
            "-m",
            "se_tf.enhance",
            f"--input={source}",
            f"--output={folder}/clean.wav",
            "--overwrite",
        ]
        job = functools.partial
        jobs: dict[str, Callable[[], object]] = {
            "DeepFilterNet3, whole at 48 kHz": job(rival.process_chunk, wide),
            "DeepFilterNet3, hop by hop at 48 kHz": job(in_chunks, rival.process_chunk, wide, 480),
            "RNNoise, hop by hop at 48 kHz": job(peers.RNNoise().process, wide),
            "`shipped`, whole at 48 kHz": job(causal.enhance, wide, 48000),
            "`shipped`, whole at 16 kHz": job(causal.enhance, noisy, 16000),
            "`shipped`, hop by hop at 48 kHz": job(
                in_chunks, causal.stream(48000).process_block, wide, 768
            ),
            "`shipped`, hop by hop at 16 kHz": job(
                in_chunks, causal.stream(16000).process_block, noisy, 256
            ),
            "`shipped-offline`, whole at 48 kHz": job(offline.enhance, wide, 48000),
            "the search for music, at 48 kHz": lambda: classifier.listen(
                audio.Sound(audio.FileFormat(48000, 1, "FLOAT"), len(wide), iter([wide[:, None]]))
            ),
            "`se-tf enhance`, from start to exit": job(
                subprocess.run, command, check=True, capture_output=True
            ),
        }
        seconds: dict[str, list[float]] = {name: [] for name in jobs}
        for name, run in list(jobs.items()) * ROUNDS:
            started = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(taken) for name, taken in seconds.items()}
    print("| 10 s of audio | seconds | times as fast as DeepFilterNet3 |\n|---|---|---|")
    for name, taken in medians.items():
        print(f"| {name} | {taken:.3f} | {next(iter(medians.values())) / taken:.1f} |")
    stream, blocks_ms = causal.stream(48000), []
    for block in np.tile(wide, 30).reshape(-1, 480):
        started = time.perf_counter()
        stream.process_block(block)
        blocks_ms.append(1000 * (time.perf_counter() - started))
    print(f"\nOf blocks of 10 ms, 99.9% take under {np.percentile(blocks_ms, 99.9):.2f} ms.")


if __name__ == "__main__":
    main()
