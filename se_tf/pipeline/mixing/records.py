"""Says in plain values what went into a mix, for tables and labels."""

import math
from typing import Any

from se_tf.corpus.splits import Split

COLUMNS = (
    "wav_filename",
    "speaker",
    "quantile",
    "offset_samples",
    "length_samples",
    "gain_db",
    "snr_db",
    "noise_filename",
    "noise_folder",
    "noise_offset_samples",
    "noise_snr_db",
    "talker_filename",
    "talker_offset_samples",
    "talker_snr_db",
    "impulse_response_filename",
    "filtered",
    "clip_db",
    "transcript",
)
_JOINER = "|"


def describe(split: Split, example: dict[str, Any]) -> dict[str, object]:
    """One of `Batches.examples` as `COLUMNS`. Several sources of one kind are joined by "|"."""
    entry, drawn = split.speech.entries[example["row"]], example["plan"]["speech"]
    snr_db = float(example["snr_db"])
    record: dict[str, object] = {
        "wav_filename": str(entry.path),
        "speaker": entry.speaker,
        "quantile": int(example["quantile"]),
        "offset_samples": int(drawn["offset"]),
        "length_samples": int(example["length"]),
        "gain_db": float(example["gain_db"]),
        "snr_db": snr_db if math.isfinite(snr_db) else None,
        "filtered": int("filter" in drawn and drawn["filter"].any()),
        "clip_db": float(drawn.get("clip_db", 0)) or None,
        "transcript": entry.columns.get("transcript", ""),
    }
    for kind, windows in example["plan"]["sources"].items():
        used = windows["length"] > 0
        pool = split.noise if kind == "noise" else split.talkers
        entries = [pool.entries[file] for file in windows["file"][used]]
        record[f"{kind}_filename"] = _joined([str(source.path) for source in entries])
        record[f"{kind}_folder"] = _joined([source.folder for source in entries])
        record[f"{kind}_offset_samples"] = _joined(windows["offset"][used].tolist())
        snrs = example[f"{kind}_snr_db"][used].tolist()
        record[f"{kind}_snr_db"] = _joined([round(snr, 6) for snr in snrs])
    if "room" in drawn and drawn["room"]["length"]:
        response = split.impulse_responses.entries[drawn["room"]["file"]]
        record["impulse_response_filename"] = str(response.path)
    return {column: record.get(column) for column in COLUMNS}


def _joined(values: list[Any]) -> object:
    return values[0] if len(values) == 1 else _JOINER.join(map(str, values)) or None
