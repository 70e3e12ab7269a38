"""The utterances that a report lets one hear: some chosen beforehand, and the worst."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from se_tf import audio
from se_tf.audio import writing
from se_tf.scoring import signals
from se_tf.scoring.metrics.base import Metric
from se_tf.scoring.utterances import Row, Utterance
from se_tf.storage import atomic

CLIP_SECONDS = 10
_CHOSEN_IN_PAGE = 3


@dataclasses.dataclass(frozen=True)
class Clip:
    row: Row
    signals: dict[str, np.ndarray]  # The start of each side.
    rate_hz: int


class Examples:
    """Writes one set's utterances at `numbers` as WAV files, and keeps clips for a page."""

    def __init__(
        self, folder: Path, prefix: str, numbers: Collection[int], chosen: Sequence[Metric]
    ) -> None:
        self._folder, self._prefix, self._numbers, self._metrics = folder, prefix, numbers, chosen
        self.written: list[Path] = []
        self._first: list[Clip] = []
        self._worst: dict[str, tuple[tuple[bool, float], Clip]] = {}

    def offer(self, number: int, utterance: Utterance, row: Row) -> None:
        sides = {side: x for side, x in utterance.sides().items() if not isinstance(x, str)}
        for side, signal in sides.items() if number in self._numbers else ():
            self.written.append(self._folder / f"{self._prefix}_{number}_{side}.wav")
            _write(self.written[-1], signal, utterance.rate_hz)
        starts = {side: x[: CLIP_SECONDS * utterance.rate_hz] for side, x in sides.items()}
        starts = {side: x for side, x in starts.items() if len(x) and np.isfinite(x).all()}
        if not starts:
            return
        clip = Clip(row, starts, utterance.rate_hz)
        if number in self._numbers and len(self._first) < _CHOSEN_IN_PAGE:
            self._first.append(clip)
        for metric in self._metrics:
            gain, score = (row[f"{side}_{metric.name}"] for side in ("delta", "enhanced"))
            if score is not None:  # A gain counts before any plain score.
                sign = 1 if metric.higher_is_better else -1
                rank = gain is None, sign * (score if gain is None else gain)
                if metric.title not in self._worst or rank < self._worst[metric.title][0]:
                    self._worst[metric.title] = rank, clip

    def clips(self) -> list[tuple[Clip, list[str]]]:
        """Each with the titles of the metrics in which it is the worst; those come first."""
        clips = [*(clip for _, clip in self._worst.values()), *self._first]
        return [
            (clip, [title for title, (_, worst) in self._worst.items() if worst is clip])
            for clip in {id(clip): clip for clip in clips}.values()
        ]


def _write(path: Path, signal: signals.Samples, rate_hz: int) -> None:
    if isinstance(signal, np.ndarray):
        return audio.write(path, signal, rate_hz)
    file_format = writing.large_enough(audio.FileFormat(rate_hz, 1, "FLOAT", "WAV"), len(signal))
    with atomic.drafting(path) as draft:
        writing.write_blocks(draft, signals.blocks(signal), file_format, {}, None)
