"""Makes the noises of which there are few open recordings: cafes, shops, offices and wind."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.signal
from numpy.random import Generator

from recipes.shipped import clips
from se_tf import audio
from se_tf.util.rates import DEFAULT_RATE_HZ as RATE

_SAMPLES = clips.LONG_SECONDS * RATE
_DIRECT_SAMPLES = 40
_CLIPS_OF_A_KIND = 200


@dataclasses.dataclass(frozen=True)
class _Place:
    """Ranges to draw from. Levels are against that of all the voices."""

    voices: tuple[int, int]
    objects_db: tuple[float, float]
    air_db: tuple[float, float]


_PLACES = {
    "cafe": _Place((4, 10), (-15, 0), (-20, -5)),
    "shop": _Place((3, 6), (-10, 5), (-10, 5)),
    "office": _Place((2, 4), (-5, 10), (0, 15)),
}


def _coloured(rng: Generator, corner_hz: float, order: float) -> np.ndarray:
    """Returns noise that falls by 6 dB an octave, times `order`, above the corner."""
    gains = (1 + (np.fft.rfftfreq(_SAMPLES, 1 / RATE) / corner_hz) ** 2) ** (-order / 2)
    return clips.at_level(np.fft.irfft(np.fft.rfft(rng.normal(size=_SAMPLES)) * gains))


def _swell(rng: Generator, turns_per_second: float, depth_db: float) -> np.ndarray:
    levels_db = rng.uniform(-depth_db, 0, 2 + int(turns_per_second * clips.LONG_SECONDS))
    places = np.linspace(0, len(levels_db) - 1, _SAMPLES)
    return 10 ** (np.interp(places, np.arange(len(levels_db)), levels_db) / 20)


def _from_afar(rng: Generator, paths: Sequence[Path], room: np.ndarray) -> np.ndarray:
    """Returns one of the recordings, with more of the room than of its direct sound."""
    sound = audio.read_mono(paths[int(rng.integers(len(paths)))])
    sound = np.resize(np.roll(sound, rng.integers(len(sound))), _SAMPLES + len(room) - 1)
    response = room.copy()
    direct, tail = response[:_DIRECT_SAMPLES], response[_DIRECT_SAMPLES:]
    direct *= np.linalg.norm(tail) / np.linalg.norm(direct) * 10 ** (rng.uniform(-15, -2) / 20)
    heard = scipy.signal.fftconvolve(sound, response, "valid")
    dulled = scipy.signal.lfilter(*scipy.signal.butter(1, rng.uniform(800, 6000), fs=RATE), heard)
    return clips.at_level(dulled * _swell(rng, 0.5, 15), rng.uniform(-8, 0))


def places(
    rng: Generator, speech: Sequence[Path], objects: Sequence[Path], rooms: Sequence[Path]
) -> clips.Named:
    for kind, place in _PLACES.items():
        for _ in range(_CLIPS_OF_A_KIND):
            room = audio.read_mono(rooms[int(rng.integers(len(rooms)))])
            room = room[max(np.abs(room).argmax() - _DIRECT_SAMPLES // 4, 0) :][:RATE]
            count = rng.integers(*place.voices, endpoint=True)
            voices = np.sum([_from_afar(rng, speech, room) for _ in range(count)], axis=0)
            things = _from_afar(rng, objects, room) + _from_afar(rng, objects, room)
            air = _coloured(rng, rng.uniform(30, 300), rng.uniform(0.6, 1.4))
            layers = (voices, (0, 0)), (things, place.objects_db), (air, place.air_db)
            yield kind, np.sum([clips.at_level(x, rng.uniform(*db)) for x, db in layers], axis=0)


def wind(rng: Generator) -> clips.Named:
    """Yields gusts on a microphone: a low rumble, which reaches higher as it grows louder."""
    for _ in range(_CLIPS_OF_A_KIND):
        gusts = _swell(rng, rng.uniform(0.5, 4), rng.uniform(10, 35)) * _swell(rng, 20, 8)
        low = _coloured(rng, rng.uniform(20, 120), rng.uniform(1.5, 3))
        high = _coloured(rng, rng.uniform(150, 600), rng.uniform(1, 2))
        yield "wind", gusts * low + gusts**2 * high * 10 ** (rng.uniform(-20, 0) / 20)


def sudden(rng: Generator, kind: str, paths: Sequence[Path]) -> clips.Named:
    """Yields noises that come and go at once, as with a door, a switch or an edit."""
    for _ in range(_CLIPS_OF_A_KIND):
        sound = np.resize(audio.read_mono(paths[int(rng.integers(len(paths)))]), _SAMPLES)
        is_on = np.searchsorted(np.cumsum(rng.uniform(1, 4, 14)) * RATE, np.arange(_SAMPLES)) % 2
        yield kind, sound * np.where(is_on, 1, 10 ** (rng.uniform(-70, -20) / 20))
