"""Steps that several commands take."""

import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from se_tf.cli import flags, loading
from se_tf.cli.config import Config
from se_tf.corpus import splits
from se_tf.corpus.listing import Entry
from se_tf.corpus.stores import tfio_support
from se_tf.models import checkpoints
from se_tf.pipeline.mixing.settings import NOISE, degrades
from se_tf.scoring import metrics, recognition, replacing, report, utterances
from se_tf.scoring.examples import Examples
from se_tf.scoring.metrics.base import Metric
from se_tf.scoring.metrics.wer import WER
from se_tf.util import atomic, runtime
from se_tf.util.errors import InputError

log = logging.getLogger(__name__)


def start_tensorflow(config: Config) -> None:
    runtime.start(verbose=config["log_level"] == 0)


def load_corpus(config: Config, *names: str) -> splits.Corpus:
    if config.load.decoder == "tfio":
        tfio_support.check_installed()
    corpus = splits.load(config.sources(*names), config.load)
    for name, split in corpus.splits.items():
        if not degrades(config.mix, name, split):
            log.warning(
                "The %s set has no noise, so %s. Give --%s%s_dirs_or_files.",
                name,
                "the model only learns to copy" if name == "train" else "it gets no Δ scores",
                NOISE,
                name,
            )
    return corpus


def _changed(values: Mapping[str, Any]) -> dict[str, Any]:
    """Without the flags at their default, so that a flag that a release adds changes nothing."""
    table = flags.table()
    return {name: x for name, x in values.items() if x not in (table[name].default, math.inf)}


def evaluation(
    config: Config, sets: Mapping[str, object], chosen: Sequence[Metric], options: Mapping[str, Any]
) -> replacing.Evaluation:
    """`sets` holds what tells each one from others, and `options` those of the enhancer."""
    model = config["checkpoint_dir"]
    is_inside = config["report_dir"] and config["report_dir"].is_relative_to(model)  # Runs move.
    changed = _changed({**options, "load_evaluate": config["load_evaluate"]})
    if options:  # Training stores its sampler's settings with the model.
        changed |= {name: config[name] for name in config.names("Sampler") if name in config.given}
    system = config["enhanced_dir"] or (
        "" if is_inside else checkpoints.CheckpointFolder(model).name
    )
    fingerprints = {name: replacing.fingerprint(facts) for name, facts in sets.items()}
    names = [metric.name for metric in chosen]
    return replacing.Evaluation(replacing.fingerprint(system, changed), fingerprints, names)


def evaluation_of_mixes(
    config: Config, scored: Iterable[splits.Split], options: Mapping[str, Any]
) -> replacing.Evaluation:
    table = flags.table()
    mixing = _changed(
        {n: config[n] for n in config.names("Mixing") if not table[n].is_for_training}
    )
    sets = {
        split.name: (split.rate_hz, mixing, [r.checksums.tolist() for _, r in split.roles() if r])
        for split in scored
    }
    return evaluation(config, sets, config.metrics(), options)


def prepare_report(
    config: Config,
    evaluated: replacing.Evaluation,
    inputs: Iterable[Any],
    scored: Iterable[Entry],
    is_runs_own: bool = False,
) -> None:
    """Finds out now, and not after the work, whether the report can be made and written."""
    if (folder := config["report_dir"]) is None:
        raise InputError("--report_dir is missing. Name a folder for the scores.")
    atomic.protect_inputs(replacing.files_in(folder), inputs)
    if not config["overwrite"]:
        replacing.check(folder, evaluated, is_runs_own)
    if WER.name in metrics.names_in(config["metrics"] or ""):
        if not any(entry.columns.get("transcript") for entry in scored):
            raise InputError(
                "--metrics=wer: none of the files has a transcript. Name a CSV that has a "
                "transcript column, in place of a folder."
            )
        recognizer(config)
    import jinja2  # noqa: F401  The small install lacks what the page needs.

    folder.mkdir(parents=True, exist_ok=True)


def metrics_of_signals(config: Config) -> list[Metric]:
    """For a command that averages over utterances, which word errors must not be."""
    if WER.name in metrics.names_in(config["metrics"] or ""):
        raise InputError(
            f"--metrics={config['metrics']}: this command cannot use wer. Drop it, and use "
            "se-tf evaluate and se-tf compare for word errors."
        )
    return config.metrics()


def recognizer(config: Config) -> recognition.Recognizer:
    return recognition.loaded(config["recognizer"], config["recognizer_language"])


def score_splits(
    config: Config,
    corpus: splits.Corpus,
    names: Iterable[str],
    evaluated: replacing.Evaluation,
    options: Mapping[str, Any],
) -> None:
    enhancer, about = loading.load_enhancer(config)
    start_tensorflow(config)
    from se_tf.pipeline.batches import Batches

    named, enhance = {}, functools.partial(enhancer.enhance, **options)
    for split in (corpus.splits[name] for name in names):
        mixes = Batches.for_evaluation(split, config.mix, config["evaluation_seed"]).examples()
        named[split.name] = utterances.from_mixes(mixes, enhance, split.rate_hz), len(split.speech)
    chosen, about = config.metrics(), about | described(evaluated, options)
    score_and_report(config, named, about, chosen, config.rate_hz, corpus.write_skipped)


def described(evaluated: replacing.Evaluation, options: Mapping[str, Any]) -> dict[str, Any]:
    return {"enhancing": _changed(options), "evaluation": dataclasses.asdict(evaluated)}


def score_and_report(
    config: Config,
    named: Mapping[str, tuple[Iterable[utterances.Utterance], int]],
    about: dict[str, Any],
    chosen: Sequence[Metric],
    rate_hz: int,
    write_more: Callable[[Path], None] = lambda folder: None,
) -> dict[str, list[utterances.Row]]:
    """`named` gives each set's utterances and their number."""
    folder, rows, examples = config["report_dir"], {}, {}
    with replacing.writing(folder) as draft:
        for name, (found, total) in named.items():
            count = min(config["report_examples"], total)
            numbers = {n * total // count if config["spread_examples"] else n for n in range(count)}
            examples[name] = own = Examples(draft / replacing.EXAMPLES_NAME, name, numbers, chosen)
            if WER in chosen:
                listener = recognizer(config)
                about |= {"recognizer": listener.name, "recognizer_language": listener.language}
                found = map(listener.heard, found)
            rows[name] = utterances.score_all(found, total, f"Scoring {name}", chosen, own.offer)
        write_more(draft)
        tables = report.write(draft, rows, about, chosen, rate_hz, examples)
    scores, _, page = (folder / name for name in report.FILE_NAMES)
    print(f"\n{tables}\n\nScores: {scores}\nReport: {page}")
    if pair := [path for path in own.written if not path.stem.endswith("clean")][:2]:
        print("Listen: " + "\n   and: ".join(str(folder / p.relative_to(draft)) for p in pair))
    return rows
