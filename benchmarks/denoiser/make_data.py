"""Makes the shipped model's training data, and a dev set that is unlike it.

  python -m benchmarks.denoiser.make_data --corpus $CORPUS --output_dir $DENOISER_DATA

Needs apt-get and dpkg-deb of Debian 12, and ffmpeg; installs nothing. The model card has credits.
"""

import itertools
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import soxr
from numpy.random import Generator

from benchmarks.denoiser import synthetic
from benchmarks.denoiser.synthetic import LENGTH, RATE
from se_tf import audio
from se_tf.cli import command
from se_tf.corpus import listing
from se_tf.util.errors import InputError

PROMPTS = [f"asterisk-core-sounds-{language}-g722" for language in ("en", "es", "it", "ru")]
TRAIN_PACKAGES = [*PROMPTS, "asterisk-moh-opsound-g722", "festvox-ru", "redeclipse-data"]
# The first two are under the GPL. Their audio is only scored.
DEV_PACKAGES = ["tuxpaint-stamps-default", "bucklespring-data", "asterisk-core-sounds-fr-g722"]
DEV_LANGUAGES = ("be", "bg", "ca", "da", "el", "ro", "ru")
HELD_OUT = {
    "street": ("Trafic", "RailTrain", "distant_cars"),
    "crowd": ("SportsCroud", "Market", "School"),
    "appliance": ("vacuum_cleaner", "Washing-machine", "kettle"),
}
SPEECH_COPIES = 6
DEV_UTTERANCES = 64

Named = Iterator[tuple[str, np.ndarray]]


def unpack(folder: Path) -> None:
    for package in (*TRAIN_PACKAGES, *DEV_PACKAGES, "lincity-ng-data"):
        if not (folder / package).exists():
            folder.mkdir(parents=True, exist_ok=True)
            subprocess.run(["apt-get", "download", package], cwd=folder, check=True)
            (archive,) = folder.glob(f"{package}_*.deb")
            subprocess.run(["dpkg-deb", "-x", archive, folder / "partial"], check=True)
            (folder / "partial").rename(folder / package)
            archive.unlink()


def read(paths: Sequence[Path]) -> np.ndarray:
    """Joins the files. G.722 has no header, so one ffmpeg decodes them all."""
    if paths[0].suffix != ".g722":
        return np.concatenate([audio.read_mono(path) for path in paths])
    content = b"".join(path.read_bytes() for path in paths)
    decode = "ffmpeg -v error -f g722 -i - -f f32le -".split()
    return np.frombuffer(subprocess.check_output(decode, input=content), np.float32)


def at_any_speed(rng: Generator, x: np.ndarray, octaves: float) -> np.ndarray:
    rate_hz = round(RATE * 2 ** rng.uniform(-octaves, octaves), -2)
    return soxr.resample(x, rate_hz, RATE, "MQ")


def training_speech(rng: Generator, corpus: list[np.ndarray], packages: Path) -> Named:
    studio = []
    for package in PROMPTS:
        prompts = sorted((packages / package).glob("usr/share/asterisk/sounds/*/*.g722"))
        joined = read([p for p in prompts if p.stat().st_size > 12000 and "monkeys" not in p.name])
        studio += [synthetic.piece(rng, joined)[: 5 * RATE] for _ in range(180)]
    studio += [read([p])[: 6 * RATE] for p in sorted(packages.glob("festvox-ru/**/*.wav"))[:200]]
    yield from (("speech", x) for x in corpus)
    for x in [*corpus * (SPEECH_COPIES - 1), *studio]:
        x = at_any_speed(rng, x, 0.25)
        if rng.random() < 0.25:  # Read speech has few pauses in which only noise is heard.
            x = np.pad(x, rng.integers(RATE, size=2))
        if rng.random() < 0.2:  # The room is part of the target: the model only removes noise.
            x = synthetic.in_room(rng, x, (0.15, 0.5), (5, 20))
        yield "speech", x


