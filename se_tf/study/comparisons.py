"""Each arm against random batches: paired differences, and a verdict in plain words."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from se_tf.analysis import paired
from se_tf.analysis.wording import amount, amount_with_interval, listed, p_text
from se_tf.pages.tabular import Table, signed, span
from se_tf.scoring.metrics import METRICS
from se_tf.study.results import ALL, Block
from se_tf.study.runs import Arm


@dataclasses.dataclass(frozen=True)
class Comparison:
    block: Block
    group: str
    arm: Arm
    metric: str
    estimate: paired.Estimate
    by_seed: list[float]
    clusters: int
    utterances: int
    left_out: int  # Utterances that some run of the two arms has no score for.
    p_corrected: float | None = None
    alpha: float = paired.ALPHA  # Bonferroni's level, for all the study's comparisons.

    @property
    def seeds(self) -> int:
        return len(self.by_seed)

    @property
    def advantage(self) -> float:
        """Above zero if the arm did better than random batches."""
        return self.estimate.mean * (1 if METRICS[self.metric].higher_is_better else -1)

    @property
    def is_detected(self) -> bool:
        return self.p_corrected is not None and self.p_corrected < paired.ALPHA

    @property
    def unit(self) -> str:
        return "fold" if self.block.first.runs[0].fold else "speaker"


def compare(blocks: Sequence[Block], primary: str = "") -> list[Comparison]:
    """All the comparisons, or those on `primary`, are corrected together for their number."""
    results = [comparison for block in blocks for comparison in _of_block(block)]
    corrected = paired.holm(
        [c.estimate.p_value() if primary in ("", c.metric) else None for c in results]
    )
    alpha = paired.ALPHA / max(sum(p is not None for p in corrected), 1)
    return [
        dataclasses.replace(comparison, p_corrected=p, alpha=alpha)
        for comparison, p in zip(results, corrected, strict=True)
    ]


def _of_block(block: Block) -> Iterator[Comparison]:
    # A fold's speakers share their models, so there the fold is the unit.
    has_folds = block.first.runs[0].folds > 1
    clusters = block.first.labels["fold" if has_folds else "speaker"]
    groups = block.groups().items()
    for (group, rows), arm, metric in itertools.product(groups, block.arms, block.metrics):
        seeds = [seed for seed in block.arms[arm] if seed in block.arms.get(arm.baseline, ())]
        if arm == arm.baseline or not seeds:
            continue
        differences = block.gains(arm, metric, seeds) - block.gains(arm.baseline, metric, seeds)
        if (used := rows & ~np.isnan(differences).any(0)).any():
            estimate = paired.estimate(differences[:, used], clusters[used])
            if len(seeds) == 1 and not has_folds:  # Speakers say nothing of another training.
                estimate = paired.Estimate(estimate.mean, (), ())
            counts = len(set(clusters[used])), int(used.sum()), int((rows & ~used).sum())
            by_seed = differences[:, used].mean(1).tolist()
            yield Comparison(block, group, arm, metric, estimate, by_seed, *counts)


def verdicts(comparisons: Sequence[Comparison]) -> list[tuple[str, str]]:
    """For each arm and group, what was compared and what was found."""
    results = []
    for _, items in itertools.groupby(comparisons, lambda c: (c.block.title, c.group, c.arm)):
        first, *_ = of_arm = list(items)
        group = "" if first.group == ALL else f", group {first.group}"
        subject = f"{first.block.label(first.arm)} against random ({first.block.title}{group})"
        results.append((subject, _verdict(of_arm)))
    return results


def _verdict(of_arm: Sequence[Comparison]) -> str:
    first, sentences = of_arm[0], []
    if not (tested := [c for c in of_arm if c.p_corrected is not None]):
        if first.estimate.variances:
            return "No verdict, as the primary metric lacks scores."
        return (
            "No verdict: with one seed, chance cannot be told from an effect. Add seeds. What was "
            f"measured is {listed([_measured(c) for c in of_arm])}. {_design(first)}"
        )
    for word, sign in ("Better", 1), ("Worse", -1):
        if moved := [c for c in tested if c.is_detected and sign * c.advantage > 0]:
            amounts = [amount_with_interval(METRICS[c.metric], c.estimate) for c in moved]
            sentences.append(f"{word}, by {listed(amounts)}.")
    if rest := [c for c in tested if not c.is_detected]:
        where = f" in {listed([METRICS[c.metric].title for c in rest], 'or')}"
        where *= len(rest) < len(first.block.metrics)
        measured = listed([_measured(c) for c in rest])
        sizes = listed(
            [amount(METRICS[c.metric], c.estimate.detectable(c.alpha) or 0) for c in rest], "or"
        )
        sentences.append(
            f"No detectable difference{where}. What was measured, with its 95% interval, is "
            f"{measured}. The smallest effect that this study would usually detect is roughly "
            f"{sizes}."
        )
    if others := [_measured(c) for c in of_arm if c.p_corrected is None]:
        sentences.append(f"Measured too, but not tested, were {listed(others)}.")
    if unscored := [
        METRICS[m].title for m in first.block.metrics if all(c.metric != m for c in of_arm)
    ]:
        sentences.append(f"No verdict on {listed(unscored, 'or')}, for lack of scores.")
    if first.clusters == 1:
        voices = "fold" if first.unit == "fold" else "speaker, or no speaker column"
        sentences.append(f"With one test {voices}, this holds for these test files only.")
    if first.seeds == 1:
        sentences.append("With one seed, this holds for these initial weights only.")
    return " ".join([*sentences, _design(first)])


def _measured(comparison: Comparison) -> str:
    metric, (low, high) = METRICS[comparison.metric], comparison.estimate.interval()
    ends = f" ({' to '.join(signed(end, metric.study_decimals) for end in (low, high))})"
    mean = comparison.estimate.mean
    return "+−"[mean < 0] + amount(metric, abs(mean)) + ends * (low is not None)


def _design(comparison: Comparison) -> str:
    arm = comparison.arm
    feature = (
        next(iter(comparison.block.arms[arm].values())).runs[0].settings["batches.stratify_by"]
    )
    kind = f"batches stratified by {feature or arm.sampler}"
    kind = f"the batches of {arm.sampler}" if feature == "none" else kind
    return (
        f"This compares models that were trained on {kind} with ones trained on random batches, "
        f"over {comparison.seeds} seed(s) and {comparison.utterances} test utterance(s)."
    )


def table(comparisons: Sequence[Comparison]) -> Table:
    result = Table(
        "paired_differences",
        "Each sampler's gain minus that of random batches, on the same seeds and test mixes.",
        [
            *("data set", "model", "group", "sampler", "metric", "seeds", "difference"),
            *("95% interval", "corrected interval", "p", "corrected p", "detectable"),
        ],
        labels=5,
    )
    for c in comparisons:
        digits, plain, wide = (
            METRICS[c.metric].study_decimals,
            c.estimate.interval(),
            (None, None) if c.p_corrected is None else c.estimate.interval(c.alpha),
        )
        p = c.estimate.p_value()
        detectable = None if c.p_corrected is None else c.estimate.detectable(c.alpha)
        labels = {"dataset": c.block.dataset, "model": c.block.model, "group": c.group}
        labels |= {"sampler": c.block.label(c.arm)}
        cells = [*labels.values(), METRICS[c.metric].title, str(c.seeds)]
        cells.append(signed(c.estimate.mean, digits))
        cells += [span(plain, digits), span(wide, digits)]
        cells += [p_text(p), p_text(c.p_corrected), signed(detectable, digits).lstrip("+")]
        record: dict[str, object] = {**labels, "metric": c.metric, "difference": c.estimate.mean}
        record |= zip(("low", "high", "corrected_low", "corrected_high"), plain + wide, strict=True)
        record |= {"p": p, "corrected_p": c.p_corrected, "detectable": detectable}
        record |= {"seeds": c.seeds, "unit": c.unit, "units": c.clusters}
        result.add(cells, record | {"utterances": c.utterances, "left_out": c.left_out})
    return result
