"""Averages scored rows, and writes them as `scores.csv`, `summary.json` and a printed table."""

import collections
import logging
import math
import statistics
from pathlib import Path
from typing import Any

from se_tf.corpus import tables
from se_tf.scoring import metrics, utterances
from se_tf.scoring.utterances import Row
from se_tf.util import atomic

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
FILE_NAMES = ("scores.csv", "summary.json")
SNR_BAND_DB = 5
_MAX_PRINTED_GROUPS = 30
_DECIMALS = {"estoi": 3, "pesq": 2, "fwssnr": 2, "si_sdr": 2}


def _averages(rows: list[Row]) -> dict[str, Any]:
    """The three means of a metric cover the same rows, so that delta = enhanced - noisy."""
    result: dict[str, Any] = {"utterances": len(rows)}
    for name in metrics.METRICS:
        paired = [row for row in rows if row[f"delta_{name}"] is not None]
        scored = paired or [row for row in rows if row[f"enhanced_{name}"] is not None]
        sides = ("noisy", "enhanced", "delta") if paired else ("enhanced",) if scored else ()
        means = {side: statistics.fmean(row[f"{side}_{name}"] for row in scored) for side in sides}
        counts = {"scored": len(paired), "missing": len(rows) - len(paired)}
        result[name] = {"noisy": None, "enhanced": None, "delta": None, **means, **counts}
    return result


def summarise(rows: list[Row]) -> dict[str, Any]:
    by_snr, by_folder = collections.defaultdict(list), collections.defaultdict(list)
    for row in rows:
        if row.get("snr_db") is not None:
            by_snr[math.floor(round(row["snr_db"], 2) / SNR_BAND_DB) * SNR_BAND_DB].append(row)
        for folder in set(filter(None, (row.get("noise_folder") or "").split("|"))):
            by_folder[folder].append(row)
    return {
        "overall": _averages(rows),
        "by_snr_db": {
            f"{low}..{low + SNR_BAND_DB}": _averages(by_snr[low]) for low in sorted(by_snr)
        },
        "by_noise_folder": {folder: _averages(by_folder[folder]) for folder in sorted(by_folder)},
    }


def write(folder: Path, sets: dict[str, list[Row]], about: dict[str, Any]) -> str:
    """Writes the report's files, and returns its tables as text."""
    rows = [{"set": name, **row} for name, rows in sets.items() for row in rows]
    labels = [
        c for row in rows for c, v in row.items() if v is not None and c not in utterances.COLUMNS
    ]
    first = ("set", "wav_filename", "snr_db", "noise_folder")
    columns = list(dict.fromkeys([*first, *utterances.COLUMNS, *labels]))
    scores_path, summary_path = (folder / name for name in FILE_NAMES)
    tables.write_table(scores_path, columns, rows)
    summaries = {name: summarise(rows) for name, rows in sets.items()}
    atomic.write_json(summary_path, {"format_version": FORMAT_VERSION, **about, "sets": summaries})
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
    return "\n\n".join(_table(name, summary) for name, summary in summaries.items())


def _table(name: str, summary: dict[str, Any]) -> str:
    def line(label: str, averages: dict[str, Any], side: str) -> list[str]:
        sign = "+" if side == "delta" else ""
        means = {metric: averages[metric][side] for metric in metrics.METRICS}
        cells = ["-" if m is None else f"{m:{sign}.{_DECIMALS[k]}f}" for k, m in means.items()]
        return [label, str(averages["utterances"]), *cells]

    lines = [[name, "files", *metrics.TITLES.values()]]
    sides = {"noisy": "noisy", "enhanced": "enhanced", "Δ": "delta"}
    lines += [line(label, summary["overall"], side) for label, side in sides.items()]
    lines += [line(f"Δ at {band} dB", a, "delta") for band, a in summary["by_snr_db"].items()]
    if len(folders := summary["by_noise_folder"]) <= _MAX_PRINTED_GROUPS:
        lines += [line(f"Δ in {folder}", averages, "delta") for folder, averages in folders.items()]
    width = max(len(cells[0]) for cells in lines)
    return "\n".join(c[0].ljust(width) + "".join(x.rjust(9) for x in c[1:]) for c in lines)
