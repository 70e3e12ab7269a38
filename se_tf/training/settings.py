"""All that defines a training run. The commands fill these from flags."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from se_tf.corpus.settings import LoadSettings, Sources
from se_tf.models import ModelSpec
from se_tf.pipeline.mixing.settings import MixSettings
from se_tf.pipeline.sampling.settings import BatchSettings

FINE_TUNING_RATE = 2e-4  # The rate that a model starts at would undo what it has learnt.


@dataclasses.dataclass(frozen=True, kw_only=True)
class OptimizerSettings:
    """The optimiser, its rate schedule and the weight average. The defaults are the paper's."""

    optimizer: str = "adam"
    learning_rate: float = 1e-4
    learning_rate_half_life: int = 0
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0.0
    clip_gradient_norm: float = 0.0
    ema_decay: float = 0.999
    ema_warmup: bool = True
    reduce_lr_on_plateau: bool = False
    plateau_epochs: int = 10
    plateau_reduction: float = 0.1
    train_layers: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeviceSettings:
    """How a step is computed. None leaves the choice to the model and the hardware."""

    precision: str = "float32"
    xla: bool | None = None
    gradient_accumulation_steps: int | None = None
    virtual_cpus: int = 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunSettings:
    """When a run stops, and what it writes where."""

    checkpoint_dir: Path
    summary_dir: Path
    load_checkpoint_dir: Path | None = None
    load_train: str = "auto"
    epochs: int = 1000
    max_steps: int = 0
    early_stop: bool = True
    es_epochs: int = 20
    es_min_delta: float = 0.0
    checkpoint_secs: float = 600.0
    max_to_keep: int = 2
    augmentation_review_audio_steps: int = 0
    profile_steps: int = 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    sources: Mapping[str, Sources]  # By split.
    load: LoadSettings
    mix: MixSettings
    batches: BatchSettings
    evaluation_seed: int
    spec: ModelSpec
    optimizer: OptimizerSettings
    devices: DeviceSettings
    run: RunSettings
