"""A study's plots, as SVG."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from se_tf.analysis import metric_plots
from se_tf.pages import plots
from se_tf.study import means
from se_tf.study.comparisons import Comparison
from se_tf.study.results import ALL, Block
from se_tf.study.runs import Arm

_MARKERS = "osD^vP<>X"
_MAX_PARTS = 30


def _look(block: Block, arm: Arm) -> dict[str, Any]:
    number = list(block.arms).index(arm)
    others = [candidate for candidate in block.arms if candidate != candidate.baseline]
    colour = plots.COLOURS[others.index(arm) % len(plots.COLOURS)] if arm in others else "#444444"
    return {"color": colour, "marker": _MARKERS[number % len(_MARKERS)], "markersize": 4}


def differences(figure: Figure, comparisons: Sequence[Comparison]) -> None:
    """Of one block: the mean with its interval, and each seed's own difference."""
    block, rows = comparisons[0].block, list(dict.fromkeys((c.group, c.arm) for c in comparisons))
    panels = metric_plots.rows(
        figure,
        block.metrics,
        [block.label(a) + ("" if g == ALL else f", {g}") for g, a in rows],
        0.4,
    )
    for c in comparisons:
        panel, row, look = panels[c.metric], rows.index((c.group, c.arm)), _look(block, c.arm)
        panel.plot(c.estimate.interval(), [row, row], color=look["color"], linewidth=2)
        panel.plot(c.estimate.mean, row, **look | {"markersize": 6})
        panel.plot(c.by_seed, [row + 0.22] * c.seeds, "|", color=look["color"], markersize=6)
    for panel in panels.values():
        panel.axvline(0, color="#444444", linewidth=0.8)
    plots.caption(figure, "sampler minus random: mean, 95% interval and a tick for each seed")


def learning_curves(figure: Figure, block: Block) -> None:
    losses = [
        n for n in ("train_loss", "dev_loss") if any(n in r for r in block.first.histories[0])
    ]
    panels = plots.panels(figure, max(len(losses), 1), 2.7)
    for panel, loss in zip(panels, losses, strict=False):
        for arm, seeds in block.arms.items():
            histories = [history for trained in seeds.values() for history in trained.histories]
            # Folds end their epochs at different steps, and runs may stop early.
            points = ([[r["step"], r[loss]] for r in h if loss in r] for h in histories)
            if not (curves := [np.array(of_run).T for of_run in points if of_run]):
                continue
            steps = min(curves, key=lambda curve: curve[0, -1])[0]
            values = np.array([np.interp(steps, *curve) for curve in curves])
            look = _look(block, arm) | {"markevery": max(len(steps) // 12, 1), "linewidth": 1.2}
            panel.plot(steps, values.mean(0), label=block.label(arm), **look)
            panel.fill_between(steps, values.min(0), values.max(0), color=look["color"], alpha=0.1)
        panel.set(xlabel="step", ylabel=loss.replace("_", " "))
    _legend(figure, panels[0])


def _legend(figure: Figure, panel: Any) -> None:
    # Given by hand, as a label that starts with an underscore would be left out.
    lines = [line for line in panel.lines if not line.get_label().startswith("_child")]
    labels = [" " + line.get_label() for line in lines]
    columns = 2 if plots.is_narrow(figure) else 5
    figure.legend(lines, labels, loc="outside upper center", ncols=columns, frameon=False)


def breakdown(figure: Figure, breakdown_of: means.Breakdown) -> None:
    largest = sorted(breakdown_of.parts, key=lambda name: -breakdown_of.parts[name].sum())[
        :_MAX_PARTS
    ]
    parts = {name: rows for name, rows in breakdown_of.parts.items() if name in largest}
    labels = [f"{name[:30]} ({rows.sum()})" for name, rows in parts.items()]
    panels = metric_plots.rows(
        figure, breakdown_of.block.metrics, labels, 0.16 + 0.05 * len(breakdown_of.arms)
    )
    for metric, panel in panels.items():
        for number, arm in enumerate(breakdown_of.arms):
            seeds = [
                means.by_seed(breakdown_of.block, arm, metric, rows) for rows in parts.values()
            ]
            places = np.arange(len(parts)) + 0.7 * ((number + 0.5) / len(breakdown_of.arms) - 0.5)
            gains = [seed_gains.mean() if len(seed_gains) else np.nan for seed_gains in seeds]
            look = _look(breakdown_of.block, arm)
            panel.plot(gains, places, linestyle="", label=breakdown_of.block.label(arm), **look)
        panel.set_yticks(np.arange(len(parts) - 1) + 0.5, minor=True)
        panel.tick_params(which="minor", left=False)
        panel.grid(axis="y", which="minor", color="#e4e4e4")
    first = next(iter(panels.values()))
    first.set_ylabel(breakdown_of.title[:30])
    _legend(figure, first)
