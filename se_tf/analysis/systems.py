"""Compares evaluations of the same test set with the first: paired differences, and a verdict."""

import dataclasses
import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from se_tf.analysis import paired, wording
from se_tf.analysis.parts import noise_kinds, snr_bands
from se_tf.corpus import tables
from se_tf.pages.tabular import Table, signed, span
from se_tf.scoring import report, stored
from se_tf.scoring.metrics import METRICS
from se_tf.scoring.metrics.base import Metric
from se_tf.storage import versioned
from se_tf.util.errors import InputError
from se_tf.util.registry import plugin_remedy

log = logging.getLogger(__name__)

_OVERALL = "overall"
_SAME_SNR_DB = 0.5  # Cutting a file to the length of an output moves its SNR a little.
_SAME_SCORE = 0.05
_SETTINGS = ("sample_rate_hz", "recognizer", "recognizer_language")
_LOPSIDED = 0.9  # A difference of one sign in this share of the files is worth saying.


@dataclasses.dataclass(frozen=True)
class Difference:
    system: str
    set: str
    part: str
    metric: Metric
    baseline: float
    estimate: paired.Estimate
    files: int
    better: int
    worse: int
    speakers: int
    p_corrected: float | None = None


def scores_path(path: Path) -> Path:
    """Of a report's folder, of a run that has one, or of any of its files."""
    folder = path.parent if path.name in report.FILE_NAMES else path
    places = [folder / below / report.FILE_NAMES[0] for below in ("", "report", "scores")]
    if file := next(filter(Path.is_file, [*places, *[path] * (path.suffix == ".csv")]), None):
        return file
    raise InputError(f"{path}: holds no scores.csv. Name a --report_dir of se-tf evaluate.")


def _check_settings(paths: Sequence[Path]) -> None:
    summaries = (path.with_name(report.FILE_NAMES[1]) for path in paths)
    contents = {p: versioned.read_json(p, report.FORMAT_VERSION) for p in summaries if p.is_file()}
    for name in _SETTINGS:
        values = {str(content[name]): path for path, content in contents.items() if name in content}
        if len(values) > 1:
            listed = " and ".join(f"{value} in {path}" for value, path in values.items())
            raise InputError(f"The reports' {name} is {listed}. Evaluate them with the same flags.")


def _metrics(reports: Sequence[stored.Scores], wanted: Sequence[str]) -> list[Metric]:
    scored = [
        [name.removeprefix("enhanced_") for name in each.columns if name.startswith("enhanced_")]
        for each in reports
    ]
    names = [name for name in wanted or dict.fromkeys(itertools.chain(*scored)) if name != "heard"]
    for name in list(names):
        lacking = [each.path for each, has in zip(reports, scored, strict=True) if name not in has]
        if lacking or name not in METRICS:
            why = f"{lacking[0]} lacks it" if lacking else f"it is not known. {plugin_remedy()}"
            log.warning("Left out %s, as %s.", name, why)
            names.remove(name)
    if not names:
        raise InputError("The reports share no metric. Evaluate them with the same --metrics.")
    return [METRICS[name] for name in names]


def compare(
    paths: Sequence[Path], labels: Sequence[str], wanted: Sequence[str] = ()
) -> list[Difference]:
    """The overall differences are one family, and each is corrected for their number."""
    _check_settings(paths)
    reports = [stored.Scores(path) for path in paths]
    for each in reports:
        if count := sum("ruins most scores" in note for note in each.texts("note")):
            log.warning(
                "%s: %d file(s) lag, which ruins most scores. Evaluate again, with --remove_lag.",
                *(each.path, count),
            )
    chosen, (first, *keys) = _metrics(reports, wanted), stored.identities(reports)
    results: list[Difference] = []
    for label, other, its_keys in zip(labels[1:], reports[1:], keys, strict=True):
        rows = _paired_rows(reports[0], other, first, its_keys)
        results += _differences(label, reports[0], other, rows, chosen)
    if not results:
        raise InputError("No utterance has a score in both reports. See their missing_reason.")
    p_values = [d.estimate.p_value() if d.part == _OVERALL else None for d in results]
    corrected = zip(results, paired.holm(p_values), strict=True)
    return [dataclasses.replace(difference, p_corrected=p) for difference, p in corrected]


