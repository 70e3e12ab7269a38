"""Noises and rooms that are made from random numbers. Audio is 16 kHz, with an RMS of about 1."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import signal

from se_tf.util.rates import DEFAULT_RATE_HZ as RATE

LENGTH = 8 * RATE


def unit(x: np.ndarray) -> np.ndarray:
    return x / (np.sqrt(np.mean(x**2)) + 1e-12)


def under(rng: Generator, low_db: float, high_db: float) -> float:
    return 10 ** (-rng.uniform(low_db, high_db) / 20)


def piece(rng: Generator, x: np.ndarray) -> np.ndarray:
    """`LENGTH` samples from anywhere; a short recording is looped."""
    start = rng.integers(len(x) - LENGTH if len(x) > LENGTH else len(x))
    return np.take(x, start + np.arange(LENGTH), mode="wrap")


def _wandering(rng: Generator, changes_per_second: float) -> np.ndarray:
    knots = rng.standard_normal(int(changes_per_second * LENGTH / RATE) + 2)
    return np.interp(np.linspace(0, len(knots) - 1, LENGTH), np.arange(len(knots)), knots)


def shaped(rng: Generator, x: np.ndarray, db_per_octave: float, ripple_db: float) -> np.ndarray:
    octaves = np.log2(np.maximum(np.fft.rfftfreq(len(x), 1 / RATE), rng.uniform(15, 150)))
    knots = np.linspace(4, 13, rng.integers(4, 24))
    gain_db = db_per_octave * octaves + np.interp(
        octaves, knots, rng.normal(0, ripple_db, len(knots))
    )
    return unit(np.fft.irfft(np.fft.rfft(x) * 10 ** ((gain_db - gain_db.max()) / 20), len(x)))


def coloured(rng: Generator, slopes: tuple[float, float] = (-9, 2)) -> np.ndarray:
    """Fans, hiss and rumble. Half of them swell and fade, as traffic does."""
    x = shaped(rng, rng.standard_normal(LENGTH), rng.uniform(*slopes), rng.uniform(0, 6))
    depth_db = rng.uniform(0, 6) * rng.integers(2)
    return unit(x * 10 ** (depth_db * _wandering(rng, 10 ** rng.uniform(-0.5, 0.8)) / 20))


def hum(rng: Generator) -> np.ndarray:
    """Mains, or an engine whose speed drifts."""
    is_mains = rng.random() < 0.4
    hz = rng.choice([50, 60, 100, 120]) if is_mains else 20 * 2 ** rng.uniform(0, 4.5)
    turns = np.cumsum(hz * (1 + (not is_mains) * 0.02 * _wandering(rng, 0.5))) / RATE
    harmonics = min(int(7000 / hz), int(rng.integers(3, 60)))
    cycle = rng.standard_normal(harmonics) * 1j ** rng.uniform(0, 4)
    wave = np.fft.irfft(np.concatenate([[0], cycle]), 4096)
    x = shaped(rng, wave[(turns * 4096).astype(int) % 4096], rng.uniform(-8, 0), 4)
    return unit(x + under(rng, 0, 30) * coloured(rng))


def clatter(rng: Generator) -> np.ndarray:
    """Keys, cups and footsteps: a few kinds of knock, at random times, in a room."""
    x, seconds = np.zeros(LENGTH), np.arange(RATE // 4) / RATE
    for _ in range(rng.integers(1, 5)):
        knock = shaped(rng, rng.standard_normal(len(seconds)), rng.uniform(-6, 3), 8)
        knock *= np.exp(-seconds / 10 ** rng.uniform(-2.8, -1.5))
        for hz in rng.uniform(400, 7500, rng.integers(5) * rng.integers(2)):
            knock += (
                0.4 * np.sin(2 * np.pi * hz * seconds) * np.exp(-seconds / rng.uniform(0.01, 0.05))
            )
        for start in rng.integers(LENGTH - len(knock), size=rng.integers(3, 30)):
            x[start : start + len(knock)] += under(rng, 0, 20) * knock
    return unit(unit(in_room(rng, x, (0.1, 0.7), (-3, 15))) + under(rng, 5, 35) * coloured(rng))


def in_room(
    rng: Generator, x: np.ndarray, rt60_seconds: tuple[float, float], direct_db: tuple[float, float]
) -> np.ndarray:
    """Adds a decaying tail, `direct_db` under the direct sound."""
    position = np.linspace(0, 1, int(rng.uniform(*rt60_seconds) * RATE))
    response = shaped(rng, rng.standard_normal(len(position)), rng.uniform(-2, 0), 2)
    response *= 10 ** (-3 * position)
    response[: rng.integers(20, 120)] = 0
    response *= under(rng, *direct_db) / np.linalg.norm(response)
    response[0] = 1
    return signal.fftconvolve(x, response)[: len(x)]


def babble(rng: Generator, voices: Sequence[np.ndarray]) -> np.ndarray:
    count = int(2 ** rng.uniform(2.3, 5.3))
    chosen = rng.integers(len(voices), size=count)
    x = np.sum([under(rng, 0, 8) * unit(piece(rng, voices[n])) for n in chosen], axis=0)
    return shaped(rng, in_room(rng, x, (0.3, 1.2), (-15, 3)), rng.uniform(-2, 1), 2)


def scene(rng: Generator, layers: Sequence[np.ndarray]) -> np.ndarray:
    """The first layer is the loudest."""
    first, *rest = (unit(piece(rng, layer)) for layer in layers)
    return unit(first + sum(under(rng, 0, 18) * layer for layer in rest))
