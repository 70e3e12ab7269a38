"""Scores recordings that have no clean reference, with Microsoft's DNSMOS P.835."""

import importlib.util
import logging
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from se_tf.corpus import tables
from se_tf.scoring import report
from se_tf.scoring.utterances import SIDES, Row, Signal, Utterance
from se_tf.settings import SAMPLE_RATE_HZ
from se_tf.util import atomic, progress
from se_tf.util.errors import InputError

log = logging.getLogger(__name__)

TITLES = {"sig": "speech", "bak": "background", "ovrl": "overall"}
_PARTS = (*SIDES, "delta")


def check_installed() -> None:
    if not all(map(importlib.util.find_spec, ("speechmos", "librosa", "requests"))):
        raise InputError(
            "Without --clean_dir the score is DNSMOS, which is not installed. Give --clean_dir, or "
            'run pip install ".[dnsmos]" in a clone of se_tf.'
        )


def _score(signal: Signal) -> dict[str, float] | str:
    from speechmos import dnsmos

    if isinstance(signal, str):
        return signal
    if not signal.any():
        return "the signal is silent"
    scores = dnsmos.run(signal / max(np.abs(signal).max(), 1), SAMPLE_RATE_HZ)
    return {name: float(scores[f"{name}_mos"]) for name in TITLES}


def _row(utterance: Utterance) -> Row:
    row, scores = dict(utterance.labels), {side: _score(getattr(utterance, side)) for side in SIDES}
    for name in TITLES:
        before, after = (None if isinstance(own, str) else own[name] for own in scores.values())
        delta = None if before is None or after is None else after - before
        row |= zip(
            (f"{part}_dnsmos_{name}" for part in _PARTS), (before, after, delta), strict=True
        )
    reasons = (f"{side}: {why}" for side, why in scores.items() if isinstance(why, str))
    return row | {"missing_reason": "; ".join(reasons)}


def write_report(
    folder: Path, found: Iterable[Utterance], total: int, about: dict[str, Any]
) -> str:
    """Writes `scores.csv` and `summary.json`, and returns the means as text."""
    rows = []
    with progress.bar("Scoring", total) as bar:
        for utterance in found:
            rows.append({"set": "no_reference", **_row(utterance)})
            bar.update()
    scores_path, summary_path = (folder / name for name in report.FILE_NAMES)
    tables.write_table(scores_path, list(rows[0]), rows)
    if not (scored := [row for row in rows if not row["missing_reason"]]):
        raise InputError(
            f"No file could be scored ({rows[0]['missing_reason']}). See {scores_path}."
        )
    counts = {"scored": len(scored), "missing": len(rows) - len(scored)}
    if counts["missing"]:
        log.warning(
            "%d file(s) lack a score. See missing_reason in %s.", counts["missing"], scores_path
        )
    means = {
        f"dnsmos_{name}": {
            p: statistics.fmean(r[f"{p}_dnsmos_{name}"] for r in scored) for p in _PARTS
        }
        for name in TITLES
    }
    overall = {"utterances": len(rows)} | {name: own | counts for name, own in means.items()}
    sets = {"no_reference": {"overall": overall}}
    atomic.write_json(
        summary_path, {"format_version": report.FORMAT_VERSION, **about, "sets": sets}
    )
    lines = [
        f"DNSMOS, {len(scored)} file(s)".ljust(22) + "".join(t.rjust(12) for t in TITLES.values())
    ]
    for part, label, sign in zip(_PARTS, (*SIDES, "Δ"), ("", "", "+"), strict=True):
        lines.append(label.ljust(22) + "".join(f"{m[part]:{sign}12.2f}" for m in means.values()))
    return "\n".join(lines)
