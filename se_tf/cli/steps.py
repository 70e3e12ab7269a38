"""Steps that several commands take."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from se_tf.cli import loading
from se_tf.cli.config import Config
from se_tf.corpus import splits
from se_tf.corpus.stores import tfio_support
from se_tf.pipeline.mixing.settings import NOISE, degrades
from se_tf.scoring import report, sets, utterances
from se_tf.scoring.metrics.base import Metric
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


def prepare_report(config: Config, inputs: Iterable[Any]) -> None:
    """Finds out now, and not after the work, whether the report can be written."""
    if (folder := config["report_dir"]) is None:
        raise InputError("--report_dir is missing. Name a folder for the scores.")
    outputs = [*(folder / name for name in report.FILE_NAMES), *folder.glob("examples/*.wav")]
    atomic.protect_inputs(outputs, inputs)
    folder.mkdir(parents=True, exist_ok=True)


def score_splits(config: Config, scored: Iterable[splits.Split]) -> None:
    enhancer, about = loading.load_enhancer(config)
    start_tensorflow(config)
    from se_tf.pipeline.batches import Batches

    named = {}
    for split in scored:
        mixes = Batches.for_evaluation(split, config.mix, config["evaluation_seed"]).examples()
        named[split.name] = (
            sets.from_mixes(mixes, enhancer.enhance, split.rate_hz),
            len(split.speech),
        )
    score_and_report(
        config, named, about, config["report_examples"], config.metrics(), config.rate_hz
    )


def score_and_report(
    config: Config,
    named: Mapping[str, tuple[Iterable[utterances.Utterance], int]],
    about: dict[str, Any],
    examples: int,
    chosen: Sequence[Metric],
    rate_hz: int,
) -> dict[str, list[utterances.Row]]:
    """`named` gives each set's utterances and their number."""
    folder, rows = config["report_dir"], {}
    for name, (found, total) in named.items():
        count = min(examples, total)
        numbers = [n * total // count if config["spread_examples"] else n for n in range(count)]
        found = sets.with_examples(found, folder / "examples", name, set(numbers))
        rows[name] = utterances.score_all(found, total, f"Scoring {name}", chosen)
    tables = report.write(folder, rows, about, chosen, rate_hz)
    print(f"\n{tables}\n\nScores: {folder / report.FILE_NAMES[0]}")
    if examples:
        pair = (folder / "examples" / f"{name}_0_{side}.wav" for side in utterances.SIDES)
        print("Listen: {}\n   and: {}".format(*pair))
    return rows