def _paired_rows(
    first: stored.Scores,
    other: stored.Scores,
    its_keys: Sequence[stored.Identity],
    keys: Sequence[stored.Identity],
) -> np.ndarray:
    """[2, utterances]: the rows of the two reports that belong together."""
    places = {key: row for row, key in enumerate(keys)}
    rows = np.array([(row, places[key]) for row, key in enumerate(its_keys) if key in places]).T
    if not rows.size:
        raise InputError(
            f"{other.path}: has none of the files of {first.path}. Score the same set."
        )
    if alone := len(first) + len(other) - rows.size:
        log.warning(
            "%d row(s) are only in %s or only in %s. Left out.", alone, first.path, other.path
        )
    _check_mixes(first, other, rows)
    return rows


def _check_mixes(first: stored.Scores, other: stored.Scores, rows: np.ndarray) -> None:
    def gaps(column: str) -> np.ndarray:
        return np.nan_to_num(abs(first.numbers(column)[rows[0]] - other.numbers(column)[rows[1]]))

    ours, theirs = (
        np.array([re.sub(r".*[\\/]|\.\w*$", "", path) for path in scores.texts("noise_filename")])[
            at
        ]
        for scores, at in zip((first, other), rows, strict=True)
    )
    for what, differs in {
        "SNR": gaps("snr_db") > _SAME_SNR_DB,
        "noise": (ours != theirs) & (ours != "") & (theirs != ""),
    }.items():
        if differs.any():
            raise InputError(
                f"{other.path}: its noisy audio is not that of {first.path}. The {what} of "
                f"{first.texts('wav_filename')[rows[0, differs.argmax()]]} differs. Evaluate both "
                "with the same data and mixing flags."
            )
    for name in (name for name in METRICS if np.median(gaps(f"noisy_{name}")) > _SAME_SCORE):
        log.warning(
            "%s: its noisy %s differs from the first's. Is it the same set?", other.path, name
        )


def _differences(
    label: str,
    first: stored.Scores,
    other: stored.Scores,
    rows: np.ndarray,
    chosen: Sequence[Metric],
) -> Iterator[Difference]:
    def texts(column: str) -> np.ndarray:
        members, others = (
            np.array(first.texts(column))[rows[0]],
            np.array(other.texts(column))[rows[1]],
        )
        return np.where(members != "", members, others)

    snr_db = np.fmax(first.numbers("snr_db")[rows[0]], other.numbers("snr_db")[rows[1]])
    parts = {_OVERALL: np.ones(rows.shape[1], bool)}
    parts |= {f"{name} dB": members for name, members in snr_bands(snr_db).items()}
    parts |= {f"in {name}": members for name, members in noise_kinds(texts("noise_folder")).items()}
    sets, speakers = texts("set"), np.array(list(map(tables.label_key, texts("speaker"))))
    for name, metric in itertools.product(dict.fromkeys(sets.tolist()), chosen):
        before, after = (
            members.numbers(f"enhanced_{metric.name}")[at]
            for members, at in zip((first, other), rows, strict=True)
        )
        weights = np.ones(len(before))
        if metric.weight_column:
            weights = first.numbers(metric.weight_column)[rows[0]]
        is_scored = (sets == name) & ~np.isnan(before + after + weights)
        if lost := ((sets == name) & ~is_scored).sum():
            log.warning("%s: %d file(s) lack %s here or in the first.", label, lost, metric.title)
        for part, used in ((part, members & is_scored) for part, members in parts.items()):
            if used.any():
                change, count = (after - before)[used], len(set(speakers[used]) - {""})
                clusters = speakers[used] if count >= paired.MIN_SPEAKERS else range(len(change))
                gains = change if metric.higher_is_better else -change
                yield Difference(
                    *(label, name, part, metric),
                    float(np.average(before[used], weights=weights[used])),
                    paired.estimate(change[None], clusters, weights[used]),
                    *(len(change), int((gains > 0).sum()), int((gains < 0).sum()), count),
                )


