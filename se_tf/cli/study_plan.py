"""Checks every run of a study against its data, and writes down what `se_tf.train` is to do."""

import copy
import dataclasses
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from se_tf import settings
from se_tf.cli import flags, study_design
from se_tf.cli.config import Config
from se_tf.cli.flags import GROUPS
from se_tf.corpus import features, tables
from se_tf.corpus.listing import Entry
from se_tf.corpus.splits import Split
from se_tf.corpus.stores import tfio_support
from se_tf.pipeline.sampling import strata
from se_tf.study import cost, datasets, runs
from se_tf.study.runner import Planned
from se_tf.training import state
from se_tf.util.errors import InputError

log = logging.getLogger(__name__)

_WRITTEN = ("Data", "Mixing", "Batches", "Model", "Sampler", "Optimiser", "Run", "Devices")
# What runs must agree on to be compared. The data is compared by its content, wherever it is.
_SHARED = [
    *(name for group in ("Model", "Sampler", "Optimiser", "Mixing") for name in GROUPS[group]),
    *("crop_seconds", "epochs", "max_steps", "early_stop", "es_epochs", "es_min_delta"),
    *("load_checkpoint_dir", "load_train", "load_evaluate", "precision"),
]


@dataclasses.dataclass
class Plan:
    runs: list[Planned] = dataclasses.field(default_factory=list)
    manifests: dict[Path, list[Entry]] = dataclasses.field(default_factory=dict)  # Of the folds.

    def write_manifests(self) -> None:
        for path, entries in self.manifests.items():
            tables.write_manifest(path, [(entry.path, entry.columns) for entry in entries])


def make(folder: runs.StudyFolder) -> Plan:
    """Seeds come first in its order, so a study that is cut short has whole pairs."""
    plan, loaded = Plan(), None
    folds: list[datasets.Fold] = []
    for cell in study_design.cells(folder.path):
        config = cell.arms[0][1]
        if config.load.decoder == "tfio":
            tfio_support.check_installed()
        count, group_by = config["study_folds"] or 1, config["study_group_by"]
        sources = config.sources(*settings.SPLITS)
        request = sources, config.load, count, group_by, config["evaluation_seed"]
        if request != loaded:
            folds.clear()  # Frees the last data set's audio first.
            loaded, folds = request, datasets.load(*request)
        for fold in folds:
            paths = {name: _manifest(folder, cell, fold, name) for name in fold.cut}
            for name, path in paths.items():
                plan.manifests[path] = fold.splits[name].speech.entries
            plan.runs += _runs(folder, cell, fold, paths, len(plan.runs))
    seeds = study_design.seeds()
    plan.runs.sort(key=lambda planned: seeds.index(planned.run.seed))
    return plan


def _manifest(
    folder: runs.StudyFolder, cell: study_design.Cell, fold: datasets.Fold, split: str
) -> Path:
    names = map(runs.folder_name, (cell.dataset, cell.model))
    return folder.path.joinpath("folds", *names, f"fold{fold.number:02d}_{split}.csv")


