"""The columns of a manifest that name a part of each file."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from se_tf.audio import Segment
from se_tf.corpus import tables
from se_tf.util import clock
from se_tf.util.errors import InputError

# A duration alone is a label, as many lists state that of the whole file.
COLUMNS = ("offset", "start", "end", "audio_channel")
_SAME_S = 0.011


def segments(
    paths: Sequence[Path], rows: Sequence[Mapping[str, str]], places: Sequence[str]
) -> list[Segment | None]:
    """Returns each row's segment, or None for a row that means its whole file."""
    if rows[0].keys().isdisjoint(COLUMNS):
        return [None] * len(rows)
    columns = [_numbers(rows, places, name) for name in (*COLUMNS, "duration")]
    return list(map(_segment, paths, places, *columns))


def _numbers(rows: Sequence[Mapping[str, str]], places: Sequence[str], name: str) -> list[float]:
    cells = [row.get(name, "") for row in rows]
    on_a_clock = [clock.seconds_in(cell) if ":" in cell else None for cell in cells]
    plain = ["" if x is not None else cell for cell, x in zip(cells, on_a_clock, strict=True)]
    numbers = tables.parse_numbers(plain, places, name)
    return [y if x is None else x for x, y in zip(on_a_clock, numbers, strict=True)]


def _segment(
    path: Path, place: str, offset: float, start: float, end: float, channel: float, duration: float
) -> Segment | None:
    if all(map(math.isnan, (offset, start, end, channel))):
        return None
    first = next((x for x in (offset, start) if not math.isnan(x)), 0.0)
    last = next((x for x in (end, first + duration) if not math.isnan(x)), math.inf)
    if abs(offset - start) > _SAME_S or abs(first + duration - end) > _SAME_S:
        raise InputError(
            f"{place}: its times disagree. Keep offset and duration, or start and end."
        )
    if not 0 <= first < last:
        raise InputError(f"{place}: a segment from {first:g} to {last:g} s is empty. Correct it.")
    if not (math.isnan(channel) or (channel >= 0 and channel.is_integer())):
        raise InputError(f"{place}: audio_channel is {channel:g}. Count the channels from 0.")
    segment = Segment(path, first, round(last, 9), -1 if math.isnan(channel) else int(channel))
    return None if segment == Segment(path) else segment
