"""What the plots of gains share."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from se_tf.pages import plots
from se_tf.scoring.metrics import METRICS


def title(metric: str) -> str:
    return plots.with_unit(f"Δ{METRICS[metric].title}", METRICS[metric].unit)


def rows(
    figure: Figure, metrics: Sequence[str], labels: Sequence[str], row_inches: float = 0.3
) -> dict[str, Any]:
    """A panel for each metric, with a row for each label."""
    panels = plots.panels(figure, len(metrics), 0.65 + row_inches * len(labels), sharey=True)
    width = 20 if plots.is_narrow(figure) else 40
    panels[0].set_yticks(range(len(labels)), [textwrap.fill(x[:40], width) for x in labels])
    panels[0].set_ylim(len(labels) - 0.5, -0.5)
    for panel, metric in zip(panels, metrics, strict=True):
        panel.set_title(title(metric))
        panel.xaxis.set_major_locator(MaxNLocator(4))
    return dict(zip(metrics, panels, strict=True))
