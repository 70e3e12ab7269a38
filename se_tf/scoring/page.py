"""An evaluation's report as one page: its tables, and audio to hear and see."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from se_tf.pages import markup, media
from se_tf.pages.tabular import Table, signed
from se_tf.scoring.examples import CLIP_SECONDS, Clip, Examples
from se_tf.scoring.metrics.base import Metric


def write(
    path: Path,
    tables: Mapping[str, Table],
    examples: Mapping[str, Examples],
    chosen: Sequence[Metric],
    facts: Sequence[str],
    notes: Sequence[str],
) -> None:
    shown = {
        name: [_shown(clip, worst, chosen) for clip, worst in own.clips()]
        for name, own in examples.items()
    }
    markup.write(
        path,
        "evaluation.html",
        name=path.parent.name,
        tables=tables,
        examples=shown,
        facts=facts,
        notes=notes,
        lower_is_better=[metric.title for metric in chosen if not metric.higher_is_better],
        clip_seconds=CLIP_SECONDS,
        range_db=media.RANGE_DB,
    )


def _shown(clip: Clip, worst: Sequence[str], chosen: Sequence[Metric]) -> dict[str, Any]:
    row, rate_hz = clip.row, clip.rate_hz
    snr = row.get("snr_db") is not None and f"SNR {signed(row['snr_db'], 1).lstrip('+')} dB"
    sounds, pictures = (
        make(clip.signals, rate_hz) for make in (media.playable, media.spectrograms)
    )

    def scores(side: str) -> str:
        found = ((metric, row.get(f"{side}_{metric.name}")) for metric in chosen)
        return ", ".join(
            f"{m.title} {signed(x, m.decimals).lstrip('+')}" for m, x in found if x is not None
        )

    return {
        "title": Path(row["wav_filename"]).name,
        "worst": worst,
        "facts": list(
            filter(None, [snr, *map(row.get, ("noise_folder", "note", "missing_reason"))])
        ),
        "transcript": row.get("transcript"),
        "top_khz": f"{rate_hz / 2000:g}",
        "sides": [
            {"name": side, "sound": sounds[side], "picture": pictures[side], "scores": scores(side)}
            | {"heard": row.get(f"{side}_heard")}
            for side in clip.signals
        ],
    }
