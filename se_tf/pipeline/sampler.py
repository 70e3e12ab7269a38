"""Feature-stratified batches: one dataset for each quantile, drawn from in a fixed round-robin."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from se_tf.corpus import strata
from se_tf.pipeline.draws import Draws
from se_tf.settings import DEFAULT_BATCH_SIZE, DEFAULT_QUANTILES, BatchSettings


def shuffled_queues(groups: strata.Strata, batch_size: int, draws: Draws) -> np.ndarray:
    """Returns an epoch's rows as int64 [turns, quantiles]; flattened, that is the order of use.

    Rows that fill no batch sit the epoch out.
    """
    rows = draws.shuffled("order", len(groups.groups), len(groups.groups))
    turns = len(rows) // batch_size * batch_size // groups.n_quantiles
    queues = [rows[groups.groups[rows] == j][:turns] for j in range(groups.n_quantiles)]
    return np.stack(queues, axis=1)


def round_robin(queues: tf.Tensor, batch_size: int) -> tf.data.Dataset:
    """Turns `shuffled_queues` into batches of row numbers."""
    datasets = [tf.data.Dataset.from_tensor_slices(queue) for queue in tf.unstack(queues, axis=1)]
    turns = tf.shape(queues, tf.int64)[0]
    choices = tf.data.Dataset.from_tensor_slices(
        tf.tile(tf.range(len(datasets), dtype=tf.int64), [turns])
    )
    rows = tf.data.Dataset.choose_from_datasets(datasets, choices)
    return rows.batch(batch_size, drop_remainder=True)


class StratifiedSampler:
    """Batches of row numbers with equal shares from each quantile of `values`, for any data.

    `values` holds one number for each row, NaN where there is none.
    """

    def __init__(
        self,
        values: Sequence[float] | np.ndarray,
        *,
        batch_size: int = DEFAULT_BATCH_SIZE,
        n_quantiles: int = DEFAULT_QUANTILES,
        seed: int = BatchSettings.seed,
    ) -> None:
        strata.check_divides(n_quantiles, batch_size)
        strata.check_fills_batch(len(values), batch_size)
        self._strata = strata.stratify(np.asarray(values, np.float64), n_quantiles)
        self._batch_size, self._seed = batch_size, seed
        self.quantiles = self._strata.groups
        self.boundaries = self._strata.boundaries

    def epoch(self, number: int) -> tf.data.Dataset:
        """Yields int64 [batch_size]. No row comes twice, and each epoch has its own order."""
        queues = shuffled_queues(self._strata, self._batch_size, Draws(self._seed, number))
        count = tf.data.experimental.assert_cardinality(queues.size // self._batch_size)
        return round_robin(tf.constant(queues), self._batch_size).apply(count)