def training_noise(rng: Generator, corpus: Path, voices: list[np.ndarray], packages: Path) -> Named:
    recorded = [read([entry.path]) for entry in listing.list_audio([corpus / "noise/train"])]
    events, places = ([x for x in recorded if (len(x) > LENGTH) == long] for long in (False, True))
    held_out = tuple(itertools.chain(*HELD_OUT.values()))
    paths = sorted(packages.glob("redeclipse-data/**/ambience/**/*.ogg"))
    paths += sorted(packages.glob("lincity-ng-data/**/sounds/*.wav"))
    games = [read([path]) for path in paths if not path.name.startswith(held_out)]
    games = [x for x in games if len(x) > 2 * RATE]
    music = [read([path]) for path in sorted(packages.glob("asterisk-moh*/**/*.g722"))]

    def one_of(recordings: list[np.ndarray]) -> np.ndarray:
        x = recordings[rng.integers(len(recordings))]
        return at_any_speed(rng, synthetic.piece(rng, x) if len(x) > LENGTH else x, 0.4)

    def crowd() -> np.ndarray:
        return synthetic.babble(rng, voices)

    def rumble() -> np.ndarray:
        return synthetic.coloured(rng, (-12, -4))

    def indoors(x: np.ndarray) -> np.ndarray:
        return synthetic.in_room(rng, x, (0.3, 0.9), (-10, 5))

    kinds = {
        "event": (700, lambda: [one_of(events)]),
        "place": (300, lambda: [one_of(places)]),
        "game": (200, lambda: [one_of(games)]),
        "coloured": (250, lambda: [synthetic.coloured(rng)]),
        "hum": (100, lambda: [synthetic.hum(rng)]),
        "babble": (150, lambda: [crowd()]),
        "cafe": (250, lambda: [crowd(), synthetic.clatter(rng), rumble()]),
        "street": (200, lambda: [rumble(), one_of(places + games), crowd()][: rng.integers(2, 4)]),
        "office": (150, lambda: [rumble(), synthetic.clatter(rng), synthetic.hum(rng)]),
        "clatter": (60, lambda: [synthetic.clatter(rng)]),
        "home": (120, lambda: [indoors(one_of(music if rng.integers(2) else events)), rumble()]),
    }
    yield from (("noise/event", x) for x in events)
    for kind, (count, layers) in kinds.items():
        yield from ((f"noise/{kind}", synthetic.scene(rng, layers())) for _ in range(count))


def dev_set(rng: Generator, packages: Path) -> Named:
    """Eight voices, each on a microphone of its own, and noises that no training file holds."""
    voices = {"prompts": sorted(packages.glob("asterisk-core-sounds-fr-g722/**/conf*.g722"))}
    for language in DEV_LANGUAGES:
        voices[language] = sorted(packages.glob(f"tuxpaint*/**/*_desc_{language}.ogg"))
    for voice, paths in voices.items():
        phrases = (read([paths[number]]) for number in rng.permutation(len(paths)))
        for _ in range(DEV_UTTERANCES // len(voices)):
            x = next(phrases)
            while len(x) < 3 * RATE:
                x = np.concatenate([x, next(phrases)])
            yield f"speech/{voice}", np.pad(x[: 6 * RATE], RATE // 3)
    sounds = sorted(p for kind in ("wav", "ogg") for p in packages.glob(f"[lrt]*/**/*.{kind}"))
    for kind, names in HELD_OUT.items():
        for path in (p for p in sounds if p.name.startswith(names) and "_desc" not in p.name):
            yield f"noise/{kind}", read([path])
    keys = [read([path]) for path in sorted(packages.glob("bucklespring-data/**/*.wav"))]
    for _ in range(3):
        strokes = [
            np.pad(keys[n], (0, int(rng.integers(800)))) for n in rng.integers(len(keys), size=60)
        ]
        yield "noise/typing", np.concatenate(strokes)


def write(folder: Path, named: Iterable[tuple[str, np.ndarray]]) -> None:
    for number, (kind, x) in enumerate(named):
        if (peak := np.abs(x).max()) > 0:
            audio.write(folder / kind / f"{number:05d}.wav", 0.9 / peak * x, subtype="PCM_16")


def main() -> None:
    parser = command.ScriptParser(__doc__)
    parser.add_argument("--corpus", type=Path, required=True, help="see docs/results.md")
    parser.add_argument("--output_dir", type=Path, required=True, help="needs 4 GB")
    parser.add_argument("--seed", type=int, default=0, help="of the training data; dev is fixed")
    given = parser.parse_args()
    folder, packages = given.output_dir, given.output_dir / "packages"
    if (folder / "train").exists() or (folder / "dev").exists():
        raise InputError(f"{folder}: holds data already. Name a new --output_dir.")
    voices = [read([entry.path]) for entry in listing.list_audio([given.corpus / "train.csv"])]
    unpack(packages)
    first, second, third = map(np.random.default_rng, (0, 2 * given.seed + 1, 2 * given.seed + 2))
    write(folder / "dev", dev_set(first, packages))
    write(folder / "train", training_speech(second, voices, packages))
    write(folder / "train", training_noise(third, given.corpus, voices, packages))


if __name__ == "__main__":
    command.guarded(main)
