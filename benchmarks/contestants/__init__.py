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
import soxr

Repeat = Callable[[], float]

RATE_HZ = 16000
CROP_SAMPLES = 32640
BATCH_SIZE = 8
SNR_DB = (-6, 14)
EFFECTS = {"speed": 0.7, "noise_speed": 0.6, "filter": 0.6, "room": 0.15}  # The shipped recipe's.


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


def noise_paths(corpus: Path, split: str = "train") -> list[Path]:
    return sorted(path for path in (corpus / "noise" / split).rglob("*") if path.is_file())


def rooms(scratch: Path, rate_hz: int) -> Path:
    """A folder of made-up impulse responses of 1 s. What they hold does not change the work."""
    (folder := scratch / f"rooms{rate_hz}").mkdir(exist_ok=True)
    for number in range(8):
        tail = np.random.default_rng(number).standard_normal(rate_hz) * np.logspace(-2, -5, rate_hz)
        soundfile.write(folder / f"{number}.wav", np.r_[0.9, tail[1:]], rate_hz, "FLOAT")
    return folder


def read(path: Path, rate_hz: int = RATE_HZ) -> np.ndarray:
    samples = soundfile.read(path, dtype="float32")[0]
    return samples if rate_hz == RATE_HZ else soxr.resample(samples, RATE_HZ, rate_hz)


def random_audio(batch_size: int) -> np.ndarray:
    """A network's speed does not depend on what it hears."""
    return 0.1 * np.random.default_rng(0).standard_normal((batch_size, CROP_SAMPLES), np.float32)
