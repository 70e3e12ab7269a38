"""The plots of a ranking of features."""

import numpy as np
from matplotlib.figure import Figure

from se_tf.analysis import metric_plots
from se_tf.analysis.ranking import Ranking
from se_tf.corpus.features import FEATURES
from se_tf.pages import plots
from se_tf.scoring.metrics import METRICS

_SCATTERED_FEATURES = 3
_MAX_POINTS = 500


def associations(figure: Figure, ranking: Ranking) -> None:
    panels = metric_plots.rows(figure, ranking.metrics, list(ranking.by_feature))
    for row, by_metric in enumerate(ranking.by_feature.values()):
        for metric, association in by_metric.items():
            panels[metric].plot(
                [association.low, association.high], [row, row], color=plots.COLOURS[0]
            )
            panels[metric].plot(
                association.correlation, row, "o", color=plots.COLOURS[0], markersize=4
            )
    for metric, panel in panels.items():
        panel.axvline(0, color="#444444", linewidth=0.8)
        panel.set(xlim=(-1, 1), title=f"Δ{METRICS[metric].title}")
    plots.caption(figure, "rank correlation with the gain at equal SNR, and its 95% interval")


def scatter(figure: Figure, ranking: Ranking) -> None:
    """The strongest features against the gain, with the means of their quartiles."""
    shown = list(ranking.by_feature.items())[:_SCATTERED_FEATURES]
    count = len(ranking.metrics)
    columns = min(count, 2) if plots.is_narrow(figure) else count
    rows = -(-count * len(shown) // columns)
    figure.set_figheight((1.6 if plots.is_narrow(figure) else 2.1) * rows)
    panels = [figure.add_subplot(rows, columns, n + 1) for n in range(count * len(shown))]
    for number, (feature, by_metric) in enumerate(shown):
        row = panels[number * count :][:count]
        for panel, metric in zip(row, ranking.metrics, strict=True):
            unit = FEATURES[feature].unit if feature in FEATURES else ""
            panel.set(xlabel=plots.with_unit(feature[:30], unit), ylabel=metric_plots.title(metric))
            if association := by_metric.get(metric):
                some = slice(None, None, -(-len(association.values) // _MAX_POINTS))
                panel.plot(
                    association.values[some],
                    association.gains[some],
                    ".",
                    color="#aaaaaa",
                    markersize=3,
                )
                quartiles = np.array_split(np.argsort(association.values, kind="stable"), 4)
                points = [
                    (association.values[q].mean(), association.gains[q].mean()) for q in quartiles
                ]
                panel.plot(*zip(*points, strict=True), "o-", color=plots.COLOURS[1], markersize=4)
