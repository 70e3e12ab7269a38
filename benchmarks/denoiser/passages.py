"""Measures what se-tf enhance does to music, applause and noise between two sentences.

  python -m benchmarks.denoiser.passages --data $DENOISER_DATA --corpus $CORPUS --extra $EXTRA

Each passage lasts 3 to 12 s and is as loud as the speech. The classifier has heard none of them.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator

import se_tf
from recipes.passages import sounds
from se_tf import audio
from se_tf.cli import command
from se_tf.inference.classifier import RATE_HZ
from se_tf.inference.cleaning import Cleaner
from se_tf.inference.settings import EnhanceSettings

CASES = 100


def excerpt(rng: Generator, clip: np.ndarray, length: int) -> np.ndarray:
    """Returns a part at an RMS of 1, and no part that is nearly silent."""
    while True:
        start = rng.integers(max(len(clip) - length, 0) + 1)
        if (part := clip[start : start + length]).std() > 0.3 * clip.std():
            return part / part.std()


def measured(
    cleaner: Cleaner, path: Path, parts: Sequence[np.ndarray], bed: np.ndarray
) -> tuple[float, bool]:
    """Returns the middle part's change in dB, and whether over 0.3 s of speech is left as it is.

    `bed` lies under the last part.
    """
    alone = 0.05 * np.concatenate(parts)
    whole = alone + 0.05 * np.pad(bed, (len(alone) - len(bed), 0))
    audio.write(path, whole.astype(np.float32), RATE_HZ)
    with audio.opened(path) as sound:
        [plan] = cleaner.plans(path, [sound])
        output = np.concatenate(list(cleaner.cleaned(sound, plan).blocks))[:, 0]
    middle = slice(len(parts[0]), len(whole) - len(parts[2]))
    is_left = np.isclose(output, whole, rtol=1e-6, atol=0)
    is_left[middle] = False
    loud = np.convolve(alone**2, np.full(1600, 1 / 1600), "same") > 0.1 * 0.05**2
    change_db = 20 * np.log10(output[middle].std() / whole[middle].std() + 1e-9)
    return change_db, (is_left & loud).sum() > 0.3 * RATE_HZ


def main() -> None:
    parser = command.ScriptParser(__doc__)
    for name in "data", "corpus", "extra":
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    given, rng = parser.parse_args(), np.random.default_rng(0)
    packages = given.data / "packages"
    sounds.unpack(packages)
    noises = [folder / "noise" / given.split for folder in (given.corpus, given.extra)]
    claps = [p for name in sounds.APPLAUSE_TO_TEST for p in (packages / name).rglob("applause.*")]
    kinds = {
        "music": list(sounds.music(packages, given.split)),
        "applause": list(sounds.listed(claps)),
        "noise": list(sounds.listed(list(filter(Path.exists, noises)), noise=True)),
    }
    voices = list(sounds.listed([given.corpus / f"{given.split}.csv"]))
    cleaner = Cleaner(se_tf.Enhancer.load("shipped-offline"), EnhanceSettings())

    def voice() -> np.ndarray:
        return excerpt(rng, voices[rng.integers(len(voices))], 4 * RATE_HZ)

    print("| passage | recordings | cases | within 1 dB | down by 12 dB | speech left noisy |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for kind, clips in kinds.items():
            clips = [clip for clip in clips if len(clip) >= 3 * RATE_HZ]
            results = []
            for number in rng.permutation(max(CASES, len(clips)))[: min(CASES, 5 * len(clips))]:
                clip = clips[number % len(clips)]
                parts = [voice(), excerpt(rng, clip, int(rng.uniform(3, 12) * RATE_HZ)), voice()]
                bed = np.resize(parts[1], len(parts[2])) * 10 ** (-rng.uniform(5, 20) / 20)
                results.append(measured(cleaner, Path(folder, "case.wav"), parts, bed))
            changes_db, is_left = np.array(results).T
            shares = np.mean([np.abs(changes_db) <= 1, changes_db <= -12, is_left], axis=1)
            cells = kind, len(clips), len(results), *(f"{share:.0%}" for share in shares)
            print("| " + " | ".join(map(str, cells)) + " |")


if __name__ == "__main__":
    command.guarded(main)
