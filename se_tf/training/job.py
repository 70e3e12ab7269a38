"""Everything that defines a training run, and the checks that need no TensorFlow."""

import dataclasses
import logging
from typing import Any

from se_tf.corpus.splits import Split
from se_tf.models import checkpoints
from se_tf.pipeline.sampling.strata import Strata
from se_tf.training import state
from se_tf.training.settings import RunSettings, TrainingSettings
from se_tf.util.errors import InputError
from se_tf.util.registry import plugin_remedy

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    settings: TrainingSettings
    train: Split
    dev: Split | None
    strata: Strata
    batch_size: int
    # The settings by the names that the user knows: those that a resumed run must keep,
    # and those that it may change.
    fixed: dict[str, Any]
    adjustable: dict[str, Any]
    defaults: dict[str, Any]  # By the same names.

    def identity(self) -> dict[str, Any]:
        splits = [split for split in (self.train, self.dev) if split]
        data = state.data_identity(splits, self.strata)
        return {"fixed": self.fixed, "adjustable": self.adjustable, "data": data}


@dataclasses.dataclass(frozen=True)
class Start:
    """What a run starts from: its own saved state, another run's weights, or neither."""

    arrays: checkpoints.Arrays | None = None
    header: dict[str, Any] | None = None
    weights: checkpoints.Arrays | None = None
    origin: str | None = None  # The folder whose weights the run began with, however long ago.

    def check_settings(
        self, run: RunSettings, fixed: dict[str, Any], defaults: dict[str, Any]
    ) -> None:
        """Compares the settings that are given; it can be called before the data is loaded."""
        if self.header:
            saved = state.with_newer_settings(self.header["identity"]["fixed"], fixed, defaults)
            if unknown := saved.keys() - defaults.keys():
                change = f"it was trained with {min(unknown)}, which is no flag now"
                state.refuse_changes(run.checkpoint_dir, [change], plugin_remedy())
            changes = state.differences({name: saved[name] for name in fixed}, fixed)
            state.refuse_changes(run.checkpoint_dir, changes)

    def check(self, job: Job) -> None:
        if self.header is None:
            return
        saved, current = self.header["identity"], job.identity()
        # A plug-in's effect that is off now is not among the job's settings.
        fixed = {name: job.defaults.get(name) for name in saved["fixed"]} | job.fixed
        self.check_settings(job.settings.run, fixed, job.defaults)
        changes = state.differences(saved["data"], current["data"])
        # Other files bring other quantiles and flags with them, which is not worth saying.
        changes = [change for change in changes if "file(s)" in change] or changes
        state.refuse_changes(job.settings.run.checkpoint_dir, changes)
        was, now = saved["adjustable"], current["adjustable"]
        for name, usual in ("--optimizer", "adam"), ("--train_layers", None):  # Moments differ.
            changes = state.differences({name: was.get(name, usual)}, {name: now[name]})
            state.refuse_changes(job.settings.run.checkpoint_dir, changes)
        for change in state.differences(was, {name: now.get(name) for name in was}):
            log.warning("Resuming with a change: %s.", change)


def find_start(run: RunSettings) -> Start:
    folder = checkpoints.CheckpointFolder(run.checkpoint_dir)
    if saved := folder.read_state():
        if run.load_train == "init":
            log.warning("--load_train=init never discards a run; use a new --checkpoint_dir.")
        origin = saved[1]["identity"].get("origin")
        asked = run.load_checkpoint_dir if run.load_train != "init" else None
        if asked and checkpoints.CheckpointFolder(asked).name != origin:
            raise InputError(
                f"--load_checkpoint_dir={asked}: {folder.path} holds a run that began from "
                f"{origin or 'random weights'}. Use a new --checkpoint_dir, or drop this flag to "
                "resume that run."
            )
        return Start(*saved, origin=origin)
    if folder.weights_path.exists():
        raise InputError(
            f"{folder.path}: holds a model but no training state, and training here would replace "
            "it. Pass it as --load_checkpoint_dir, with a new --checkpoint_dir."
        )
    if run.load_checkpoint_dir is None or run.load_train == "init":
        if run.load_train in ("best", "last"):
            raise InputError(
                f"--load_train={run.load_train}: there is nothing to load in {folder.path}. "
                "Give --load_checkpoint_dir, or use --load_train=auto."
            )
        return Start()
    source = checkpoints.CheckpointFolder(run.load_checkpoint_dir)
    return Start(weights=source.read_weights(run.load_train)[0], origin=source.name)
