"""Scores utterances in worker processes, into one table row each."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from se_tf.scoring import metrics
from se_tf.scoring.metrics.base import Metric, Score
from se_tf.util import progress, workers
from se_tf.util.rates import DEFAULT_RATE_HZ

SIDES = ("noisy", "enhanced")

Row = dict[str, Any]
Signal = np.ndarray | str  # The samples, or the reason that there are none.


@dataclasses.dataclass(frozen=True)
class Utterance:
    labels: Row
    clean: Signal | None  # None in a set that has no references.
    noisy: Signal
    enhanced: Signal
    rate_hz: int = DEFAULT_RATE_HZ


def columns(chosen: Sequence[Metric]) -> list[str]:
    scores = [f"{side}_{metric.name}" for metric in chosen for side in (*SIDES, "delta")]
    return [*scores, "missing_reason", "note"]


def score_all(
    utterances: Iterable[Utterance],
    total: int,
    description: str,
    chosen: Sequence[Metric] = metrics.DEFAULT,
) -> list[Row]:
    rows = []
    jobs = ((utterance,) for utterance in utterances)
    score = functools.partial(score_row, chosen=chosen)
    with progress.bar(description, total) as bar:
        for row in workers.map_in_processes(
            score, jobs, on_crash=functools.partial(score, score=_one_at_a_time)
        ):
            rows.append(row)
            bar.update()
    return rows


def _one_at_a_time(
    clean: np.ndarray | None, estimate: np.ndarray, chosen: Sequence[Metric], rate_hz: int
) -> dict[str, Score]:
    """After a worker has crashed, this finds the metric that did it, and keeps the others."""
    scores: dict[str, Score] = {}
    for metric in chosen:
        score = functools.partial(metrics.score, chosen=[metric], rate_hz=rate_hz)
        [found] = workers.map_in_processes(score, [(clean, estimate)], on_crash=lambda *_: {})
        scores[metric.name] = found.get(metric.name, f"the {metric.title} library crashed")
    return scores


def score_row(
    utterance: Utterance,
    chosen: Sequence[Metric] = metrics.DEFAULT,
    score: Callable[..., dict[str, Score]] = metrics.score,
) -> Row:
    row, clean, names = dict(utterance.labels), utterance.clean, [m.name for m in chosen]
    reasons: dict[str, list[str]] = {}
    for side, signal in zip(SIDES, (utterance.noisy, utterance.enhanced), strict=True):
        if isinstance(clean, str) or isinstance(signal, str):
            scores: Any = dict.fromkeys(names, clean if isinstance(clean, str) else signal)
        elif (
            side == "noisy" and clean is not None and clean.any() and np.array_equal(clean, signal)
        ):
            scores = dict.fromkeys(names, "no noise was added, so there is no gain")
        else:
            scores = score(clean, signal, chosen, utterance.rate_hz)
        for name, value in scores.items():
            row[f"{side}_{name}"] = None if isinstance(value, str) else value
            if isinstance(value, str):
                reasons.setdefault(value, []).append(f"{side}_{name}")
    for name in names:
        before, after = (row[f"{side}_{name}"] for side in SIDES)
        row[f"delta_{name}"] = None if before is None or after is None else after - before
    row["missing_reason"] = "; ".join(f"{' '.join(cells)}: {why}" for why, cells in reasons.items())
    if isinstance(clean, np.ndarray):
        notes = [row.get("note"), *(m.note(len(clean) / utterance.rate_hz) for m in chosen)]
        row["note"] = "; ".join(filter(None, notes)) or None
    return row