def _runs(
    folder: runs.StudyFolder,
    cell: study_design.Cell,
    fold: datasets.Fold,
    manifests: dict[str, Path],
    first: int,
) -> Iterator[Planned]:
    train, test = fold.splits["train"], fold.splits["test"]
    seen: set[str] = set()
    if cell.arms[0][1]["early_stop"] and "dev" not in fold.splits:
        log.warning("%s: with no noisy dev speech, no run will stop early.", cell.dataset)
    data = state.content_identity(list(fold.splits.values()))
    for sampler, config in cell.arms:
        groups = None
        for seed in study_design.seeds():
            if groups is None or features.PLACEBO in groups.name:
                groups = _arranged(config, train, seed, f"{cell.dataset}, {sampler}", fold.number)
            if sampler != runs.BASELINE and groups.n_cells == 1 and not config["curriculum_epochs"]:
                raise InputError(
                    f"{cell.dataset}, {sampler}: makes one group, which is random batches. Raise "
                    "--n_quantiles, or name a column with several labels."
                )
            count = config["n_quantiles"] if groups.has_quantiles else None
            own = _values(config, study_design.ARM_FLAGS)
            run = runs.Run(
                dataset=cell.dataset,
                model=cell.model,
                arm=runs.Arm(sampler, config["train_batch_size"], count),
                seed=seed,
                fold=fold.number,
                folds=config["study_folds"] or 1,
                position=first + len(seen),
                shared=_values(config, _SHARED),
                own=own | {"--n_quantiles": count, "--stratify_by": groups.name},
                data=data,
                cells=state.digest(groups.cells.tobytes()),
                boundaries=groups.boundaries.tolist(),
                test=fold.labels | {"stratum": datasets.strata_of(test.speech, groups)},
                features=fold.features,
            )
            if run.name not in seen:  # A category's arm is the same for every J of a sweep.
                seen.add(run.name)
                flagfile = _flagfile(config, folder.of(run), seed, manifests)
                yield Planned(run, flagfile, _work(config, fold))


def _arranged(config: Config, train: Split, seed: int, arm: str, fold: int | None) -> strata.Strata:
    level = strata.log.level
    strata.log.setLevel(max(strata.log.getEffectiveLevel(), logging.WARNING))
    try:
        return strata.arrange(train.speech, dataclasses.replace(config.batches, seed=seed))[1]
    except InputError as error:
        raise InputError(f"{arm}{f', fold {fold}' if fold else ''}: {error}") from None
    finally:
        strata.log.setLevel(level)


def _values(config: Config, names: Sequence[str]) -> dict[str, Any]:
    """As JSON holds them; it has no paths and no infinity."""
    values = {name: config[name] for name in names}
    as_text = (name for name, v in values.items() if isinstance(v, Path) or v == float("inf"))
    return {
        f"--{n}": v for n, v in (values | {name: str(values[name]) for name in as_text}).items()
    }


def _flagfile(config: Config, path: Path, seed: int, manifests: dict[str, Path]) -> str:
    own = copy.copy(config)
    own.values = config.values | {"checkpoint_dir": path, "random_seed": seed}
    own.values |= {"report_dir": path / runs.SCORES_NAME, "summary_dir": None}
    own.values |= dict.fromkeys(name for name in GROUPS["Evaluation"] if name in flags.PATH_LISTS)
    own.given = config.given | {"report_dir"}
    for name, manifest in manifests.items():
        own.values |= {f"{name}_files": manifest, f"limit_{name}": 0}
        own.values[f"{name}_noisy_dir"] = config["train_noisy_dir"]
    heading = "# One run of a study. se_tf.study writes this anew whenever it starts the run.\n\n"
    return heading + own.as_flagfile(*_WRITTEN, "Evaluation")


def _work(config: Config, fold: datasets.Fold) -> cost.Work:
    seconds = {
        name: float(split.speech.lengths.sum()) / settings.SAMPLE_RATE_HZ
        for name, split in fold.splits.items()
    }
    rows, size = len(fold.splits["train"].speech), config["train_batch_size"]
    steps = config["epochs"] * (rows // size)
    steps = min(steps, config["max_steps"] or steps)
    epochs, tested = -(-steps // (rows // size)), len(fold.splits["test"].speech)
    return cost.Work(
        steps=steps,
        step_audio_seconds=size * (config["crop_seconds"] or seconds["train"] / rows),
        forward_audio_seconds=epochs * seconds.get("dev", 0)
        + (config["sb_steps"] or 1) * seconds["test"],
        test_audio_seconds=seconds["test"],
        kept_audio_seconds=3 * seconds["test"] * min(config["report_examples"] / tested, 1),
        kept_states=config["max_to_keep"] or epochs,
    )
