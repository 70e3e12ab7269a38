"""Reads the recordings that come from public repositories. The model card credits them."""

import collections
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.io
from numpy.random import Generator

from recipes.shipped import clips
from se_tf import audio
from se_tf.util.errors import InputError
from se_tf.util.rates import FULL_BAND_RATE_HZ

SENTENCES = "rsample-100-cv-corpus-6.1-2020-12-11"
OBJECTS, KEYS, ROOMS = "audio/berklee", "kbsim/src/assets/audio", "creating_sofa_air/data"
_DEV_LANGUAGES = ("cy", "de", "it", "pl")
_RESPONSES_PER_ROOM = 8
# Sounds of the mouth, and held tones that are like sung vowels.
_LIKE_A_VOICE = re.compile(
    "voice|vocal|vox|vocoder|yell|scream|laugh|talk|child|cheer|breath|mouth|human|impression|"
    "gargle|formant|tone|amin|emin|synth|flute|horn|radoo|ridoo|sax|cello|violi|whis|ghost|mooo|"
    "lip_|tongue|cheek|spit|martin|alien|words|speak|sing|zombie",
    re.IGNORECASE,
)


def check(folder: Path) -> None:
    for name in SENTENCES, OBJECTS, KEYS, ROOMS:
        if not (folder / name).is_dir():
            raise InputError(f"{folder / name}: no such folder. Clone it as the model card says.")


def sentences(folder: Path) -> Iterator[tuple[str, Path]]:
    """Yields each recording with its language. A speaker's recordings follow each other."""
    for table in sorted((folder / SENTENCES).glob("*/validated.tsv")):
        if table.parent.name not in _DEV_LANGUAGES:
            rows = sorted(line.split("\t") for line in table.read_text("utf-8").splitlines()[1:])
            paths = (table.parent / "clips" / row[1] for row in rows)
            yield from ((table.parent.name, path) for path in paths if path.is_file())


def objects(rng: Generator, folder: Path) -> clips.Named:
    """Yields doors, tools, dishes and the like, and then typing, at 48 kHz."""
    paths = [
        p for p in sorted((folder / OBJECTS).glob("*.mp3")) if not _LIKE_A_VOICE.search(p.name)
    ]
    sounds = (audio.read_mono(paths[n], FULL_BAND_RATE_HZ) for n in rng.permutation(len(paths)))
    levelled = (clips.at_level(x[: 8 * FULL_BAND_RATE_HZ], rng.uniform(-10, 0)) for x in sounds)
    yield from (("objects", x) for x in clips.joined(levelled, FULL_BAND_RATE_HZ))
    for keyboard in sorted(path for path in (folder / KEYS).iterdir() if path.is_dir()):
        keys = [audio.read_mono(p, FULL_BAND_RATE_HZ) for p in sorted(keyboard.rglob("*.mp3"))]
        gaps = rng.exponential(0.08 * FULL_BAND_RATE_HZ, 300).astype(int)
        strokes = (
            np.pad(rng.uniform(0.3, 1) * keys[rng.integers(len(keys))], (0, n)) for n in gaps
        )
        yield from (("keys", x) for x in clips.joined(strokes, FULL_BAND_RATE_HZ))


def rooms(rng: Generator, folder: Path) -> clips.Named:
    """Yields impulse responses at 48 kHz, and no more of one room than of another."""
    by_room = collections.defaultdict(list)
    for path in sorted((folder / ROOMS).glob("air_*.mat")):
        by_room[re.sub(r"(_\d+)+$", "", path.stem)].append(path)
    for room, paths in by_room.items():
        for number in rng.permutation(len(paths))[:_RESPONSES_PER_ROOM]:
            response = scipy.io.loadmat(paths[number])["h_air"].ravel().astype(np.float32)
            yield room, response[: 2 * FULL_BAND_RATE_HZ]
