"""Makes a blind listening test, after ITU-R BS.1534 (MUSHRA), from the audio that a study kept.

The page knows each version by an opaque name. The key, which stays with the study, says what it is.
"""

import dataclasses
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import signal

from se_tf.pages import markup, media
from se_tf.study import clips, runs
from se_tf.study.results import Block, Results
from se_tf.util import versioned
from se_tf.util.errors import InputError

FOLDER_NAME, PAGE_NAME = "listening", "test.html"
KEYS_NAME = "keys"
# No sampler's label has brackets.
REFERENCE, ANCHOR, NOISY = "(hidden reference)", "(anchor)", "(noisy)"
MAX_TRIALS = 50
_MAX_SAMPLERS = 8  # With the three above and random batches, the standard's 12 versions.
_ANCHOR_CUTOFF_HZ = 3500


@dataclasses.dataclass(frozen=True)
class Trial:
    dataset: str
    model: str
    baseline: str
    file: str
    speaker: str
    seed: int
    versions: dict[str, str]  # What each opaque name stands for.


def key_path(folder: runs.StudyFolder, test: str) -> Path:
    return folder.path / FOLDER_NAME / KEYS_NAME / f"{runs.folder_name(test)}.json"


def read_key(path: Path) -> list[Trial]:
    with versioned.reading(path):
        return [
            Trial(**trial) for trial in versioned.read_json(path, runs.FORMAT_VERSION)["trials"]
        ]


def anchor(noisy: np.ndarray, rate_hz: int) -> np.ndarray:
    """The standard filters the clean speech, which would sound better than many an enhanced one."""
    sections = signal.butter(8, _ANCHOR_CUTOFF_HZ, fs=rate_hz, output="sos")
    return signal.sosfiltfilt(sections, noisy, padlen=0)


def write(results: Results, count: int) -> tuple[Path, int]:
    """Returns the page and its number of trials. Earlier keys stay, for the ratings of theirs."""
    key: list[Trial] = []
    shown: list[dict[str, Any]] = []
    for block in results.blocks:
        for trial, audio in _trials(results.folder, block, count):
            key.append(trial)
            shown.append(audio)
            if len(key) > MAX_TRIALS:
                raise InputError(
                    f"--listening_trials={count} gives more than {MAX_TRIALS} trials. Lower it."
                )
    if not key:
        raise InputError(
            f"{results.folder.path}: no seed has kept audio in every arm. Finish the study, with "
            "--report_examples above 0."
        )
    test = _opaque(*(name for trial in key for name in trial.versions))
    trials = list(map(dataclasses.asdict, key))
    versioned.write_json(key_path(results.folder, test), runs.FORMAT_VERSION, {"trials": trials})
    page = results.folder.path / FOLDER_NAME / PAGE_NAME
    content = {"format_version": runs.FORMAT_VERSION, "test": test, "trials": shown}
    markup.write(page, "listening.html", content=content)
    return page, len(key)


def _opaque(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _panels(block: Block) -> Iterator[list[str]]:
    """The labels of the arms that are heard together; random batches come first."""
    for baseline in (arm for arm in block.arms if arm == arm.baseline):
        others = [arm for arm in block.arms if arm != baseline and arm.baseline == baseline]
        for first in range(0, len(others), _MAX_SAMPLERS):
            yield list(map(block.label, [baseline, *others[first : first + _MAX_SAMPLERS]]))


def _trials(
    folder: runs.StudyFolder, block: Block, count: int
) -> Iterator[tuple[Trial, dict[str, Any]]]:
    for clip in clips.of_block(folder, block, count):
        file, speaker = (str(block.first.labels[n][clip.utterance]) for n in ("file", "speaker"))
        for labels in _panels(block):
            signals = {
                REFERENCE: clip.clean,
                ANCHOR: anchor(clip.noisy, block.rate_hz),
                NOISY: clip.noisy,
            }
            urls = media.playable(
                signals | {label: clip.enhanced[label] for label in labels}, block.rate_hz
            )
            salt = _opaque(block.title, str(clip.utterance), *urls.values())
            versions = dict(sorted((_opaque(salt, label), label) for label in urls))
            audio = {name: urls[label] for name, label in versions.items()}
            trial = Trial(block.dataset, block.model, labels[0], file, speaker, clip.seed, versions)
            yield trial, {"reference": urls[REFERENCE], "versions": audio}
