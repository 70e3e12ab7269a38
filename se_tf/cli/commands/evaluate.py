"""Scores a model, or any system's output, and reports the gain in each metric.

On the fixed dev and test mixes. Data and mixing flags that are not given are the run's own:
  se-tf evaluate --checkpoint_dir D --report_dir R

On a ready-made set:
  se-tf evaluate --clean_dir C --noisy_dir N --checkpoint_dir D --report_dir R
  se-tf evaluate --clean_dir C --noisy_dir N --enhanced_dir E --report_dir R
  se-tf evaluate --clean_dir C --enhanced_dir E --report_dir R

On recordings with no clean reference, with DNSMOS:
  se-tf evaluate --noisy_dir N --report_dir R
"""

import dataclasses
from typing import Any

from se_tf.cli import command, flags, loading, saved_flags, steps
from se_tf.cli.arguments import Given
from se_tf.cli.config import Config
from se_tf.cli.usage import Usage
from se_tf.inference import files
from se_tf.models import checkpoints
from se_tf.pipeline.mixing.settings import NOISE
from se_tf.scoring import ready_made, report
from se_tf.scoring.metrics.high_band import HIGH_BAND
from se_tf.util.errors import InputError
from se_tf.util.rates import FULL_BAND_RATE_HZ

_SIDES = ("clean", "noisy", "enhanced")


def _is_for_mixes(flag: flags.Flag) -> bool:
    return flag.group in ("Data", "Mixing") and flag.name != "limit_test"


def _is_for_a_model(flag: flags.Flag) -> bool:
    names = "checkpoint_dir", "load_checkpoint_dir", "load_evaluate", *flags.OF_ENHANCING
    return flag.name in names or flag.group == "Sampler"


USAGE = Usage(
    __doc__,
    [
        *"checkpoint_dir report_dir metrics clean_dir noisy_dir enhanced_dir test_files".split(),
        *(f"{NOISE}test_dirs_or_files", "plugins", "model_rate_hz", "overwrite"),
    ],
    [
        "Data",
        "Mixing",
        "Sampler",
        "load_checkpoint_dir",
        "Evaluation",
        *flags.OF_ENHANCING,
        "Console",
    ],
    without=lambda flag: flag.is_for_training or flag.split == "train",
    helps={
        "checkpoint_dir": "The folder of a run or an export, or the word shipped.",
        "model_rate_hz": "The rate to mix and score at. Default: the model's, or else 16000.",
        "overwrite": "Replace a report of another evaluation.",
    },
    idle_with={
        "clean_dir": _is_for_mixes,
        "noisy_dir": _is_for_mixes,
        "enhanced_dir": _is_for_a_model,
    },
)


def main(given: Given) -> None:
    if any(given.get(f"{side}_dir") for side in _SIDES):
        return _score_ready_made(Config(given, of_trained_model=True))
    config = saved_flags.config_with_run(given)
    config.metrics()
    if given.get("remove_lag"):
        raise InputError("--remove_lag is for a ready-made set. Give --clean_dir, or drop it.")
    folder = checkpoints.CheckpointFolder(config["checkpoint_dir"])
    if not folder.runs_on_onnx():
        folder.read_spec()
    if not (config["dev_files"] or config["test_files"]):
        raise InputError(
            f"Nothing to score: the model in {folder.name} names no dev or test set. Give "
            "--test_files with its noise, or --clean_dir and --noisy_dir."
        )
    corpus = steps.load_corpus(config, "dev", "test")
    entries = [entry for split in corpus.splits.values() for entry in split.speech.entries]
    evaluated = steps.evaluation_of_mixes(config, corpus.splits.values(), config.enhancing)
    steps.prepare_report(config, evaluated, corpus.input_paths(), entries)
    steps.score_splits(config, corpus, corpus.splits, evaluated, config.enhancing)


def _score_ready_made(config: Config) -> None:
    if not config["enhanced_dir"]:
        config.require("noisy_dir")
    if "report_dir" not in config.given:
        if config["enhanced_dir"] or not config["report_dir"]:
            raise InputError("--report_dir is missing. Name a folder for the scores.")
        config.values["report_dir"] /= "ready_made"  # The run's own scores stay.
    sources = {side: own for side in _SIDES if (own := config[f"{side}_dir"])}
    clean = "clean" in sources
    chosen = config.metrics(has_reference=clean)
    rate_hz = config["model_rate_hz"] if "enhanced" in sources else config.rate_hz
    found = ready_made.ReadyMade.find(sources, config["limit_test"])
    name, cleaner = "ready_made" if clean else "no_reference", None
    options = {} if "enhanced" in sources else config.enhancing
    facts = [*map(found.checksums, _SIDES[:2]), rate_hz, config["remove_lag"]]
    evaluated = steps.evaluation(config, {name: facts}, chosen, options)
    steps.prepare_report(config, evaluated, [e.path for e in found.entries()], found.entries())
    about: dict[str, Any] = {"enhanced_dir": config["enhanced_dir"]}
    if "enhanced" not in sources:
        enhancer, about = loading.load_enhancer(config)
        cleaner = files.Cleaner(enhancer, options)
    about |= steps.described(evaluated, options)
    read_hz = rate_hz
    if HIGH_BAND in chosen:  # It needs more of the files than the others get.
        read_hz = FULL_BAND_RATE_HZ
        chosen = [m if m.rate_hz else dataclasses.replace(m, rate_hz=rate_hz) for m in chosen]
    named = {name: (found.utterances(cleaner, read_hz, config["remove_lag"]), len(found))}
    rows = steps.score_and_report(config, named, about, chosen, rate_hz)[name]
    if all(row[f"enhanced_{metric.name}"] is None for row in rows for metric in chosen):
        raise InputError(
            f"No file could be scored ({rows[0]['missing_reason']}). See "
            f"{config['report_dir'] / report.FILE_NAMES[0]}."
        )


if __name__ == "__main__":
    command.run(main, USAGE)
