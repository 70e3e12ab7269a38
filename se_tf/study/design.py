"""What a study compares, as typed settings."""

import dataclasses

from se_tf.training.settings import Settings
from se_tf.util.sections import Values


@dataclasses.dataclass(frozen=True, kw_only=True)
class Variant:
    """One way to compose batches. It is trained once for each seed and fold."""

    sampler: str
    settings: Settings  # Complete, with the batch size, the feature and its quantiles all given.
    defaults: Values  # Those that completed them.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Experiment:
    """One data set and model. Each batch size has a variant with random batches."""

    dataset: str
    model: str
    folds: int
    group_by: str | None
    variants: list[Variant]


@dataclasses.dataclass(frozen=True)
class Design:
    experiments: list[Experiment]
    seeds: list[int]