def verdicts(differences: Sequence[Difference], baseline: str) -> Iterator[str]:
    overall = [difference for difference in differences if difference.part == _OVERALL]
    for (system, name), items in itertools.groupby(overall, lambda d: (d.system, d.set)):
        of_system, sentences = list(items), []
        tested = [d for d in of_system if d.p_corrected is not None]
        moved = [d for d in tested if (d.p_corrected or 0) < paired.ALPHA]
        for word, is_better in ("Better", True), ("Worse", False):
            if amounts := [
                wording.amount_with_interval(d.metric, d.estimate)
                for d in moved
                if ((d.estimate.mean > 0) == d.metric.higher_is_better) == is_better
            ]:
                sentences.append(f"{word}, by {wording.listed(amounts)}.")
        if rest := [d for d in tested if d not in moved]:
            titles = wording.listed([d.metric.title for d in rest], "or")
            sentences.append(f"No detectable difference in {titles}.")
        for d in (d for d in tested if max(d.better, d.worse) >= _LOPSIDED * max(d.files, 5)):
            word, count = ("better", d.better) if d.better > d.worse else ("worse", d.worse)
            sentences.append(f"{d.metric.title} is {word} on {count} of {d.files} files.")
        speakers = max(d.speakers for d in of_system)
        if not tested:
            sentences.append("No verdict: one file cannot tell chance from an effect.")
        elif speakers < paired.MIN_SPEAKERS:
            sentences.append(
                f"With {speakers or 'no named'} speaker(s), the intervals are over files, and hold "
                "for these voices only."
            )
        else:
            sentences.append(f"The intervals are over {speakers} speakers.")
        yield f"{system} against {baseline}, on {name}: {' '.join(sentences)}"


def overall_table(differences: Sequence[Difference]) -> Table:
    header = ["system", "set", "metric", "files", "first", "difference", "95% interval"]
    table = Table(
        "differences",
        "Each system's score minus that of the first, on the same files.",
        [*header, "better", "worse", "corrected p"],
        labels=3,
    )
    for d in (difference for difference in differences if difference.part == _OVERALL):
        digits, counts = d.metric.study_decimals, (str(d.better), str(d.worse))
        numbers = signed(d.baseline, digits).lstrip("+"), signed(d.estimate.mean, digits)
        cells = [d.system, d.set, d.metric.title, str(d.files), *numbers]
        cells += [span(d.estimate.interval(), digits), *counts, wording.p_text(d.p_corrected)]
        table.add(cells, _record(d) | {"p": d.estimate.p_value(), "corrected_p": d.p_corrected})
    return table


def parts_table(differences: Sequence[Difference]) -> Table:
    chosen = list({d.metric.name: d.metric for d in differences}.values())
    table = Table(
        "differences_by_part",
        "The same by SNR and by noise, with 95% intervals. These describe, and test nothing.",
        ["system", "set", "part", "files", *(metric.title for metric in chosen)],
        labels=3,
    )
    lines: dict[tuple[str, ...], dict[str, Difference]] = {}
    for d in (difference for difference in differences if difference.part != _OVERALL):
        lines.setdefault((d.system, d.set, d.part), {})[d.metric.name] = d
        table.records.append(_record(d))
    for labels, line in lines.items():
        cells = dict.fromkeys((metric.name for metric in chosen), "–")
        for name, d in line.items():
            digits = d.metric.decimals
            interval = f" {span(d.estimate.interval(), digits)}" * (d.files > 1)
            cells[name] = signed(d.estimate.mean, digits) + interval
        table.rows.append([*labels, str(max(d.files for d in line.values())), *cells.values()])
    return table


def _record(d: Difference) -> dict[str, object]:
    record: dict[str, object] = {"system": d.system, "set": d.set, "part": d.part}
    record |= {"metric": d.metric.name, "first": d.baseline, "difference": d.estimate.mean}
    record |= zip(("low", "high"), d.estimate.interval(), strict=True)
    return record | {name: getattr(d, name) for name in ("files", "better", "worse", "speakers")}
