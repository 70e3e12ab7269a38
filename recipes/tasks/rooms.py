"""Makes the impulse responses in data/rooms: a direct sound, and noise that decays as a room does.

python -m recipes.tasks.rooms
"""

from pathlib import Path

import numpy as np

from se_tf import audio
from se_tf.util.rates import DEFAULT_RATE_HZ as RATE

FOLDER = Path(__file__).parents[2] / "data/rooms"
COUNTS = {"train": 16, "dev": 3, "test": 3}


def response(rng: np.random.Generator) -> np.ndarray:
    """Its level falls by 60 dB in 0.4 to 0.9 s, and faster at high frequencies."""
    decay_s, direct_db = rng.uniform(0.4, 0.9), rng.uniform(-8, 0)
    seconds = np.arange(round(0.7 * decay_s * RATE)) / RATE
    hz = np.fft.rfftfreq(len(seconds), 1 / RATE)
    spectrum, tail = np.fft.rfft(rng.standard_normal(len(seconds))), np.zeros(len(seconds))
    for low, high, share in (0, 1000, 1.0), (1000, 3000, 0.85), (3000, RATE, 0.6):
        band = np.fft.irfft(spectrum * ((hz >= low) & (hz < high)), len(seconds))
        tail += band * 10 ** (-3 * seconds / (share * decay_s))
    tail[: RATE // 250] = 0
    tail *= 10 ** (-direct_db / 20) / np.linalg.norm(tail)
    tail[0] = 1
    return 0.9 * tail


def main() -> None:
    rng = np.random.default_rng(0)
    for split, count in COUNTS.items():
        for number in range(count):
            audio.write(FOLDER / split / f"{number}.flac", response(rng), RATE, "PCM_16")


if __name__ == "__main__":
    main()
