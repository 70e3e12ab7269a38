"""The test utterances whose audio a study's runs kept, ready to go into a page."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from se_tf import audio
from se_tf.study import runs
from se_tf.study.results import Block
from se_tf.study.runs import StudyFolder

_MAX_SECONDS = 10


@dataclasses.dataclass(frozen=True)
class Clip:
    utterance: int  # Its place among the block's.
    seed: int
    clean: np.ndarray
    noisy: np.ndarray
    enhanced: dict[str, np.ndarray]  # By the arm's label.


def of_block(folder: StudyFolder, block: Block, count: int) -> Iterator[Clip]:
    """Up to `count`, from all over the test set, and from each seed that all arms have in turn."""
    seeds = sorted(set.intersection(*map(set, block.arms.values())))
    found, first = [], 0
    for fold, run in enumerate(block.first.runs):
        kept = (folder.of(run) / runs.SCORES_NAME).glob("examples/test_*_enhanced.wav")
        numbers = [digits for path in kept if (digits := path.name.split("_")[1]).isdecimal()]
        found += [(first + number, fold, number) for number in sorted(map(int, numbers))]
        first += len(run.test["speaker"])
    count = min(count, len(found))
    chosen = (found[(2 * n + 1) * len(found) // (2 * count)] for n in range(count))
    for (utterance, fold, number), seed in zip(chosen, itertools.cycle(seeds), strict=False):
        folders = {
            block.label(arm): folder.of(trained[seed].runs[fold]) / runs.SCORES_NAME / "examples"
            for arm, trained in block.arms.items()
        }
        paths = [
            next(iter(folders.values())) / f"test_{number}_{s}.wav" for s in ("clean", "noisy")
        ]
        paths += [own / f"test_{number}_enhanced.wav" for own in folders.values()]
        if all(path.exists() for path in paths):
            clean, noisy, *enhanced = (
                audio.read_mono(path, block.rate_hz)[: _MAX_SECONDS * block.rate_hz]
                for path in paths
            )
            yield Clip(utterance, seed, clean, noisy, dict(zip(folders, enhanced, strict=True)))
