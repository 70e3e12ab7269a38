"""Mean gains: the paper's three tables, each run's own, and those of parts of the test set."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from se_tf.analysis.parts import noise_kinds, snr_bands
from se_tf.pages.tabular import Table, signed
from se_tf.scoring.metrics import METRICS
from se_tf.study.results import ALL, Block
from se_tf.study.runs import BASELINE, Arm


def by_seed(block: Block, arm: Arm, metric: str, rows: np.ndarray) -> np.ndarray:
    """Each seed's mean over those of `rows` that have a score; a seed without any is left out."""
    gains = block.gains(arm, metric)[:, rows]
    return np.array([np.nanmean(seed) for seed in gains if not np.isnan(seed).all()])


def _table(blocks: Sequence[Block], name: str, caption: str, *labels: str, counts: str) -> Table:
    header = ["data set", "model", *labels]
    return Table(
        name,
        caption,
        [*header, counts, *(f"Δ{METRICS[m].title}" for m in blocks[0].metrics)],
        len(header),
    )


def _add(
    table: Table,
    block: Block,
    labels: Sequence[str],
    count: int,
    means: dict[str, np.ndarray],
    deviation: bool = False,
) -> None:
    cells = [block.dataset, block.model, *labels, str(count)]
    record: dict[str, object] = {
        name.replace("data set", "dataset").replace(" ", "_"): cell
        for name, cell in zip(table.header, [*cells[:-1], count], strict=False)
    }
    for metric, seeds in means.items():
        record[f"delta_{metric}"] = mean = float(seeds.mean()) if len(seeds) else None
        cells.append(signed(mean, METRICS[metric].study_decimals))
        if deviation:
            record[f"deviation_{metric}"] = spread = (
                float(seeds.std(ddof=1)) if seeds[1:].size else None
            )
            cells[-1] += "" if spread is None else f" ± {spread:.{METRICS[metric].study_decimals}f}"
    table.add(cells, record)


def _means(block: Block, arm: Arm, rows: np.ndarray) -> dict[str, np.ndarray]:
    return {metric: by_seed(block, arm, metric, rows) for metric in block.metrics}


def papers_tables(blocks: Sequence[Block]) -> list[Table]:
    first = _table(
        blocks,
        "table1_stratified_against_random",
        "Table 1. Random batches and the first sampler, by data set, model and group.",
        *("group", "sampler"),
        counts="seeds",
    )
    second = _table(
        blocks, "table2_by_feature", "Table 2. Every sampler.", "sampler", counts="seeds"
    )
    third = _table(
        blocks,
        "table3_over_seeds",
        "Table 3. Mean ± standard deviation over the seeds.",
        *("group", "sampler"),
        counts="seeds",
    )
    for block in blocks:
        main = next((arm.sampler for arm in block.arms if arm != arm.baseline), BASELINE)
        for (group, rows), arm in itertools.product(block.groups().items(), block.arms):
            label, means = block.label(arm), _means(block, arm, rows)
            seeds = max(map(len, means.values()))
            if arm.sampler in (BASELINE, main):
                _add(first, block, [group, label], seeds, means)
            if group == ALL:
                _add(second, block, [label], seeds, means)
            _add(third, block, [group, label], seeds, means, deviation=True)
    return [first, second, third]


def runs_table(blocks: Sequence[Block]) -> Table:
    table = _table(
        blocks, "runs", "Every run.", "sampler", "seed", "fold", "boundaries", counts="steps"
    )
    for block in blocks:
        for arm, trained in ((a, t) for a, seeds in block.arms.items() for t in seeds.values()):
            for run, history in zip(trained.runs, trained.histories, strict=True):
                rows = trained.labels["fold"] == str(run.fold or "")
                gains = {metric: trained.gains[metric][rows] for metric in block.metrics}
                scored = {metric: gain[~np.isnan(gain)] for metric, gain in gains.items()}
                labels = [block.label(arm), str(run.seed), str(run.fold or "")]
                labels.append(" ".join(f"{boundary:.5g}" for boundary in run.boundaries))
                _add(table, block, labels, int(history[-1]["step"]) if history else 0, scored)
    return table


@dataclasses.dataclass(frozen=True)
class Breakdown:
    """One way to divide a block's test utterances, and the arms to show for it."""

    block: Block
    kind: str  # "quantile", "snr" or "noise".
    title: str
    parts: dict[str, np.ndarray]
    arms: list[Arm]


def breakdowns(block: Block) -> Iterator[Breakdown]:
    for arm, seeds in block.arms.items():
        strata = next(iter(seeds.values())).labels["stratum"]
        names = sorted(filter(None, set(strata.tolist())), key=lambda name: (len(name), name))
        if names:
            arms = [candidate for candidate in (arm.baseline, arm) if candidate in block.arms]
            parts = {name: strata == name for name in names}
            yield Breakdown(block, "quantile", f"group of {block.label(arm)}", parts, arms)
    if parts := snr_bands(block.first.snr_db):
        yield Breakdown(block, "snr", "SNR, dB", parts, list(block.arms))
    if parts := noise_kinds(block.first.labels["noise"]):
        yield Breakdown(block, "noise", "kind of noise", parts, list(block.arms))


def breakdown_tables(blocks: Sequence[Block], breakdowns: Sequence[Breakdown]) -> dict[str, Table]:
    captions = {
        "quantile": "Gain by the quantile or category that training would give a test utterance.",
        "snr": "Gain by the SNR of the mix.",
        "noise": "Gain by the kind of noise.",
    }
    tables = {
        kind: _table(blocks, f"by_{kind}", caption, "by", "part", "sampler", counts="utterances")
        for kind, caption in captions.items()
    }
    for each in breakdowns:
        for (part, rows), arm in itertools.product(each.parts.items(), each.arms):
            labels, means = [each.title, part, each.block.label(arm)], _means(each.block, arm, rows)
            _add(tables[each.kind], each.block, labels, int(rows.sum()), means)
    return tables
