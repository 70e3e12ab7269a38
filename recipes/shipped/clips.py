"""Screens, joins and writes the clips that the recipe's lists are made of."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import scipy.signal

from se_tf import audio
from se_tf.util.rates import DEFAULT_RATE_HZ

LONG_SECONDS = 14  # The longest crop, with room for a change of speed.

Named = Iterator[tuple[str, np.ndarray]]  # Clips, each with the name of its folder.


def range_db(samples: np.ndarray) -> float:
    """Returns the distance between loud and quiet frames. A hiss or a room makes it small."""
    frames = samples[: len(samples) // 512 * 512].reshape(-1, 512) * np.hanning(512)
    power = np.square(np.abs(np.fft.rfft(frames)[:, 3:])).sum(axis=1)
    if not power.any():
        return 0.0
    quiet, loud = np.percentile(power[power > 1e-8 * power.max()], [5, 95])
    return float(10 * np.log10(loud / quiet))


def without_infrasound(samples: np.ndarray) -> np.ndarray:
    """A model whose targets hold it learns to keep a room's rumble, and is scored for that."""
    high_pass = scipy.signal.butter(4, 35, "high", fs=DEFAULT_RATE_HZ, output="sos")
    return scipy.signal.sosfiltfilt(high_pass, samples).astype(np.float32)


def at_level(samples: np.ndarray, level_db: float = 0.0) -> np.ndarray:
    return samples * np.float32(10 ** (level_db / 20) / (samples.std() + 1e-12))


def joined(clips: Iterable[np.ndarray], rate_hz: int = DEFAULT_RATE_HZ) -> Iterator[np.ndarray]:
    """Joins clips in their order until each result is long. What is left at the end is dropped."""
    waiting: list[np.ndarray] = []
    for clip in clips:
        waiting.append(clip - clip.mean())
        if sum(map(len, waiting)) >= LONG_SECONDS * rate_hz:
            yield np.concatenate(waiting)
            waiting = []


def write(
    folder: Path, named: Iterable[tuple[str, np.ndarray]], rate_hz: int = DEFAULT_RATE_HZ
) -> list[Path]:
    paths = []
    for number, (kind, samples) in enumerate(named):
        if (peak := np.abs(samples).max()) > 0:
            paths.append(folder / kind / f"{number:05d}.wav")
            audio.write(paths[-1], 0.9 / peak * samples, rate_hz, "PCM_16")
    return paths
