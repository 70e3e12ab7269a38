"""Scores utterances in worker processes, into one table row each."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from se_tf.scoring import metrics
from se_tf.util import progress, workers

SIDES = ("noisy", "enhanced")
COLUMNS = (
    *(f"{side}_{name}" for name in metrics.METRICS for side in (*SIDES, "delta")),
    "missing_reason",
    "note",
)

Row = dict[str, Any]
Signal = np.ndarray | str  # The samples, or the reason that there are none.


@dataclasses.dataclass(frozen=True)
class Utterance:
    labels: Row
    clean: Signal
    noisy: Signal
    enhanced: Signal


def score_all(utterances: Iterable[Utterance], total: int, description: str) -> list[Row]:
    rows = []
    jobs = ((utterance,) for utterance in utterances)
    with progress.bar(description, total) as bar:
        for row in workers.map_in_processes(score_row, jobs, on_crash=_score_without_pesq):
            rows.append(row)
            bar.update()
    return rows


def _score_without_pesq(utterance: Utterance) -> Row:
    return score_row(utterance, [name for name in metrics.METRICS if name != "pesq"])


def score_row(utterance: Utterance, names: Sequence[str] = tuple(metrics.METRICS)) -> Row:
    row, clean = dict(utterance.labels), utterance.clean
    reasons: dict[str, list[str]] = {}
    for side, signal in zip(SIDES, (utterance.noisy, utterance.enhanced), strict=True):
        if isinstance(clean, str) or isinstance(signal, str):
            scores: Any = dict.fromkeys(
                metrics.METRICS, clean if isinstance(clean, str) else signal
            )
        elif side == "noisy" and clean.any() and np.array_equal(clean, signal):
            scores = dict.fromkeys(metrics.METRICS, "no noise was added, so there is no gain")
        else:
            scores = {"pesq": "the PESQ library crashed"} | metrics.score(clean, signal, names)
        for name, value in scores.items():
            row[f"{side}_{name}"] = None if isinstance(value, str) else value
            if isinstance(value, str):
                reasons.setdefault(value, []).append(f"{side}_{name}")
    for name in metrics.METRICS:
        before, after = (row[f"{side}_{name}"] for side in SIDES)
        row[f"delta_{name}"] = None if before is None or after is None else after - before
    row["missing_reason"] = "; ".join(f"{' '.join(cells)}: {why}" for why, cells in reasons.items())
    if not isinstance(clean, str) and (pieces := metrics.pesq_pieces(len(clean))) > 1:
        row["note"] = "; ".join(
            filter(None, [row.get("note"), f"PESQ is the mean of {pieces} pieces"])
        )
    return row
