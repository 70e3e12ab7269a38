"""Trains a model on stratified, noise-mixed batches, then scores it if there are test files.

  se-tf train --flagfile data/demo.flags

Running the same command again resumes the run.
"""

import contextlib
import logging
import os
import shlex
import shutil
import sys
from pathlib import Path

from se_tf.cli import command, steps
from se_tf.cli.arguments import Given
from se_tf.cli.config import TRAINING_GROUPS, Config
from se_tf.cli.usage import Usage
from se_tf.corpus import splits
from se_tf.corpus.settings import SPLITS
from se_tf.models import checkpoints
from se_tf.pipeline.mixing.plan import check_strata
from se_tf.pipeline.mixing.settings import NOISE, degrades
from se_tf.pipeline.sampling import strata
from se_tf.scoring import replacing
from se_tf.training import cluster, job
from se_tf.training.settings import TrainingSettings
from se_tf.util import atomic, progress

log = logging.getLogger("se_tf.train")


USAGE = Usage(
    __doc__,
    [
        *("train_files", f"{NOISE}train_dirs_or_files", "dev_files", "test_files"),
        *"checkpoint_dir model model_size model_rate_hz load_checkpoint_dir epochs".split(),
        *"stratify_by n_quantiles train_batch_size plugins".split(),
    ],
    [*TRAINING_GROUPS, "Evaluation", "overwrite", "Console"],
    without=lambda flag: flag.name in ("clean_dir", "noisy_dir", "enhanced_dir", "remove_lag"),
    helps={"overwrite": "Replace a report of another evaluation."},
)


def main(given: Given) -> None:
    only_scores = bool(given.get("test_files")) and not given.get("train_files")
    config, worker = Config(given, of_trained_model=only_scores), cluster.this_worker()
    config.metrics()
    if only_scores:
        log.info("No --train_files, so this only scores the test set.")
        config.trained_model()
        corpus = steps.load_corpus(config, "test")
        return steps.score_splits(config, corpus, ["test"], _prepared_report(config, corpus), {})
    config.require("train_files")
    settings = config.training()
    if not worker.is_chief:
        progress.show_bars(False)
        command.log.setLevel(max(command.log.level, logging.WARNING))
    folder = checkpoints.CheckpointFolder(config["checkpoint_dir"])
    with folder.locked() if worker.is_chief else contextlib.nullcontext():
        corpus = _train(config, settings, worker)
        if worker.is_chief:
            if "test" in corpus.splits:
                steps.score_splits(config, corpus, ["test"], _prepared_report(config, corpus), {})
            print(f"Model: {folder.path}\nTensorBoard: {_tensorboard_command(config)}")


def _prepared_report(config: Config, corpus: splits.Corpus) -> replacing.Evaluation:
    test, folder = corpus.splits["test"], config["report_dir"]
    evaluated = steps.evaluation_of_mixes(config, [test], {})
    is_own = bool(folder and folder.is_relative_to(config["checkpoint_dir"]))
    steps.prepare_report(config, evaluated, corpus.input_paths(), test.speech.entries, is_own)
    return evaluated


def _train(config: Config, settings: TrainingSettings, worker: cluster.Worker) -> splits.Corpus:
    run = settings.run
    start = job.find_start(run)
    start.check_settings(run, config.by_flag("Model", "Mixing"), config.defaults_by_flag())
    strata.check_request(config.batches, config["train_files"])
    corpus = steps.load_corpus(config, *SPLITS)
    train, dev = corpus.splits["train"], corpus.splits.get("dev")
    if dev is None or not degrades(settings.mix, "dev", dev):
        log.info("Without noisy dev speech there is no early stopping; the last weights are kept.")
    batch_size, groups = strata.arrange(train.speech, config.batches)
    check_strata(groups.of_mixes, train, settings.mix, config.batches.schedule)
    config.record_batches(batch_size, groups)
    training = job.Job(
        settings=settings,
        train=train,
        dev=dev,
        strata=groups,
        batch_size=batch_size,
        fixed=config.by_flag("Model", "Mixing", "Batches"),
        adjustable=config.by_flag("Optimiser") | {"--precision": config["precision"]},
        defaults=config.defaults_by_flag(),
    )
    start.check(training)
    if worker.is_chief:
        if "test" in corpus.splits:
            _prepared_report(config, corpus)
        run.summary_dir.mkdir(parents=True, exist_ok=True)
        corpus.write_skipped(run.checkpoint_dir)
        _save_flags(config, run.checkpoint_dir / checkpoints.FLAGS_NAME)
    log.info(
        "Checkpoints: %s\nTo watch and listen: %s", run.checkpoint_dir, _tensorboard_command(config)
    )

    steps.start_tensorflow(config)
    from se_tf.training.devices import Devices
    from se_tf.training.loop import Trainer

    trainer = Trainer(training, start, Devices(worker, settings.devices.virtual_cpus))
    del start  # Its arrays are four times the size of the model.
    trainer.run()
    return corpus


def _save_flags(config: Config, path: Path) -> None:
    heading = "# The resolved flags of this run, written by se_tf.train. Format 1.\n\n"
    if path.exists() and not path.read_bytes().startswith(heading[:32].encode()):
        path.replace(path.with_name(f"{path.stem}.original{path.suffix}"))  # The user's own file.
    atomic.write_text(path, heading + config.as_flagfile(*TRAINING_GROUPS))


def _tensorboard_command(config: Config) -> str:
    """A command that works although the environment may not be activated."""
    beside = Path(sys.executable).with_name("tensorboard")
    on_path = shutil.which("tensorboard") == os.fspath(beside) or not beside.exists()
    return shlex.join(
        ["tensorboard" if on_path else str(beside), "--logdir", str(config["summary_dir"])]
    )


if __name__ == "__main__":
    command.run(main, USAGE)
