"""A study's plots, as SVG."""

import io
import textwrap
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from se_tf.corpus.features import FEATURES
from se_tf.scoring.metrics import METRICS
from se_tf.study import means
from se_tf.study.comparisons import Comparison
from se_tf.study.ranking import Ranking
from se_tf.study.results import ALL, Block
from se_tf.study.runs import Arm

_STYLE: Any = {
    "text.parse_math": False,  # Labels are the user's text.
    "svg.hashsalt": "se_tf",  # Equal results give equal files.
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#999933")
_MARKERS = "osD^vP<>X"
_WIDTH_INCHES, _PHONE_INCHES = 10, 3.7
_MAX_PARTS = 30
_SCATTERED_FEATURES = 3
_MAX_POINTS = 500


def svg(draw: Callable[..., None], what: Any, is_narrow: bool = False) -> bytes:
    """A narrow plot, for a phone, has its panels one above the other."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text.
        size = (_PHONE_INCHES if is_narrow else _WIDTH_INCHES, 1)
        figure, buffer = Figure(size, layout="constrained"), io.BytesIO()
        draw(figure, what)
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def _is_narrow(figure: Figure) -> bool:
    return figure.get_figwidth() < _WIDTH_INCHES


def _panels(figure: Figure, count: int, inches: float, **options: Any) -> Any:
    rows = count if _is_narrow(figure) else 1
    figure.set_figheight(0.5 + rows * inches)
    figure.set_layout_engine("constrained", hspace=0.35 / inches if rows > 1 else 0.02)
    return figure.subplots(rows, count // rows, squeeze=False, **options).ravel()


def _caption(figure: Figure, text: str) -> None:
    figure.supxlabel(textwrap.fill(text, 48 if _is_narrow(figure) else 200), size=9)


def _look(block: Block, arm: Arm) -> dict[str, Any]:
    number = list(block.arms).index(arm)
    others = [own for own in block.arms if own != own.baseline]
    colour = _COLOURS[others.index(arm) % len(_COLOURS)] if arm in others else "#444444"
    return {"color": colour, "marker": _MARKERS[number % len(_MARKERS)], "markersize": 4}


def _title(metric: str) -> str:
    return _with_unit(f"Δ{METRICS[metric].title}", METRICS[metric].unit)


def _with_unit(title: str, unit: str) -> str:
    return f"{title}, {unit}" if unit else title


def _rows(
    figure: Figure, metrics: Sequence[str], labels: Sequence[str], row_inches: float = 0.3
) -> dict[str, Any]:
    """A panel for each metric, with a row for each label."""
    panels = _panels(figure, len(metrics), 0.65 + row_inches * len(labels), sharey=True)
    width = 20 if _is_narrow(figure) else 40
    panels[0].set_yticks(range(len(labels)), [textwrap.fill(x[:40], width) for x in labels])
    panels[0].set_ylim(len(labels) - 0.5, -0.5)
    for panel, metric in zip(panels, metrics, strict=True):
        panel.set_title(_title(metric))
        panel.xaxis.set_major_locator(MaxNLocator(4))
    return dict(zip(metrics, panels, strict=True))


def differences(figure: Figure, comparisons: Sequence[Comparison]) -> None:
    """Of one block: the mean with its interval, and each seed's own difference."""
    block, rows = comparisons[0].block, list(dict.fromkeys((c.group, c.arm) for c in comparisons))
    panels = _rows(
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
    _caption(figure, "sampler minus random: mean, 95% interval and a tick for each seed")


def learning_curves(figure: Figure, block: Block) -> None:
    losses = [
        n for n in ("train_loss", "dev_loss") if any(n in r for r in block.first.histories[0])
    ]
    panels = _panels(figure, max(len(losses), 1), 2.7)
    for panel, loss in zip(panels, losses, strict=False):
        for arm, seeds in block.arms.items():
            histories = [history for trained in seeds.values() for history in trained.histories]
            # Folds end their epochs at different steps, and runs may stop early.
            points = ([[r["step"], r[loss]] for r in h if loss in r] for h in histories)
            if not (curves := [np.array(own).T for own in points if own]):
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
    columns = 2 if _is_narrow(figure) else 5
    figure.legend(lines, labels, loc="outside upper center", ncols=columns, frameon=False)


def breakdown(figure: Figure, found: means.Breakdown) -> None:
    largest = sorted(found.parts, key=lambda name: -found.parts[name].sum())[:_MAX_PARTS]
    parts = {name: rows for name, rows in found.parts.items() if name in largest}
    labels = [f"{name[:30]} ({rows.sum()})" for name, rows in parts.items()]
    panels = _rows(figure, found.block.metrics, labels, 0.16 + 0.05 * len(found.arms))
    for metric, panel in panels.items():
        for number, arm in enumerate(found.arms):
            seeds = [means.by_seed(found.block, arm, metric, rows) for rows in parts.values()]
            places = np.arange(len(parts)) + 0.7 * ((number + 0.5) / len(found.arms) - 0.5)
            gains = [own.mean() if len(own) else np.nan for own in seeds]
            look = _look(found.block, arm)
            panel.plot(gains, places, linestyle="", label=found.block.label(arm), **look)
        panel.set_yticks(np.arange(len(parts) - 1) + 0.5, minor=True)
        panel.tick_params(which="minor", left=False)
        panel.grid(axis="y", which="minor", color="#e4e4e4")
    first = next(iter(panels.values()))
    first.set_ylabel(found.title[:30])
    _legend(figure, first)


def associations(figure: Figure, ranking: Ranking) -> None:
    panels = _rows(figure, ranking.metrics, list(ranking.by_feature))
    for row, found in enumerate(ranking.by_feature.values()):
        for metric, own in found.items():
            panels[metric].plot([own.low, own.high], [row, row], color=_COLOURS[0])
            panels[metric].plot(own.correlation, row, "o", color=_COLOURS[0], markersize=4)
    for metric, panel in panels.items():
        panel.axvline(0, color="#444444", linewidth=0.8)
        panel.set(xlim=(-1, 1), title=f"Δ{METRICS[metric].title}")
    _caption(figure, "rank correlation with the gain at equal SNR, and its 95% interval")


def scatter(figure: Figure, ranking: Ranking) -> None:
    """The strongest features against the gain, with the means of their quartiles."""
    shown = list(ranking.by_feature.items())[:_SCATTERED_FEATURES]
    count = len(ranking.metrics)
    columns = min(count, 2) if _is_narrow(figure) else count
    rows = -(-count * len(shown) // columns)
    figure.set_figheight((1.6 if _is_narrow(figure) else 2.1) * rows)
    panels = [figure.add_subplot(rows, columns, n + 1) for n in range(count * len(shown))]
    for number, (feature, found) in enumerate(shown):
        row = panels[number * count :][:count]
        for panel, metric in zip(row, ranking.metrics, strict=True):
            unit = FEATURES[feature].unit if feature in FEATURES else ""
            panel.set(xlabel=_with_unit(feature[:30], unit), ylabel=_title(metric))
            if own := found.get(metric):
                some = slice(None, None, -(-len(own.values) // _MAX_POINTS))
                panel.plot(own.values[some], own.gains[some], ".", color="#aaaaaa", markersize=3)
                quartiles = np.array_split(np.argsort(own.values, kind="stable"), 4)
                points = [(own.values[q].mean(), own.gains[q].mean()) for q in quartiles]
                panel.plot(*zip(*points, strict=True), "o-", color=_COLOURS[1], markersize=4)
