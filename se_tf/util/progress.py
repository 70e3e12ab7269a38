"""Progress bars. Commands switch them on, for a terminal. A log file or a library gets none."""

from typing import Any

from tqdm import tqdm

_shown = False


def show_bars(shown: bool) -> None:
    global _shown
    _shown = shown


def bar(description: str, total: int, unit: str = "file", initial: int = 0) -> Any:
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        initial=initial,
        disable=None if _shown and total else True,  # None asks whether it is a terminal.
        leave=False,
        dynamic_ncols=True,
        mininterval=0.5,
    )
