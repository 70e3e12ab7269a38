"""The test utterances whose audio a study's runs kept, ready to go into a page."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from se_tf import audio
from se_tf.analysis.listening import MAX_SAMPLERS, Panel
from se_tf.study import runs
from se_tf.study.results import Block, Results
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
    available, first = [], 0
    for fold, run in enumerate(block.first.runs):
        kept = (folder.of(run) / runs.SCORES_NAME).glob("examples/test_*_enhanced.wav")
        numbers = [digits for path in kept if (digits := path.name.split("_")[1]).isdecimal()]
        available += [(first + number, fold, number) for number in sorted(map(int, numbers))]
        first += len(run.test["speaker"])
    count = min(count, len(available))
    chosen = (available[(2 * n + 1) * len(available) // (2 * count)] for n in range(count))
    for (utterance, fold, number), seed in zip(chosen, itertools.cycle(seeds), strict=False):
        folders = {
            block.label(arm): folder.of(trained[seed].runs[fold]) / runs.SCORES_NAME / "examples"
            for arm, trained in block.arms.items()
        }
        paths = [
            next(iter(folders.values())) / f"test_{number}_{s}.wav" for s in ("clean", "noisy")
        ]
        paths += [place / f"test_{number}_enhanced.wav" for place in folders.values()]
        if all(path.exists() for path in paths):
            clean, noisy, *enhanced = (
                audio.read_mono(path, block.rate_hz)[: _MAX_SECONDS * block.rate_hz]
                for path in paths
            )
            yield Clip(utterance, seed, clean, noisy, dict(zip(folders, enhanced, strict=True)))


def panels(results: Results, count: int) -> Iterator[Panel]:
    """Yields the trials of a listening test on `count` utterances of each block."""
    for block in results.blocks:
        for clip in of_block(results.folder, block, count):
            for labels in _heard_together(block):
                yield Panel(
                    dataset=block.dataset,
                    model=block.model,
                    utterance=clip.utterance,
                    file=str(block.first.labels["file"][clip.utterance]),
                    speaker=str(block.first.labels["speaker"][clip.utterance]),
                    seed=clip.seed,
                    rate_hz=block.rate_hz,
                    clean=clip.clean,
                    noisy=clip.noisy,
                    enhanced={label: clip.enhanced[label] for label in labels},
                )


def _heard_together(block: Block) -> Iterator[list[str]]:
    """Yields the labels of some arms, after that of their random batches."""
    for baseline in (arm for arm in block.arms if arm == arm.baseline):
        others = [arm for arm in block.arms if arm != baseline and arm.baseline == baseline]
        for first in range(0, len(others), MAX_SAMPLERS):
            yield list(map(block.label, [baseline, *others[first : first + MAX_SAMPLERS]]))
