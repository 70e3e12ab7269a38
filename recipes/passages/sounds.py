"""The recordings that the classifier of passages learns from and is tested on, at 16 kHz."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import signal

from recipes.shipped import gather
from se_tf import audio
from se_tf.corpus import listing
from se_tf.inference.classifier import RATE_HZ

# The packages of each set's music. No composer is in two sets.
MUSIC = {
    "train": (
        *"singularity-music megaglest-data marsshooter-data 0ad-data".split(),
        *"fretsonfire-songs-muldjord fretsonfire-songs-sectoid asterisk-moh-opsound-g722".split(),
    ),
    "dev": ("hyperrogue-music",),
    "test": ("supertuxkart-data", "unknown-horizons"),
}
APPLAUSE_TO_TEST = ("libreoffice-common", "frozen-bubble-data")
NOT_NOISE = ("music", "applause", "crowd_cheering")
_DAMAGED = ("hr-savino-caribbean", "hr-savino-ivory", "hr-savino-ocean")  # Headers twice.
_MOST_SECONDS = 240
Clips = Iterator[np.ndarray]


def unpack(packages: Path) -> None:
    gather.unpack(
        packages, [*(name for names in MUSIC.values() for name in names), *APPLAUSE_TO_TEST]
    )


def music(packages: Path, split: str) -> Clips:
    for package in MUSIC[split]:
        for path in sorted((packages / package).rglob("*")):
            place = str(path.relative_to(packages)).lower()
            is_music = (
                any(word in place for word in ("music", "songs", "moh"))
                and path.stem not in _DAMAGED
            )
            is_track = is_music and path.suffix in (".ogg", ".g722") and path.is_file()
            if is_track and len(samples := gather.read([path])) > 20 * RATE_HZ:
                yield samples[: _MOST_SECONDS * RATE_HZ]


def listed(paths: Sequence[Path], *, noise: bool = False) -> Clips:
    for entry in listing.list_audio(paths):
        if not (noise and {entry.columns.get("kind"), entry.path.parent.name} & set(NOT_NOISE)):
            yield audio.read_mono(entry.path)


def applause(rng: Generator, rooms: Sequence[np.ndarray], seconds: float = 10) -> np.ndarray:
    """Returns a crowd in which each person claps at a pace and with a sound of their own."""
    length, dry = round(seconds * RATE_HZ), np.zeros(round(seconds * RATE_HZ))
    for _ in range(round(np.exp(rng.uniform(np.log(4), np.log(120))))):
        period = RATE_HZ / rng.uniform(2.5, 5.5)
        times = np.cumsum(period * rng.normal(1, 0.06, 80)) - period * rng.random()
        claps = np.zeros(length)
        at = times[(times > 0) & (times < length)].astype(int)
        claps[at] = rng.lognormal(0, 0.3, len(at))
        decay = np.exp(-np.arange(480) / (RATE_HZ * rng.uniform(0.001, 0.005)))
        burst = rng.standard_normal(480) * decay
        cupped = signal.iirpeak(
            np.exp(rng.uniform(np.log(600), np.log(2600))), rng.uniform(1.5, 6), RATE_HZ
        )
        clap = signal.lfilter(*cupped, burst) + rng.uniform(0.02, 0.3) * burst
        dry += signal.oaconvolve(claps, clap)[:length] / np.sqrt(rng.uniform(0.03, 1))
    room = rooms[int(rng.integers(len(rooms)))]
    wet = signal.oaconvolve(dry, room[np.abs(room).argmax() :])[:length]
    return (wet / wet.std() + rng.choice([0, 0.5, 1]) * dry / dry.std()).astype(np.float32)


def timecode(rng: Generator, seconds: float = 10) -> np.ndarray:
    """Returns SMPTE's linear timecode: 80 bits a frame, each with an edge, and two for a 1."""
    rate, first = int(rng.choice([24, 25, 30])), int(rng.integers(2_000_000))
    bits: list[int] = []
    for frame in range(first, first + round(seconds * rate)):
        fields = (
            frame % rate,
            frame // rate % 60,
            frame // rate // 60 % 60,
            frame // rate // 3600 % 24,
        )
        digits = (digit for field in fields for digit in (field % 10, field // 10))
        bits += [digit >> n & 1 for digit in digits for n in range(8)] + [0, 0, *[1] * 12, 0, 1]
    edges = np.stack([np.ones(len(bits), int), bits], axis=1).ravel()
    square = np.repeat(np.cumsum(edges) % 2 * 2.0 - 1, 8).astype(np.float32)
    return audio.resample(square, 8 * 160 * rate, RATE_HZ)


def tone(rng: Generator, seconds: float = 10) -> np.ndarray:
    """Returns a test tone, or mains hum with its harmonics. Neither is music."""
    turns = 2 * np.pi * np.arange(round(seconds * RATE_HZ)) / RATE_HZ
    if rng.random() < 0.4:
        return np.sin(turns * rng.choice([400, 440, 1000, rng.uniform(100, 5000)])).astype(
            np.float32
        )
    hz, slope = rng.choice([50, 60, 100, 120, rng.uniform(30, 250)]), rng.uniform(0.3, 2)
    partials = (
        rng.random() * n**-slope * np.sin(turns * hz * n + 7 * rng.random()) for n in range(1, 30)
    )
    return np.float32(sum(partials))  # type: ignore[return-value]
