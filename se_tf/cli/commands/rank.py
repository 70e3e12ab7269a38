"""Ranks the candidates for --stratify_by, for a trained model.

  se-tf rank --checkpoint_dir D

It measures how much of the gradient's variance each would remove, on training examples, and how
well each speech feature predicts the model's gain, on the dev mixes or those of --split. Data,
mixing and batch flags that are not given are the run's own.
"""

import dataclasses
from pathlib import Path

import numpy as np

from se_tf.cli import command, loading, saved_flags, steps
from se_tf.cli.arguments import Given
from se_tf.cli.config import Config
from se_tf.cli.usage import Usage
from se_tf.corpus import tables
from se_tf.corpus.splits import Split
from se_tf.pipeline.mixing.settings import NOISE, degrades
from se_tf.pipeline.sampling.settings import DEFAULT_QUANTILES
from se_tf.scoring import report, utterances
from se_tf.util import atomic
from se_tf.util.errors import InputError

_MIN_EXAMPLES = 40

USAGE = Usage(
    __doc__,
    "checkpoint_dir split report_dir metrics rank_examples plugins overwrite".split(),
    [
        "Data",
        "Mixing",
        "Sampler",
        "model_rate_hz",
        "load_evaluate",
        "load_checkpoint_dir",
        "random_seed",
        "Console",
        *saved_flags.OF_BATCHES,
    ],
    helps={
        "checkpoint_dir": "The folder of a run, or the word shipped.",
        "split": "The set to score: train, dev or test. Default: dev.",
        "report_dir": "Where the tables and plots go. Default: report/rank in the run's folder.",
        "model_rate_hz": "The rate to mix and score at. Default: the model's.",
    },
)


def main(given: Given) -> None:
    config = saved_flags.config_with_run(given, saved_flags.OF_BATCHES)
    if 0 < config["rank_examples"] < _MIN_EXAMPLES:
        raise InputError(f"--rank_examples is too few. Give {_MIN_EXAMPLES} or more, or 0.")
    chosen = steps.metrics_of_signals(config)
    names = [metric.name for metric in chosen]
    config.trained_model()
    name = config["split"] if "split" in config.given else "dev"
    config.require(f"{name}_files")
    config.require("report_dir")
    folder = config["report_dir"] if "report_dir" in config.given else config["report_dir"] / "rank"
    corpus = steps.load_corpus(config, name)
    split = corpus.splits[name]
    from se_tf.study import figures, ranking

    if (
        not degrades(config.mix, "dev" if name == "train" else name, split)
        or len(split.speech) < ranking.MIN_UTTERANCES
    ):
        raise InputError(
            f"The {name} set needs noise and {ranking.MIN_UTTERANCES} utterances or more. Give "
            f"--{name}_files and --{NOISE}{name}_dirs_or_files, or another --split."
        )
    outputs = [*folder.glob("feature_*"), *folder.glob("gradient_*")]
    atomic.protect_inputs(outputs, corpus.input_paths())
    atomic.refuse_existing([] if config["overwrite"] else outputs, "--report_dir")
    folder.mkdir(parents=True, exist_ok=True)
    corpus.write_skipped(folder)
    values = ranking.candidates(split.speech)

    enhancer, _ = loading.load_enhancer(config)
    steps.start_tensorflow(config)
    from se_tf.pipeline.batches import Batches

    mixes = Batches.for_evaluation(split, config.mix, config["evaluation_seed"]).examples()
    found = utterances.from_mixes(mixes, enhancer.enhance, split.rate_hz)
    rows = utterances.score_all(found, len(split.speech), f"Scoring {name}", chosen)
    deltas = [f"delta_{metric}" for metric in names]
    snr_db, *gains = (np.array([row[c] for row in rows], float) for c in ("snr_db", *deltas))
    speakers = tables.parse_labels([entry.speaker for entry in split.speech.entries])
    ranked = ranking.rank(values, dict(zip(names, gains, strict=True)), snr_db, speakers)
    for number, row in enumerate(rows):
        row |= {k: None if np.isnan(v[number]) else float(v[number]) for k, v in values.items()}
    columns = list(dict.fromkeys(["wav_filename", "speaker", "snr_db", *deltas, *values]))
    tables.write_table(folder / "feature_values.csv", [*columns, "missing_reason"], rows)
    if not ranked.by_feature:
        raise InputError(f"Too few gains to rank by. {folder / 'feature_values.csv'} says why.")
    table = ranking.table({(): ranked})
    table.write(folder)
    for stem, draw in ("ranking", figures.associations), ("scatter", figures.scatter):
        atomic.write_text(folder / f"feature_{stem}.svg", figures.svg(draw, ranked).decode())
    print(f"\n{table.caption}\n{table.text()}\n\n{report.rates_in_words(chosen, split.rate_hz)}")
    print(ranked.caveat, flush=True)
    if config["rank_examples"]:
        _rank_by_variance(config, split, folder)
    print(f"Tables and plots: {folder}")


def _rank_by_variance(config: Config, scored: Split, folder: Path) -> None:
    from se_tf.study import variance

    try:
        config.require("train_files")
        split = (
            scored if scored.name == "train" else steps.load_corpus(config, "train").splits["train"]
        )
    except InputError as error:
        cause = str(error).splitlines()[0]
        command.log.warning("Taking gradients on the %s speech instead: %s", scored.name, cause)
        split = dataclasses.replace(scored, name="train")
    model, _ = loading.load_model(config, split.rate_hz)
    if model.rate_hz != split.rate_hz:
        command.log.warning("No gradients, as the model does not work at this --model_rate_hz.")
        return
    count, size = config["rank_examples"], config["train_batch_size"]
    # One group means random batches, which have no strata to measure.
    groups = config["n_quantiles"] if config["n_quantiles"] > 1 else DEFAULT_QUANTILES
    found = variance.measure(model, split, config.mix, config.batches, count, groups)
    table = variance.table(found, size)
    table.write(folder)
    print(f"\n{table.caption}\n{table.text()}\n\n{variance.in_words(found, size)}")


if __name__ == "__main__":
    command.run(main, USAGE)
