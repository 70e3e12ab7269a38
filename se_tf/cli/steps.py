"""Steps that several commands take."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from se_tf.cli import loading
from se_tf.cli.config import Config
from se_tf.corpus import splits
from se_tf.corpus.listing import Entry
from se_tf.corpus.stores import tfio_support
from se_tf.pipeline.mixing.settings import NOISE, degrades
from se_tf.scoring import metrics, recognition, report, utterances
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


def prepare_report(config: Config, inputs: Iterable[Any], scored: Iterable[Entry]) -> None:
    """Finds out now, and not after the work, whether the report can be made and written."""
    if (folder := config["report_dir"]) is None:
        raise InputError("--report_dir is missing. Name a folder for the scores.")
    outputs = [*(folder / name for name in report.FILE_NAMES), *folder.glob("examples/*.wav")]
    atomic.protect_inputs(outputs, inputs)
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


def score_splits(config: Config, scored: Iterable[splits.Split]) -> None:
    enhancer, about = loading.load_enhancer(config)
    start_tensorflow(config)
    from se_tf.pipeline.batches import Batches

    named = {}
    for split in scored:
        mixes = Batches.for_evaluation(split, config.mix, config["evaluation_seed"]).examples()
        named[split.name] = (
            utterances.from_mixes(mixes, enhancer.enhance, split.rate_hz),
            len(split.speech),
        )
    score_and_report(config, named, about, config.metrics(), config.rate_hz)


def score_and_report(
    config: Config,
    named: Mapping[str, tuple[Iterable[utterances.Utterance], int]],
    about: dict[str, Any],
    chosen: Sequence[Metric],
    rate_hz: int,
) -> dict[str, list[utterances.Row]]:
    """`named` gives each set's utterances and their number."""
    folder, rows, examples = config["report_dir"], {}, {}
    for name, (found, total) in named.items():
        count = min(config["report_examples"], total)
        numbers = {n * total // count if config["spread_examples"] else n for n in range(count)}
        examples[name] = own = Examples(folder / "examples", name, numbers, chosen)
        if WER in chosen:
            listener = recognizer(config)
            about |= {"recognizer": listener.name, "recognizer_language": listener.language}
            found = map(listener.heard, found)
        rows[name] = utterances.score_all(found, total, f"Scoring {name}", chosen, own.offer)
    tables = report.write(folder, rows, about, chosen, rate_hz, examples)
    scores, _, page = (folder / name for name in report.FILE_NAMES)
    print(f"\n{tables}\n\nScores: {scores}\nReport: {page}")
    if pair := [path for path in own.written if not path.stem.endswith("clean")][:2]:
        print("Listen: " + "\n   and: ".join(map(str, pair)))
    return rows
