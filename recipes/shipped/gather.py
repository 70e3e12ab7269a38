"""Gathers the shipped model's real recordings into lists, with a dev set that is unlike them.

  python -m recipes.shipped.gather --corpus $CORPUS --extra $EXTRA --clones $CLONES \\
    --output_dir $DENOISER_DATA

It screens and joins recordings, and makes what would be slow in the mixer: places and codecs. It
needs apt-get and dpkg-deb of Debian 12, and ffmpeg, and installs nothing. The model card has the
credits.
"""

import collections
import io
import itertools
import subprocess
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator

from recipes.shipped import clones, places
from recipes.shipped.clips import Named, at_level, joined, range_db, without_infrasound, write
from se_tf import audio
from se_tf.cli import command
from se_tf.corpus import listing, tables
from se_tf.corpus.stores.band import upper_edge_hz
from se_tf.util.errors import InputError
from se_tf.util.rates import DEFAULT_RATE_HZ as RATE

FULL_RATE = 48000
PROMPTS = [f"asterisk-core-sounds-{language}-g722" for language in ("en", "es", "it", "ru")]
PACKAGES = [
    *PROMPTS,
    *"festvox-ru asterisk-moh-opsound-g722 redeclipse-data lincity-ng-data".split(),
    *"0ad-data sonic-pi-samples".split(),
    # These are only scored. The first two are under the GPL.
    *"tuxpaint-stamps-default bucklespring-data asterisk-core-sounds-fr-g722".split(),
]
DEV_LANGUAGES = ("be", "bg", "ca", "da", "el", "ro", "ru")
DEV_UTTERANCES = 64
HELD_OUT = {
    "street": ("Trafic", "RailTrain", "distant_cars"),
    "crowd": ("SportsCroud", "Market", "School"),
    "appliance": ("vacuum_cleaner", "Washing-machine", "kettle"),
}
# The mixer draws each kind equally often. Any other folder of noise is `nature`.
KINDS = {
    "bus": "bus",
    "tram": "tram",
    "street": "car car_engine city train",
    "machine": "boiler vacuum washing_machine helicopter chainsaw",
    "home": "doing_the_dishes typing clock_tick applause crowd_cheering fire_crackling",
    "creature": "baby_cry dog_bark person_sneeze rooster snoring",
}
CLIP_SECONDS, CLIPS_PER_VOICE = 6, 150
MIN_RANGE_DB = 38  # Between a clip's loud and quiet frames. Less means a hiss or a room.
MIN_FULL_BAND_HZ = 12000
CODED_SHARE = 0.08
OPUS_LEVELS = (0.94, 0.99)  # libsndfile's compression levels for about 21 and 8 kb/s.

Rows = list[tuple[Path, dict[str, object]]]


def unpack(folder: Path, packages: Sequence[str] = PACKAGES) -> None:
    for package in packages:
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


