"""Reads a study's finished runs, and joins the folds of each seed."""

import collections
import dataclasses
import itertools
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from se_tf.corpus import tables
from se_tf.scoring import report, stored
from se_tf.scoring.metrics import METRICS
from se_tf.study import runs
from se_tf.study.runs import Arm, Run, StudyFolder
from se_tf.util.errors import InputError

ALL = "all"
_AGAIN = "Delete its folder, and run the study to score it again"

Ordered = tuple[stored.Scores, np.ndarray]


@dataclasses.dataclass(frozen=True)
class SeedResult:
    """One arm and seed: a run for each fold, and a value for each test utterance of them all."""

    runs: list[Run]
    histories: list[list[dict[str, float]]]
    gains: dict[str, np.ndarray]  # By metric; NaN where there is no score.
    snr_db: np.ndarray
    labels: dict[str, np.ndarray]  # speaker, group, stratum, fold, noise and file.


@dataclasses.dataclass(frozen=True)
class Block:
    """The arms of one data set and model, which share their test mixes."""

    dataset: str
    model: str
    arms: dict[Arm, dict[int, SeedResult]]  # Then by seed.
    metrics: tuple[str, ...]  # The same in all the blocks of a study.

    @property
    def rate_hz(self) -> int:
        return self.first.runs[0].rate_hz

    @property
    def title(self) -> str:
        return f"{self.dataset}, {self.model}"

    @property
    def first(self) -> SeedResult:
        return next(iter(next(iter(self.arms.values())).values()))

    def label(self, arm: Arm) -> str:
        """The sampler's name, with B and J where the arms differ in those."""
        label = arm.sampler
        if len({other.batch_size for other in self.arms}) > 1:
            label += f" B={arm.batch_size}"
        if arm.n_quantiles and len({other.n_quantiles for other in self.arms} - {None}) > 1:
            label += f" J={arm.n_quantiles}"
        return label

    def groups(self) -> dict[str, np.ndarray]:
        """Which utterances each group has, after `ALL`."""
        labels = self.first.labels["group"]
        named = {str(name) or "(none)": labels == name for name in np.unique(labels)}
        named = {f"{name} (group)" if name == ALL else name: rows for name, rows in named.items()}
        return {ALL: np.ones(len(labels), bool)} | (named if len(named) > 1 else {})

    def gains(self, arm: Arm, metric: str, seeds: Iterable[int] | None = None) -> np.ndarray:
        """[seeds, utterances]."""
        trained = self.arms[arm]
        return np.array([trained[s].gains[metric] for s in (trained if seeds is None else seeds)])


@dataclasses.dataclass(frozen=True)
class Results:
    folder: StudyFolder
    blocks: list[Block]
    finished: int
    unfinished: list[str]
    waiting: int  # Finished runs that are left out until their seed's other folds finish.
    left_out: list[str]  # Metrics that only some of the runs were scored with.
    primary: str  # The one metric that is tested, if there is one.


def load(folder: StudyFolder, metrics: Sequence[str] | None = None, primary: str = "") -> Results:
    """Of `metrics`, or else of all that were scored, it reads those that every run has."""
    planned, begun = folder.planned_names(), folder.begun()
    folder.check_comparable(begun)
    finished = [run for run in begun if folder.is_finished(run)]
    done = {run.name for run in finished}
    unfinished = [n for n in dict.fromkeys([*planned, *(r.name for r in begun)]) if n not in done]
    scores = _aligned(folder, finished)
    seeds = collections.defaultdict(list)
    for run in finished:
        seeds[run.dataset, run.model, run.arm, run.seed].append(run)
    blocks: dict[tuple[str, str], dict[Arm, dict[int, SeedResult]]] = {}
    waiting = 0
    for (dataset, model, arm, seed), folds in seeds.items():
        if len(folds) < folds[0].folds:
            waiting += len(folds)
            continue
        trained = _joined(folder, sorted(folds, key=lambda run: run.fold or 0), scores)
        blocks.setdefault((dataset, model), {}).setdefault(arm, {})[seed] = trained
    scored = [
        of_seed.gains
        for arms in blocks.values()
        for arm in arms.values()
        for of_seed in arm.values()
    ]
    wanted = dict.fromkeys(itertools.chain(*scored) if metrics is None else metrics)
    common = tuple(name for name in wanted if all(name in gains for gains in scored))
    for name in common:
        METRICS.get(name, str(folder.path))
    if wanted and not common:
        raise InputError(
            f"{folder.path}: its finished runs were not all scored with {' or '.join(wanted)}. "
            "Choose other --metrics, or use a new --study_dir."
        )
    ordered = [Block(*key, _in_order(arms), common) for key, arms in blocks.items()]
    left_out = [name for name in wanted if name not in common]
    if (primary := primary or folder.primary_metric()) and ordered and primary not in common:
        raise InputError(f"{folder.path}: {primary} is its primary metric. Add it to --metrics.")
    return Results(folder, ordered, len(finished), unfinished, waiting, left_out, primary)


