"""Scores a model, or any system's output: ESTOI, PESQ, fwSSNR and SI-SDR, and the gain in each.

On the fixed dev and test mixes. Data and mixing flags that are not given are the run's own:
  python -m se_tf.evaluate --checkpoint_dir D --report_dir R

On a ready-made set:
  python -m se_tf.evaluate --clean_dir C --noisy_dir N --checkpoint_dir D --report_dir R
  python -m se_tf.evaluate --clean_dir C --noisy_dir N --enhanced_dir E --report_dir R

On recordings with no clean reference, with DNSMOS:
  python -m se_tf.evaluate --noisy_dir N --report_dir R

--checkpoint_dir=shipped scores the model in the package.
"""

from typing import Any

from se_tf.cli import command, loading, saved_flags, steps
from se_tf.cli.config import Config
from se_tf.cli.flags import FLAGS
from se_tf.models import checkpoints
from se_tf.scoring import dnsmos, sets
from se_tf.util.errors import InputError


def main() -> None:
    if FLAGS.clean_dir or FLAGS.noisy_dir or FLAGS.enhanced_dir:
        return _score_ready_made(Config(of_trained_model=True))
    config = Config(of_trained_model=True, adopted=saved_flags.adopt())
    folder = checkpoints.CheckpointFolder(config["checkpoint_dir"])
    if not folder.runs_on_onnx():
        folder.read_spec()
    if not (config["dev_files"] or config["test_files"]):
        raise InputError(
            f"Nothing to score: the model in {folder.name} names no dev or test set. Give "
            "--test_files with its noise, or --clean_dir and --noisy_dir."
        )
    corpus = steps.load_corpus(config, "dev", "test")
    steps.prepare_report(config, corpus.input_paths())
    corpus.write_skipped(config["report_dir"])
    steps.score_splits(config, corpus.splits.values())


def _score_ready_made(config: Config) -> None:
    config.require("noisy_dir")
    if "report_dir" not in config.given:
        if config["enhanced_dir"] or not config["report_dir"]:
            raise InputError("--report_dir is missing. Name a folder for the scores.")
        config.values["report_dir"] /= "ready_made"  # The run's own scores stay.
    clean, noisy, enhanced = (config[f"{side}_dir"] for side in ("clean", "noisy", "enhanced"))
    if not clean:
        dnsmos.check_installed()
    found = sets.ReadyMade.find(clean, noisy, enhanced, config["limit_test"])
    enhance, examples = None, 0
    about: dict[str, Any] = {"enhanced_dir": config["enhanced_dir"]}
    if not config["enhanced_dir"]:
        enhancer, about = loading.load_enhancer(config)
        enhance, examples = enhancer.enhance, config["report_examples"]
    steps.prepare_report(config, found.paths())
    utterances, total, folder = (
        found.utterances(enhance),
        len(found.references),
        config["report_dir"],
    )
    if clean:
        return steps.score_and_report(config, {"ready_made": (utterances, total)}, about, examples)
    utterances = sets.with_examples(
        utterances, folder / "examples", "no_reference", range(examples)
    )
    print(f"\n{dnsmos.write_report(folder, utterances, total, about)}\n\nScores: {folder}")


if __name__ == "__main__":
    command.run(main, __doc__, ["Evaluation", "Data", "Mixing", "Sampler", "Console"])