def clips(x: np.ndarray, rate_hz: int = RATE) -> list[np.ndarray]:
    return np.array_split(x, max(len(x) // (CLIP_SECONDS * rate_hz), 1))


def studio_speech(packages: Path) -> Named:
    for package in PROMPTS:
        prompts = sorted((packages / package).glob("usr/share/asterisk/sounds/*/*.g722"))
        whole = read([p for p in prompts if p.stat().st_size > 12000 and "monkeys" not in p.name])
        yield from ((package, x) for x in clips(whole)[:CLIPS_PER_VOICE])
    sentences = sorted(packages.glob("festvox-ru/**/*.wav"))[:CLIPS_PER_VOICE]
    yield from (("festvox-ru", read([path])) for path in sentences)


def screened_speech(
    corpus: Path, extra: Path, cloned: Path, folder: Path
) -> list[tuple[str, Path]]:
    """Returns the recordings that are clean enough, each after the name of its set."""
    lists = [corpus / "train.csv", extra / "wide_train.csv", extra / "full_train.csv"]
    listed = [
        (path.stem, entry.path)
        for path in lists
        for entry in sorted(listing.list_audio([path]), key=lambda entry: entry.speaker)
    ]
    studio = write(folder / "studio", studio_speech(folder / "packages"))
    listed += [(path.parent.name, path) for path in studio]
    listed += clones.sentences(cloned)
    kept = [(name, path) for name, path in listed if range_db(read([path])) >= MIN_RANGE_DB]
    print(f"Kept {len(kept)} of {len(listed)} clips of speech.")
    return kept


def long_speech(rng: Generator, screened: list[tuple[str, Path]]) -> Named:
    """Joins each set's clips, since a model that only hears short ones fails on long recordings."""
    for name, members in itertools.groupby(screened, lambda member: member[0]):
        levelled = (at_level(read([path]), rng.uniform(-33, -28)) for _, path in members)
        for x in map(without_infrasound, joined(levelled)):
            if rng.random() < CODED_SHARE:
                coded = audio.encode(x, RATE, "OGG", "OPUS", rng.uniform(*OPUS_LEVELS))
                yield name, soundfile.read(io.BytesIO(coded), dtype="float32")[0]
            else:
                yield name, x


def is_full_band(path: Path) -> bool:
    samples, rate_hz, _ = audio.read_channels(path)
    return rate_hz == FULL_RATE and upper_edge_hz(samples[:, 0], rate_hz) > MIN_FULL_BAND_HZ


def by_folder(paths: Sequence[Path], column: str) -> Rows:
    return [(path, {column: path.parent.name}) for path in paths]


def packaged_noise(rng: Generator, packages: Path) -> Named:
    """Short sounds of one folder are joined, with gaps, so that they are not heard as a loop."""
    with zipfile.ZipFile(next(packages.glob("0ad-data/**/public.zip"))) as archive:
        sounds = [name for name in archive.namelist() if name.startswith("audio/")]
        archive.extractall(packages / "0ad-data", sounds)
    patterns = {
        "ambience": ["redeclipse-data/**/ambience/**/*.ogg", "0ad-data/audio/ambient/**/*.ogg"],
        "town": ["lincity-ng-data/**/sounds/*.wav"],
        "handling": [
            f"0ad-data/audio/{name}/**/*.ogg"
            for name in ("resource", "actor/singlesteps", "actor/gate", "attack/impact")
        ],
        "music": [f"sonic-pi-samples/**/{name}_*.flac" for name in ("drum", "loop", "perc")],
    }
    held_out = tuple(itertools.chain(*HELD_OUT.values()))
    for kind, own in patterns.items():
        short = collections.defaultdict(list)
        for path in sorted(p for pattern in own for p in packages.glob(pattern)):
            if not path.name.startswith(held_out):
                x = audio.read_mono(path, FULL_RATE)[: 60 * FULL_RATE]
                if len(x) > 3 * FULL_RATE:
                    yield kind, x
                else:
                    short[path.parent].append(np.pad(x, (0, int(rng.integers(FULL_RATE // 4)))))
        for group in short.values():
            whole = np.concatenate([group[n] for n in rng.permutation(len(group))])
            yield from ((kind, x) for x in clips(whole, FULL_RATE))
    for path in sorted(packages.glob("asterisk-moh*/**/*.g722")):
        music = audio.resample(read([path]), RATE, FULL_RATE)
        yield from (("music", x) for x in clips(music, FULL_RATE)[::5])


def noise_list(corpus: Path, extra: Path, folder: Path) -> Rows:
    kind_of = {name: kind for kind, names in KINDS.items() for name in names.split()}
    by_name = {  # Where both have a recording, the second has it at its full band.
        entry.path.stem: entry.path
        for entry in listing.list_audio([corpus / "noise/train", extra / "noise/train"])
    }
    rows: Rows = [(p, {"kind": kind_of.get(p.parent.name, "nature")}) for p in by_name.values()]
    packaged = packaged_noise(np.random.default_rng(1), folder / "packages")
    return rows + by_folder(write(folder / "train/noise", packaged, FULL_RATE), "kind")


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
            yield f"speech/{voice}", np.pad(without_infrasound(x[: 6 * RATE]), RATE // 3)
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


def sudden_noise(recorded: Rows, generated: Sequence[Path], folder: Path) -> list[Path]:
    rng = np.random.default_rng(3)
    voices = [path for path in generated if path.parent.name in ("cafe", "shop")]
    named = itertools.chain(
        places.sudden(rng, "sudden_voices", voices),
        places.sudden(rng, "sudden", [path for path, _ in recorded]),
    )
    return write(folder / "noise", named)


def training_lists(corpus: Path, extra: Path, cloned: Path, folder: Path) -> dict[str, Rows]:
    rng, train = np.random.default_rng(2), folder / "train"
    rooms = write(train / "rooms", clones.rooms(rng, cloned), FULL_RATE)
    rooms += [entry.path for entry in listing.list_audio([extra / "rooms/train"])]
    objects = write(train / "noise", clones.objects(rng, cloned), FULL_RATE)
    screened = screened_speech(corpus, extra, cloned, folder)
    speech = write(train / "speech", long_speech(rng, screened))
    made = itertools.chain(places.places(rng, speech, objects, rooms), places.wind(rng))
    recorded = noise_list(corpus, extra, folder)
    generated = write(train / "noise", made)
    noise = recorded + by_folder(
        objects + generated + sudden_noise(recorded, generated, train), "kind"
    )
    return {
        "speech": by_folder(speech, "set"),
        "full_band_speech": [
            (path, {"set": name}) for name, path in screened if is_full_band(path)
        ],
        "noise": noise,
        "rooms": by_folder(rooms, "room"),
    }


def main() -> None:
    parser = command.ScriptParser(__doc__)
    parser.add_argument("--corpus", type=Path, required=True, help="see docs/results.md")
    parser.add_argument("--extra", type=Path, required=True, help="see docs/results.md")
    parser.add_argument("--clones", type=Path, required=True, help="see the model card")
    parser.add_argument("--output_dir", type=Path, required=True, help="needs 10 GB")
    given = parser.parse_args()
    corpus, extra, cloned, folder = (
        path.resolve() for path in (given.corpus, given.extra, given.clones, given.output_dir)
    )
    if (folder / "train").exists() or (folder / "dev").exists():
        raise InputError(f"{folder}: holds data already. Name a new --output_dir.")
    listing.list_audio([corpus / "train.csv", extra / "full_train.csv"])  # Before the downloads.
    clones.check(cloned)
    unpack(folder / "packages")
    write(folder / "dev", dev_set(np.random.default_rng(0), folder / "packages"))
    for name, rows in training_lists(corpus, extra, cloned, folder).items():
        tables.write_manifest(folder / f"{name}.csv", rows)


if __name__ == "__main__":
    command.guarded(main)
