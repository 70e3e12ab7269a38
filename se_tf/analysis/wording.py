"""Words and numbers as verdicts give them."""

from collections.abc import Sequence

from se_tf.analysis.paired import Estimate
from se_tf.scoring.metrics.base import Metric


def amount(metric: Metric, value: float) -> str:
    return " ".join(filter(None, [f"{value:.{metric.study_decimals}f}", metric.unit, metric.title]))


def amount_with_interval(metric: Metric, estimate: Estimate) -> str:
    """Returns the size of a difference whose direction the sentence states."""
    sign = -1 if estimate.mean < 0 else 1
    ends = sorted(sign * end for end in estimate.interval() if end is not None)
    interval = " to ".join(f"{end:.{metric.study_decimals}f}" for end in ends)
    return f"{amount(metric, abs(estimate.mean))} (95% interval: {interval})"


def listed(words: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if words[1:] else words[0]


def p_text(p: float | None) -> str:
    return "–" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"
