"""How training batches are composed, and how that changes over the epochs."""

import dataclasses
from collections.abc import Sequence

from se_tf.util.errors import InputError, named
from se_tf.util.setting import Range, Setting

DEFAULT_BATCH_SIZE = 8
DEFAULT_EVALUATION_SEED = 2622
DEFAULT_FEATURE = "f3_mean"
DEFAULT_QUANTILES = 4
MIN_CROP_SECONDS = 0.05
COUNT = Setting(1, low=1, whole=True)
EPOCH = Setting(0, low=0, whole=True)
SEED = Setting(4568, whole=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class BatchSchedule:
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
                raise InputError(
                    f"--{flag}_shares: there is only one group of speech. Name a speech feature or "
                    "a column in --stratify_by."
                )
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


STEADY = BatchSchedule()


@dataclasses.dataclass(frozen=True, kw_only=True)
class BatchSettings:
    """How training batches are made. None is a default, which is lowered for a small data set."""

    batch_size: int | None = None
    stratify_by: str | None = None
    n_quantiles: int | None = None
    crop_seconds: float = 2.04  # 256 frames of the paper's front end. 0 keeps whole utterances.
    seed: int = SEED.default
    schedule: BatchSchedule = STEADY
    bucket_by_length: bool = False

    def __post_init__(self) -> None:
        for name in ("batch_size", "n_quantiles"):
            if (value := getattr(self, name)) is not None:
                COUNT.check(name, value)
        SEED.check("seed", self.seed)
        if not isinstance(self.stratify_by, str | None):
            raise InputError(f"{named('stratify_by', self.stratify_by)}: must be a feature's name.")
        Setting(0, low=0).check("crop_seconds", self.crop_seconds)
        if 0 < self.crop_seconds < MIN_CROP_SECONDS:
            raise InputError(
                f"{named('crop_seconds', self.crop_seconds)}: must be 0 or at least "
                f"{MIN_CROP_SECONDS}."
            )
