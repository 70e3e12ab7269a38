"""Averages scored rows, and writes them as `scores.csv`, `summary.json` and a printed table."""

import collections
import logging
import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from se_tf.corpus import tables
from se_tf.scoring import metrics, utterances
from se_tf.scoring.metrics.base import Metric
from se_tf.scoring.utterances import Row
from se_tf.util import versioned
from se_tf.util.rates import DEFAULT_RATE_HZ

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
FILE_NAMES = ("scores.csv", "summary.json")
SNR_BAND_DB = 5
_MAX_PRINTED_GROUPS = 30


def _averages(rows: list[Row], chosen: Sequence[Metric]) -> dict[str, Any]:
    """The three means of a metric cover the same rows, so that delta = enhanced - noisy."""
    result: dict[str, Any] = {"utterances": len(rows)}
    for name in (metric.name for metric in chosen):
        paired = [row for row in rows if row[f"delta_{name}"] is not None]
        scored = paired or [row for row in rows if row[f"enhanced_{name}"] is not None]
        sides = ("noisy", "enhanced", "delta") if paired else ("enhanced",) if scored else ()
        means = {side: statistics.fmean(row[f"{side}_{name}"] for row in scored) for side in sides}
        counts = {"scored": len(paired), "missing": len(rows) - len(paired)}
        result[name] = {"noisy": None, "enhanced": None, "delta": None, **means, **counts}
    return result


def summarise(rows: list[Row], chosen: Sequence[Metric] = metrics.DEFAULT) -> dict[str, Any]:
    by_snr, by_folder = collections.defaultdict(list), collections.defaultdict(list)
    for row in rows:
        if row.get("snr_db") is not None:
            by_snr[math.floor(round(row["snr_db"], 2) / SNR_BAND_DB) * SNR_BAND_DB].append(row)
        for folder in set(filter(None, (row.get("noise_folder") or "").split("|"))):
            by_folder[folder].append(row)
    return {
        "overall": _averages(rows, chosen),
        "by_snr_db": {
            f"{low}..{low + SNR_BAND_DB}": _averages(by_snr[low], chosen) for low in sorted(by_snr)
        },
        "by_noise_folder": {
            folder: _averages(by_folder[folder], chosen) for folder in sorted(by_folder)
        },
    }


def write(
    folder: Path,
    sets: dict[str, list[Row]],
    about: dict[str, Any],
    chosen: Sequence[Metric] = metrics.DEFAULT,
    rate_hz: int = DEFAULT_RATE_HZ,
) -> str:
    """Writes the report's files, and returns its tables as text."""
    rows = [{"set": name, **row} for name, rows in sets.items() for row in rows]
    scores = utterances.columns(chosen)
    labels = [c for row in rows for c, v in row.items() if v is not None and c not in scores]
    first = ("set", "wav_filename", "snr_db", "noise_folder")
    columns = list(dict.fromkeys([*first, *scores, *labels]))
    scores_path, summary_path = (folder / name for name in FILE_NAMES)
    tables.write_table(scores_path, columns, rows)
    summaries = {name: summarise(rows, chosen) for name, rows in sets.items()}
    rates = {metric.name: metric.rate_hz or rate_hz for metric in chosen}
    content = {**about, "sample_rate_hz": rate_hz, "metric_rates_hz": rates, "sets": summaries}
    versioned.write_json(summary_path, FORMAT_VERSION, content)
    for name, scored in sets.items():
        if reasons := [row["missing_reason"] for row in scored if row["missing_reason"]]:
            log.warning(
                "%s: %d of %d utterances lack a score (first: %s). See missing_reason in %s.",
                name,
                len(reasons),
                len(scored),
                reasons[0].partition(": ")[2].split("; ")[0].rstrip("."),
                scores_path,
            )
    printed = [_table(name, summary, chosen) for name, summary in summaries.items()]
    return "\n\n".join([*printed, rates_in_words(chosen, rate_hz)])


def rates_in_words(chosen: Sequence[Metric], rate_hz: int) -> str:
    others = collections.defaultdict(list)
    for metric in (metric for metric in chosen if metric.rate_hz not in (None, rate_hz)):
        others[metric.rate_hz].append(metric.title)
    if not others:
        return f"Scored at {rate_hz} Hz."
    resampled = "; ".join(f"{', '.join(titles)} at {hz} Hz" for hz, titles in others.items())
    return f"Scored at {rate_hz} Hz, except for {resampled}."


def _table(name: str, summary: dict[str, Any], chosen: Sequence[Metric]) -> str:
    def line(label: str, averages: dict[str, Any], side: str) -> list[str]:
        sign = "+" if side == "delta" else ""
        means = [(averages[metric.name][side], metric.decimals) for metric in chosen]
        cells = ["-" if mean is None else f"{mean:{sign}.{digits}f}" for mean, digits in means]
        return [label, str(averages["utterances"]), *cells]

    lines = [[name, "files", *(metric.title for metric in chosen)]]
    sides = {"noisy": "noisy", "enhanced": "enhanced", "Δ": "delta"}
    lines += [line(label, summary["overall"], side) for label, side in sides.items()]
    lines += [line(f"Δ at {band} dB", a, "delta") for band, a in summary["by_snr_db"].items()]
    if len(folders := summary["by_noise_folder"]) <= _MAX_PRINTED_GROUPS:
        lines += [line(f"Δ in {folder}", averages, "delta") for folder, averages in folders.items()]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        label.ljust(first)
        + "".join(x.rjust(max(n + 2, 9)) for x, n in zip(cells, widths, strict=True))
        for label, *cells in lines
    )
