"""What a study compares, as typed settings."""

import dataclasses
from collections.abc import Callable
from typing import Any

from se_tf.training.settings import TrainingSettings


@dataclasses.dataclass(frozen=True, kw_only=True)
class Variant:
    """One way to compose batches. It is trained once for each seed and fold."""

    sampler: str
    settings: TrainingSettings  # With the batch size, the feature and its quantiles all given.
    report_examples: int
    # The settings by the names that the user knows, as a run's record stores them: those that all
    # variants of a cell must share, and its own.
    shared: dict[str, Any]
    own: dict[str, Any]
    flagfile: Callable[[TrainingSettings], str]  # What `se-tf train` is given for one of its runs.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cell:
    """One data set and model. Each batch size has a variant with random batches."""

    dataset: str
    model: str
    folds: int
    group_by: str | None
    variants: list[Variant]


@dataclasses.dataclass(frozen=True)
class Design:
    cells: list[Cell]
    seeds: list[int]
