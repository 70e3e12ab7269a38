"""Trains a model on stratified, noise-mixed batches, then scores it if there are test files.

  python -m se_tf.train --flagfile data/demo.flags

Running the same command again resumes the run.
"""

import contextlib
import logging
import os
import shlex
import shutil
import sys
from pathlib import Path

from se_tf import settings
from se_tf.cli import command, steps
from se_tf.cli.config import Config
from se_tf.cli.flags import FLAGS
from se_tf.corpus import splits
from se_tf.models import checkpoints
from se_tf.pipeline.sampling import strata
from se_tf.training import cluster, job
from se_tf.util import atomic, progress

log = logging.getLogger("se_tf.train")

_SAVED_GROUPS = ("Data", "Mixing", "Batches", "Model", "Sampler", "Optimiser", "Run", "Devices")


def main() -> None:
    only_scores = bool(FLAGS.test_files) and not FLAGS.train_files
    config, place = Config(of_trained_model=only_scores), cluster.place()
    if only_scores:
        log.info("No --train_files, so this only scores the test set.")
        config.trained_model()
        corpus = steps.load_corpus(config, "test")
        steps.prepare_report(config, corpus.input_paths())
        corpus.write_skipped(config["report_dir"])
        return steps.score_splits(config, corpus.splits.values())
    config.require("train_files")
    config.resolve_model()
    if not place.is_chief:
        progress.show_bars(False)
        command.log.setLevel(max(command.log.level, logging.WARNING))
    folder = checkpoints.CheckpointFolder(config["checkpoint_dir"])
    with folder.locked() if place.is_chief else contextlib.nullcontext():
        corpus = _train(config, place)
        if place.is_chief:
            if "test" in corpus.splits:
                steps.score_splits(config, [corpus.splits["test"]])
            print(f"Model: {folder.path}\nTensorBoard: {_tensorboard_command(config)}")


def _train(config: Config, place: cluster.Place) -> splits.Corpus:
    run = config.section(settings.RunSettings)
    start = job.find_start(run, config.spec)
    start.check_settings(run, config.by_flag("Model", "Mixing"))
    strata.check_request(config.batches, config["train_files"])
    corpus = steps.load_corpus(config, *settings.SPLITS)
    train, dev = corpus.splits["train"], corpus.splits.get("dev")
    if dev is None or not dev.is_degraded:
        log.info("Without noisy dev speech there is no early stopping; the last weights are kept.")
    batch_size, groups = strata.arrange(train.speech, config.batches)
    config.record_batches(batch_size, groups)
    training = job.Job(
        spec=config.spec,
        train=train,
        dev=dev,
        strata=groups,
        batch_size=batch_size,
        crop_seconds=config.batches.crop_seconds,
        seed=config.batches.seed,
        schedule=config.batches.schedule,
        evaluation_seed=config["evaluation_seed"],
        mix=config.mix,
        optimizer=config.section(settings.OptimizerSettings),
        devices=config.section(settings.DeviceSettings),
        run=run,
        fixed=config.by_flag("Model", "Mixing", "Batches"),
        adjustable=config.by_flag("Optimiser") | {"--precision": config["precision"]},
    )
    start.check(training)
    if place.is_chief:
        if "test" in corpus.splits:
            steps.prepare_report(config, corpus.input_paths())
        run.summary_dir.mkdir(parents=True, exist_ok=True)
        corpus.write_skipped(run.checkpoint_dir)
        _save_flags(config, run.checkpoint_dir / checkpoints.FLAGS_NAME)
    log.info(
        "Checkpoints: %s\nTo watch and listen: %s", run.checkpoint_dir, _tensorboard_command(config)
    )

    steps.start_tensorflow(config)
    from se_tf.training.devices import Devices
    from se_tf.training.loop import Trainer

    trainer = Trainer(training, start, Devices(place, training.devices.virtual_cpus))
    del start  # Its arrays are four times the size of the model.
    trainer.run()
    return corpus


def _save_flags(config: Config, path: Path) -> None:
    heading = "# The resolved flags of this run, written by se_tf.train. Format 1.\n\n"
    if path.exists() and not path.read_bytes().startswith(heading[:32].encode()):
        path.replace(path.with_name(f"{path.stem}.original{path.suffix}"))  # The user's own file.
    atomic.write_text(path, heading + config.as_flagfile(*_SAVED_GROUPS))


def _tensorboard_command(config: Config) -> str:
    """A command that works although the environment may not be activated."""
    beside = Path(sys.executable).with_name("tensorboard")
    on_path = shutil.which("tensorboard") == os.fspath(beside) or not beside.exists()
    return shlex.join(
        ["tensorboard" if on_path else str(beside), "--logdir", str(config["summary_dir"])]
    )


if __name__ == "__main__":
    command.run(main, __doc__, [*_SAVED_GROUPS, "Evaluation", "Console"])
