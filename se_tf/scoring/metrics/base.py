"""A metric, as one record."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from se_tf.util.rates import MAX_RATE_HZ, MIN_RATE_HZ
from se_tf.util.registry import Registry
from se_tf.util.setting import Setting

Function = Callable[[Any, np.ndarray, int], float]
Score = float | str  # The value, or the reason that there is none.


class NoScore(Exception):
    """A metric raises it to say why these signals have no score."""


@dataclasses.dataclass(frozen=True)
class Metric:
    name: str
    function: Function  # Of float64 clean and scored signals of one length, and their rate.
    title: str
    _: dataclasses.KW_ONLY
    unit: str = ""
    decimals: int = 2  # In a report. A study shows smaller differences, with `study_decimals`.
    study_decimals: int = 2
    rate_hz: int | None = None  # None takes the audio at the rate that it has.
    higher_is_better: bool = True
    needs_reference: bool = True  # Otherwise the clean signal may be None.
    note: Callable[[float], str] = lambda seconds: ""  # For an utterance of this length.
    check_installed: Callable[[], None] = lambda: None

    def score(self, clean: np.ndarray | None, scored: np.ndarray, rate_hz: int) -> Score:
        try:
            value = float(self.function(clean, scored, rate_hz))
        except NoScore as reason:
            return str(reason)
        except Exception as error:  # It costs this score, and not the whole report.
            return f"{self.title} failed ({type(error).__name__}: {' '.join(str(error).split())})"
        return value if math.isfinite(value) else "the result is not a number"


METRICS: Registry[Metric] = Registry("metric")


def add(metric: Metric) -> None:
    METRICS.add(metric.name, metric, metric.function)


def register_metric(
    name: str,
    score: Function,
    *,
    title: str | None = None,
    unit: str = "",
    decimals: int = 3,
    rate_hz: int | None = None,
    higher_is_better: bool = True,
    needs_reference: bool = True,
) -> None:
    """Adds a metric that `--metrics` can choose.

    `score(clean, estimate, rate_hz)` gets two float64 [samples] of one length, and returns a
    number, or NaN if there is none. With `rate_hz`, the audio is resampled to that first.
    """
    Setting(0, "", 0, 12, whole=True).check("decimals", decimals)
    if rate_hz is not None:
        Setting(rate_hz, "", MIN_RATE_HZ, MAX_RATE_HZ, whole=True).check("rate_hz", rate_hz)
    add(
        Metric(
            name,
            score,
            title or name,
            unit=unit,
            decimals=int(decimals),
            study_decimals=int(decimals),
            rate_hz=rate_hz,
            higher_is_better=higher_is_better,
            needs_reference=needs_reference,
        )
    )
