#!/usr/bin/env python3
"""Rebuilds data/speech, data/noise and the manifests from Debian 12 packages.

Needs apt-get, dpkg-deb and ffmpeg; installs nothing. data/README.md has credits and licences.

    .venv/bin/python bin/make_demo_data.py
"""

import gzip
import hashlib
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from se_tf import audio
from se_tf.corpus import tables

DATA = Path(__file__).resolve().parent.parent / "data"
# Language: folder, speaker, sex, split, number of prompts.
VOICES = {
    "en": ("en_US_f_Allison", "allison", "F", "train", 76),
    "es": ("es_MX_f_Allison", "allison", "F", "train", 66),
    "it": ("it_IT_m_Carlo", "carlo", "M", "train", 120),
    "ru": ("ru_RU_f_IvrvoiceRU", "ivrvoice", "F", "dev", 10),
    "fr": ("fr_CA_f_June", "june", "F", "test", 20),
}
PROMPT_SECONDS = (2.1, 7.0)
G722_BYTES_PER_SECOND = 8000
# LinCity-NG sounds by the start of their names; every other one is training noise.
HELD_OUT_NOISE = {
    "dev": {"Mill": "mill", "School": "school"},
    "test": {"SportsCroud": "crowd", "Trafic": "traffic", "RailTrain": "railway"},
}
MIN_NOISE_SECONDS = 2.0
PAIR_SAMPLES = 64000

Utterance = tuple[str, Path, str, str, str, str]  # Split, source, name, transcript, speaker, sex.


def unpack(folder: Path) -> Path:
    packages = ["pocketsphinx-testdata", "lincity-ng-data"]
    packages += [f"asterisk-core-sounds-{lang}{part}" for lang in VOICES for part in ("", "-g722")]
    subprocess.run(["apt-get", "download", *packages], cwd=folder, check=True)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, folder], check=True)
    return folder / "usr/share"


def convert(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    headerless = ["-f", "g722"] if source.suffix == ".g722" else []
    encoding = "-ac 1 -ar 16000 -c:a libvorbis -q:a 4 -map_metadata -1 -fflags +bitexact".split()
    subprocess.run(
        ["ffmpeg", "-v", "error", *headerless, "-i", source, *encoding, target], check=True
    )


def prompts(share: Path) -> Iterator[Utterance]:
    for language, (folder, speaker, sex, split, count) in VOICES.items():
        script = share / f"doc/asterisk-core-sounds-{language}/core-sounds-{language}.txt.gz"
        text = gzip.decompress(script.read_bytes()).decode("utf-8-sig")
        transcripts = dict(re.findall(r"^([\w-]+): *([^\[(<\s].*?)\s*$", text, re.MULTILINE))
        usable = [
            path
            for path in sorted((share / "asterisk/sounds" / folder).glob("*.g722"))
            if path.stem in transcripts
            and PROMPT_SECONDS[0] < path.stat().st_size / G722_BYTES_PER_SECOND < PROMPT_SECONDS[1]
        ]
        assert count <= len(usable), f"{language} has only {len(usable)} prompts."
        for number in range(count):
            path = usable[number * len(usable) // count]
            yield split, path, f"{language}_{path.stem}", transcripts[path.stem], speaker, sex


def sphinx_recordings(share: Path) -> Iterator[Utterance]:
    for speaker, script in (("librivox", "transcription"), ("cards", "cards.transcription")):
        folder = share / "pocketsphinx/test/data" / speaker
        for words, stem in re.findall(r"<s> (.*?) +</s> \((.*)\)", (folder / script).read_text()):
            yield "train", folder / f"{stem}.wav", f"{speaker}_{stem[-3:]}", words, speaker, ""


def make_speech(share: Path) -> None:
    columns = ("wav_filename", "wav_filesize", "transcript", "speaker", "sex")
    manifests: dict[str, list[dict[str, object]]] = {"train": [], "dev": [], "test": []}
    for split, source, name, *labels in (*prompts(share), *sphinx_recordings(share)):
        relative = f"speech/{split}/{name}.ogg"
        convert(source, DATA / relative)
        cells = (relative, (DATA / relative).stat().st_size, *labels)
        manifests[split].append(dict(zip(columns, cells, strict=True)))
    for split, rows in manifests.items():
        tables.write_table(DATA / f"{split}.csv", columns, rows)


def make_noise(share: Path) -> None:
    seen = set()
    for source in sorted((share / "games/lincity-ng/sounds").glob("*.wav")):
        digest = hashlib.sha256(source.read_bytes()).digest()
        held_out = [
            f"{split}/{kind}"
            for split, kinds in HELD_OUT_NOISE.items()
            for prefix, kind in kinds.items()
            if source.name.startswith(prefix)
        ]
        target = DATA / "noise" / (held_out or ["train"])[0] / f"{source.stem}.ogg"
        if digest not in seen:  # The game has some recordings under two names.
            convert(source, target)
            if len(audio.read_mono(target)) < MIN_NOISE_SECONDS * 16000:
                target.unlink()
        seen.add(digest)


def make_pair() -> None:
    """Speech on the left and noise 5 dB under it on the right, for benchmarks/gpu_check.py."""
    speech, noise = (
        np.concatenate([audio.read_mono(path) for path in sorted(DATA.glob(pattern))])[
            :PAIR_SAMPLES
        ]
        for pattern in ("speech/test/*", "noise/test/crowd/*")
    )
    pair = np.stack([speech / speech.std(), noise / noise.std() / 10**0.25], axis=1)
    audio.write(DATA / "pair.wav", 0.05 * pair, subtype="PCM_16")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        share = unpack(Path(scratch))
        for folder in ("speech", "noise"):
            shutil.rmtree(DATA / folder, ignore_errors=True)
        make_speech(share)
        make_noise(share)
    make_pair()


if __name__ == "__main__":
    main()