def _in_order(arms: dict[Arm, dict[int, SeedResult]]) -> dict[Arm, dict[int, SeedResult]]:
    order = sorted(arms, key=lambda arm: (arm.batch_size, arm != arm.baseline))
    return {arm: dict(sorted(arms[arm].items())) for arm in order}


def scores_path(folder: StudyFolder, run: Run) -> Path:
    return folder.of(run) / runs.SCORES_NAME / report.FILE_NAMES[0]


def _aligned(folder: StudyFolder, finished: Sequence[Run]) -> dict[str, Ordered]:
    """Returns each run's scores, and the order of their rows that is the order of its test set.

    A file may have been sorted since. Reports number their rows; for older ones that do not, the
    order is the commonest among those that have the test set's speakers in their places.
    """
    groups = collections.defaultdict(list)
    for run in finished:
        groups[run.dataset, run.model, run.fold].append(run)
    aligned = {}
    for group in groups.values():
        speakers = group[0].test["speaker"]
        reports = [_read(scores_path(folder, run), len(speakers)) for run in group]
        keys = stored.identities(reports)
        guides = [n for n, scores in enumerate(reports) if "row" in scores.columns] or [
            n for n, scores in enumerate(reports) if _fits(scores.texts("speaker"), speakers)
        ]
        if not guides:
            raise InputError(f"{reports[0].path}: its rows were put in another order. {_AGAIN}.")
        wanted = statistics.mode(
            tuple(keys[n][row] for row in np.argsort(reports[n].numbers("row"), kind="stable"))
            for n in guides
        )
        for run, scores, its_keys in zip(group, reports, keys, strict=True):
            places = {key: row for row, key in enumerate(its_keys)}
            if set(places) != set(wanted):
                raise InputError(f"{scores.path}: lists other files than the other runs. {_AGAIN}.")
            aligned[run.name] = scores, np.array([places[key] for key in wanted])
    return aligned


def _fits(first: Sequence[str], second: Sequence[str]) -> bool:
    """Says whether a report names no speakers, or those of the test set in any spelling."""
    if not any(first):
        return True
    first = list(map(tables.label_key, first))
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))


def _read(path: Path, expected: int) -> stored.Scores:
    if len(scores := stored.Scores(path)) != expected:
        raise InputError(f"{path}: {len(scores)} rows for {expected} utterances. {_AGAIN}.")
    if lacking := {"snr_db", "noise_folder"} - set(scores.columns):
        raise InputError(f"{path}: has no column {min(lacking)}. {_AGAIN}.")
    return scores


def _joined(folder: StudyFolder, folds: list[Run], aligned: dict[str, Ordered]) -> SeedResult:
    numbers: dict[str, list[float]] = collections.defaultdict(list)
    labels: dict[str, list[str]] = collections.defaultdict(list)
    for run in folds:
        scores, order = aligned[run.name]
        for name in ("snr_db", *(name for name in scores.columns if name.startswith("delta_"))):
            numbers[name] += scores.numbers(name)[order].tolist()
        kinds, files = scores.texts("noise_folder"), scores.texts("wav_filename")
        labels["noise"] += [kinds[row] for row in order]
        labels["file"] += [Path(files[row]).name for row in order]
        for name, cells in (run.test | {"fold": [str(run.fold or "")] * len(order)}).items():
            labels[name] += cells
    snr_db = np.array(numbers.pop("snr_db"))
    return SeedResult(
        runs=folds,
        histories=[folder.history(run) for run in folds],
        gains={
            n.removeprefix("delta_"): np.array(x)
            for n, x in numbers.items()
            if len(x) == len(snr_db)
        },
        snr_db=snr_db,
        labels={name: np.array(cells) for name, cells in labels.items()},
    )
