"""Quantile groups of the training rows, and the batch size that goes with them."""

import dataclasses
import logging

import numpy as np

from se_tf.corpus import features, tables
from se_tf.corpus.store import Recordings
from se_tf.errors import InputError
from se_tf.settings import DEFAULT_BATCH_SIZE, DEFAULT_FEATURE, DEFAULT_QUANTILES, BatchSettings

log = logging.getLogger(__name__)

NO_FEATURE = "none"


@dataclasses.dataclass(frozen=True)
class Strata:
    feature: str
    values: np.ndarray  # float64 [rows]; NaN where a row has none.
    groups: np.ndarray  # int64 [rows], from 0 for the lowest values.
    boundaries: np.ndarray  # float64 [quantiles - 1].

    @property
    def n_quantiles(self) -> int:
        return len(self.boundaries) + 1


def unstratified(rows: int) -> Strata:
    return Strata(NO_FEATURE, np.full(rows, np.nan), np.zeros(rows, np.int64), np.zeros(0))


def stratify(values: np.ndarray, n_quantiles: int, feature: str = "the feature") -> Strata:
    """Groups rows by rank, so that sizes differ by at most 1 even where values tie.

    A row without a value joins the smallest group: both samplers then see the same rows.
    """
    valued = np.flatnonzero(~np.isnan(values))
    if len(valued) < n_quantiles:
        raise InputError(
            f"Only {len(valued)} training utterance(s) have a value of {feature}, too few for "
            f"{n_quantiles} quantiles. Lower --n_quantiles or use --stratify_by=none."
        )
    groups = np.zeros(len(values), np.int64)
    by_rank = valued[np.argsort(values[valued], kind="stable")]
    groups[by_rank] = np.arange(len(valued)) * n_quantiles // len(valued)
    sizes = np.bincount(groups[valued], minlength=n_quantiles)
    for row in np.flatnonzero(np.isnan(values)):
        groups[row] = sizes.argmin()
        sizes[groups[row]] += 1
    boundaries = np.quantile(values[valued], np.arange(1, n_quantiles) / n_quantiles)
    return Strata(feature, values, groups, boundaries)


def check_divides(n_quantiles: int, batch_size: int) -> None:
    if n_quantiles < 1 or batch_size < 1 or batch_size % n_quantiles:
        raise InputError(
            f"--n_quantiles={n_quantiles} does not divide --train_batch_size={batch_size}, so a "
            "batch cannot hold equal shares. Change either, or use --stratify_by=none."
        )


def check_fills_batch(rows: int, batch_size: int) -> None:
    if rows < batch_size:
        raise InputError(
            f"--train_batch_size={batch_size} is more than the {rows} training utterance(s). "
            "Lower it or add data."
        )


def check_request(settings: BatchSettings) -> None:
    """Refuses what can be refused without the data."""
    if _is_requested(settings) and _feature(settings) != NO_FEATURE:
        check_divides(
            settings.n_quantiles or DEFAULT_QUANTILES, settings.batch_size or DEFAULT_BATCH_SIZE
        )


def _is_requested(settings: BatchSettings) -> bool:
    return settings.stratify_by is not None or settings.n_quantiles is not None


def _feature(settings: BatchSettings) -> str:
    if settings.n_quantiles == 1:
        return NO_FEATURE
    return tables.column_name(settings.stratify_by or DEFAULT_FEATURE)


def arrange(speech: Recordings, settings: BatchSettings) -> tuple[int, Strata]:
    """Returns the batch size and the groups.

    A default that the data cannot support gives way with a warning; a request is an error.
    """
    check_request(settings)
    rows, feature = len(speech), _feature(settings)
    n_quantiles = 1 if feature == NO_FEATURE else settings.n_quantiles or DEFAULT_QUANTILES
    batch_size = settings.batch_size or DEFAULT_BATCH_SIZE
    if settings.batch_size is None and rows < batch_size:
        batch_size = rows // n_quantiles * n_quantiles or rows
        log.warning("Only %d training utterance(s), so the batch size is %d.", rows, batch_size)
    check_fills_batch(rows, batch_size)
    if feature == NO_FEATURE:
        return batch_size, unstratified(rows)
    obstacle = None
    if batch_size % n_quantiles and not _is_requested(settings):
        obstacle = f"{n_quantiles} quantiles do not divide a batch of {batch_size}"
    else:
        values = features.values_of(speech, feature, settings.seed)
        without_value = int(np.isnan(values).sum())
        if rows - without_value < n_quantiles and not _is_requested(settings):
            obstacle = f"only {rows - without_value} utterance(s) have a value of {feature}"
    if obstacle:
        log.warning("Batches are random, not stratified: %s.", obstacle)
        return batch_size, unstratified(rows)
    strata = stratify(values, n_quantiles, feature)
    log.info(
        "Each batch of %d has %d utterance(s) from each of %d quantiles of %s (boundaries %s).",
        batch_size,
        batch_size // n_quantiles,
        n_quantiles,
        feature,
        ", ".join(f"{boundary:.5g}" for boundary in strata.boundaries),
    )
    if without_value:
        log.warning(
            "%d of %d utterances have no value of %s; they fill up the smallest quantiles.",
            without_value,
            rows,
            feature,
        )
    return batch_size, strata
