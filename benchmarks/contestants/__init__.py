"""The two sides of each speed row. Each runs in a process of its own, in its own environment.

A contestant is a function of the corpus folder and a scratch folder. It sets up, and returns a
function that does one repeat and returns its rate, for which higher is better.
"""

import csv
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

Repeat = Callable[[], float]

RATE_HZ = 16000
CROP_SAMPLES = 32640
BATCH_SIZE = 8
SNR_DB = (-6, 14)


def per_cpu_second(work: Callable[[], object], count: int) -> Repeat:
    """Pairs for each CPU second of all threads, over `count` batches."""
    return _rate(time.process_time, work, count, BATCH_SIZE)


def per_second(work: Callable[[], object], count: int = 1, items: float = 1) -> Repeat:
    return _rate(time.perf_counter, work, count, items)


def _rate(
    clock: Callable[[], float], work: Callable[[], object], count: int, items: float
) -> Repeat:
    def repeat() -> float:
        started = clock()
        for _ in range(count):
            work()
        return count * items / (clock() - started)

    return repeat


def speech_paths(corpus: Path, split: str = "train") -> list[Path]:
    with open(corpus / f"{split}.csv", encoding="utf-8", newline="") as file:
        return [corpus / row["wav_filename"] for row in csv.DictReader(file)]


def noise_paths(corpus: Path) -> list[Path]:
    return sorted(path for path in (corpus / "noise/train").rglob("*") if path.is_file())


def read(path: Path) -> np.ndarray:
    return soundfile.read(path, dtype="float32")[0]


def random_audio(batch_size: int) -> np.ndarray:
    """A network's speed does not depend on what it hears."""
    return 0.1 * np.random.default_rng(0).standard_normal((batch_size, CROP_SAMPLES), np.float32)
