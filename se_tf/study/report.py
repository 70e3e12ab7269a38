"""Writes a study's report: one page that needs no other file, and its tables and figures."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from se_tf.analysis import ranking, ranking_plots
from se_tf.corpus.features import praat
from se_tf.pages import markup, media, plots
from se_tf.scoring.metrics import METRICS
from se_tf.scoring.report import rates_in_words
from se_tf.storage import atomic
from se_tf.study import clips, comparisons, figures, means, runs
from se_tf.study.results import Block, Results
from se_tf.training.settings import Settings
from se_tf.util import spelling

PAGE_NAME = "report.html"
_CLIPS_OF_BLOCK = 3
_MAX_PLAYERS = 80  # About 17 MB, at 5 s each.


def write(results: Results) -> str:
    """Returns the verdicts, as text."""
    blocks, folder = results.blocks, results.folder.path
    compared = comparisons.compare(blocks, results.primary)
    parts = [part for block in blocks for part in means.breakdowns(block)]
    rankings: dict[tuple[str, ...], ranking.Ranking] = {
        (block.dataset, block.model): _ranking(block) for block in blocks
    }
    tables = {
        "paired": comparisons.table(compared),
        **{f"table{n}": table for n, table in enumerate(means.papers_tables(blocks), 1)},
        **means.breakdown_tables(blocks, parts),
        "ranking": ranking.table(rankings, ("dataset", "model")),
        "runs": means.runs_table(blocks),
    }
    for table in tables.values():
        table.write(folder / "tables")

    shown: dict[str, list[dict[str, str]]] = {}

    def plot(kind: str, block: Block, draw: Callable[..., None], what: Any, name: str = "") -> None:
        content = plots.svg(draw, what)
        stem = "-".join(map(runs.folder_name, (block.dataset, block.model, name or kind)))
        atomic.write_text(folder / "figures" / f"{stem}.svg", content.decode())
        urls = {"url": content, "narrow_url": plots.svg(draw, what, True)}
        shown.setdefault(kind, []).append(
            {key: markup.data_url("image/svg+xml", svg) for key, svg in urls.items()}
            | {"title": block.title, "name": name or kind}
        )

    for block in blocks:
        if of_block := [comparison for comparison in compared if comparison.block is block]:
            plot("differences", block, figures.differences, of_block)
        plot("curves", block, figures.learning_curves, block)
        if (ranked := rankings[block.dataset, block.model]).by_feature:
            plot("ranking", block, ranking_plots.associations, ranked)
            plot("ranking", block, ranking_plots.scatter, ranked, "scatter")
    for part in parts:
        name = f"by {part.title if part.kind == 'quantile' else part.kind}"
        plot(part.kind, part.block, figures.breakdown, part, name)

    verdicts, notes = comparisons.verdicts(compared), list(_notes(results, compared))
    markup.write(
        folder / PAGE_NAME,
        "study.html",
        name=folder.name,
        results=results,
        verdicts=verdicts,
        notes=notes,
        tests=sum(comparison.p_corrected is not None for comparison in compared),
        lower_is_better=[
            METRICS[m].title for m in blocks[0].metrics if not METRICS[m].higher_is_better
        ],
        meanings=_meanings(blocks),
        tables=tables,
        figures=shown,
        has_speakers=all(comparison.clusters > 1 for comparison in compared),
        caveats=list(
            dict.fromkeys(ranked.caveat for ranked in rankings.values() if ranked.by_feature)
        ),
        unranked=[
            f"{', '.join(key)}: no ranking. It needs {ranking.MIN_UTTERANCES} test utterances with "
            f"a gain and differing features, and the test set has {ranked.utterances} in all."
            for key, ranked in rankings.items()
            if not ranked.by_feature
        ],
        examples=list(_examples(results)),
        designs=[_design(block) for block in blocks],
    )
    return "\n".join([*notes, *(f"{subject}: {verdict}" for subject, verdict in verdicts)])


def _meanings(blocks: Sequence[Block]) -> dict[str, str]:
    names = [name for block in blocks for name in block.first.runs[0].features]
    return {METRICS[m].title: METRICS[m].meaning for m in blocks[0].metrics} | {
        name: praat.MEANINGS[name] for name in names if name in praat.MEANINGS
    }


def _ranking(block: Block) -> ranking.Ranking:
    trained = block.first
    values = {
        name: np.array([x for run in trained.runs for x in run.features[name]], np.float64)
        for name in trained.runs[0].features
        if all(name in run.features for run in trained.runs)
    }
    gains = {metric: trained.gains[metric] for metric in block.metrics}
    return ranking.rank(values, gains, trained.snr_db, trained.labels["speaker"].tolist())


def _notes(results: Results, compared: Sequence[comparisons.Comparison]) -> Iterator[str]:
    if results.unfinished:
        total = results.finished + len(results.unfinished)
        waiting = f", and {results.waiting} of those wait for other folds" * bool(results.waiting)
        yield (
            f"This study is not complete: {results.finished} of {total} runs are finished"
            f"{waiting}. Stopping when a verdict looks good makes it unreliable."
        )
    if results.primary != results.folder.primary_metric():
        yield (
            f"{METRICS[results.primary].title} was made the primary metric after runs had "
            "finished. A verdict on a metric that was chosen for its result is unreliable."
        )
    if results.left_out:
        yield f"Left out, as not every run was scored with it: {', '.join(results.left_out)}."
    for block in results.blocks:
        yield from _unscored(block)
        if lost := max((c.left_out for c in compared if c.block is block), default=0):
            yield (
                f"{block.title}: up to {lost} test utterance(s) lack a score in some run, and are "
                "left out of that comparison. Each run's scores.csv says why."
            )
        shared = block.first.runs[0].shared
        cap = shared["run.max_steps"]
        histories = [
            h for seeds in block.arms.values() for t in seeds.values() for h in t.histories
        ]
        ends = [history[-1] for history in histories if history]
        if early := sum(e["step"] != cap and e["epoch"] + 1 < shared["run.epochs"] for e in ends):
            yield f"{block.title}: {early} run(s) stopped early, so the arms' steps may differ."


def _unscored(block: Block) -> Iterator[str]:
    """Comparing only the seeds that worked would flatter a sampler that fails now and then."""
    for arm, seeds in block.arms.items():
        for seed, trained in seeds.items():
            if lacking := [
                METRICS[m].title for m in block.metrics if np.isnan(trained.gains[m]).all()
            ]:
                yield (
                    f"{block.title}: {block.label(arm)} with seed {seed} has no "
                    f"{', '.join(lacking)} score at all, so there is no verdict on that, and the "
                    "means lack this seed. Its scores.csv says why."
                )


def _design(block: Block) -> dict[str, Any]:
    trained, arms = block.first, {}
    for arm, seeds in block.arms.items():
        of_arm = next(iter(seeds.values())).runs[0].of_arm
        arms[block.label(arm)] = ", ".join(map(str, seeds)), _flags(of_arm)
    return {
        "title": block.title,
        "utterances": len(trained.snr_db),
        "speakers": len(set(trained.labels["speaker"].tolist()) - {""}),
        "folds": trained.runs[0].folds,
        "flags": _flags(trained.runs[0].shared),
        "arms": arms,
        "rates": rates_in_words([METRICS[name] for name in block.metrics], block.rate_hz),
    }


def _flags(values: dict[str, Any]) -> str:
    return " ".join(
        itertools.starmap(spelling.line, spelling.by_flag(values, Settings.declared()).items())
    )


def _examples(results: Results) -> Iterator[dict[str, Any]]:
    players = sum(len(block.arms) + 2 for block in results.blocks)
    count = max(min(_CLIPS_OF_BLOCK, _MAX_PLAYERS // players), 1)
    for block in results.blocks:
        for clip in clips.of_block(results.folder, block, count):
            labels = {name: cells[clip.utterance] for name, cells in block.first.labels.items()}
            snr_db = block.first.snr_db[clip.utterance]
            facts = [block.title, labels["file"], labels["noise"], f"seed {clip.seed}"]
            facts.insert(3, "" if np.isnan(snr_db) else f"SNR {snr_db:.1f} dB".replace("-", "−"))
            signals = {"clean": clip.clean, "noisy": clip.noisy}
            signals |= {f"enhanced, {label}": signal for label, signal in clip.enhanced.items()}
            yield {
                "title": " · ".join(filter(None, facts)),
                "clips": media.playable(signals, block.rate_hz),
            }
