"""Frozen settings, with their defaults. Flags fill these; the rest of the package reads them."""

import dataclasses
import math
import os
from collections.abc import Sequence
from pathlib import Path

from se_tf.util.errors import InputError

SAMPLE_RATE_HZ = 16000
LEVEL_BLOCK_SAMPLES = 1600  # 100 ms. A "peak" is the level of the loudest such block.
SPLITS = ("train", "dev", "test")
NOISE_DRAWS = ("file", "duration", "folder")
MAX_SOURCES = 32  # Of each kind in one mix; the graph holds a slot for every one.
MAX_ABS_DB = 200.0
MIN_CROP_SECONDS = 0.05

Range = tuple[float, float]
Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class MixSettings:
    """How speech, noise and talkers are mixed. A range is (min, max), drawn uniformly.

    Levels are in dB relative to an RMS of 1. `docs/mixing.md` has the formulas.
    """

    snr_db: Range = (-6.0, 14.0)
    audio_dbfs: Range = (-35.0, -15.0)
    limit_audio_peak_dbfs: float = 7.0
    limit_noise_peak_dbfs: float = 3.0
    n_noises: tuple[int, int] = (1, 1)
    draw_by: str = "file"
    talker_snr_db: Range = (10.0, 50.0)
    limit_talker_peak_dbfs: float = 3.0
    n_talkers: tuple[int, int] = (1, 1)
    clean_probability: float = 0.0
    first_epoch: int = 0
    reverb_probability: float = 0.5
    filter_probability: float = 0.0
    bandpass_probability: float = 0.0
    clip_probability: float = 0.0
    clip_db: Range = (1.0, 12.0)
    audio_gain_db: Range | None = None  # A plain gain, in place of `audio_dbfs`.
    noise_gain_db: Range | None = None  # A plain gain, in place of `snr_db`.

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name.startswith("limit_"):
                valid, expected = value >= -MAX_ABS_DB, f"at least {-MAX_ABS_DB:g}"
            elif name.endswith(("_db", "_dbfs")) and value is not None:
                low = 0 if name == "clip_db" else -MAX_ABS_DB
                valid = _is_range(value, low, MAX_ABS_DB)
                expected = f"(min, max) within {low:g}..{MAX_ABS_DB:g}"
            elif name.startswith("n_"):
                valid = _is_range(value, 0, MAX_SOURCES) and all(n == int(n) for n in value)
                expected = f"whole numbers (min, max) within 0..{MAX_SOURCES}"
            elif name.endswith("_probability"):
                valid, expected = 0 <= value <= 1, "within 0..1"
            else:
                valid, expected = name != "draw_by" or value in NOISE_DRAWS, f"in {NOISE_DRAWS}"
            if not valid:
                raise InputError(f"{name}={value!r}: must be {expected}.")


def _is_range(value: object, low: float, high: float) -> bool:
    return isinstance(value, Sequence) and len(value) == 2 and low <= value[0] <= value[1] <= high


UNTOUCHED = MixSettings(audio_gain_db=(0.0, 0.0), limit_audio_peak_dbfs=math.inf)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sources:
    """The files, folders and CSVs of one split."""

    speech: Paths = ()
    noise: Paths = ()
    talkers: Paths = ()
    impulse_responses: Paths = ()
    noisy: Paths = ()  # Ready-made noisy versions of `speech`.
    limit: int = 0  # Use only this many utterances; 0 uses all.


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoadSettings:
    """Where decoded audio is kept, and what happens to files that cannot be used."""

    speech_cache: Path | None = None
    noise_cache: Path | None = None
    decoder: str = "soundfile"
    skip_bad_files: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Schedule:
    """The groups' shares of a batch, and a curriculum that leads to them and to the mix's SNR.

    No shares means in proportion to the groups' sizes, and a single one means equal shares.
    """

    shares: tuple[float, ...] = ()
    first_shares: tuple[float, ...] = ()
    first_snr_db: Range | None = None
    epochs: int = 0

    def check_groups(self, count: int) -> None:
        for flag, shares in ("quantile", self.shares), ("curriculum", self.first_shares):
            if shares and count == 1:
                raise InputError(f"--{flag}_shares: there is only one group. Set --stratify_by.")
            if len(shares) not in (0, 1, count):
                raise InputError(
                    f"--{flag}_shares: {len(shares)} numbers for {count} groups. Give one for each."
                )

    def _done(self, epoch: int) -> float:
        return min(epoch / self.epochs, 1.0) if self.epochs else 1.0

    def shares_in(self, epoch: int, sizes: Sequence[int]) -> list[float] | None:
        """Shares that sum to 1, or None for those at which every row comes once."""
        done = self._done(epoch) if self.first_shares else 1.0
        if done == 1 and not self.shares:
            return None
        ends = (shares or tuple(sizes) for shares in (self.first_shares, self.shares))
        first, last = (shares * (len(sizes) // len(shares)) for shares in ends)
        return [
            (1 - done) * a / sum(first) + done * b / sum(last)
            for a, b in zip(first, last, strict=True)
        ]

    def snr_db_in(self, epoch: int, last: Range) -> Range | None:
        """The noise's range while the curriculum sets it."""
        if self.first_snr_db is None or (done := self._done(epoch)) == 1:
            return None
        low, high = (
            (1 - done) * a + done * b for a, b in zip(self.first_snr_db, last, strict=True)
        )
        return low, high


STEADY = Schedule()


@dataclasses.dataclass(frozen=True, kw_only=True)
class BatchSettings:
    """How training batches are made. None is a default that may give way to a small data set."""

    batch_size: int | None = None
    stratify_by: str | None = None
    n_quantiles: int | None = None
    crop_seconds: float = 2.04  # 256 frames of the paper's front end. 0 keeps whole utterances.
    seed: int = 4568
    schedule: Schedule = STEADY

    def __post_init__(self) -> None:
        for name in ("batch_size", "n_quantiles"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{name}={value}: must be at least 1.")
        if self.crop_seconds and not self.crop_seconds >= MIN_CROP_SECONDS:
            raise InputError(
                f"--crop_seconds={self.crop_seconds}: must be 0 or at least {MIN_CROP_SECONDS}."
            )


DEFAULT_BATCH_SIZE = 8
DEFAULT_FEATURE = "f3_mean"
DEFAULT_QUANTILES = 4
DEFAULT_EVALUATION_SEED = 2622
FINE_TUNING_RATE = 2e-4  # From the shipped model; its first rate would undo what it has learnt.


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
