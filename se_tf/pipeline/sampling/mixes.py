"""Batches that are balanced on what the mixer draws. An epoch's mixes are distributed as ever."""

import dataclasses

import numpy as np

from se_tf.corpus.features.registry import OF_MIXES
from se_tf.pipeline.draws import Draws

MIX_SNR, CROP_SNR, NOISE_KIND = NAMES = OF_MIXES


@dataclasses.dataclass(frozen=True)
class MixStrata:
    """The arrays that its methods take have an entry for each position in an epoch."""

    names: tuple[str, ...]
    batch_size: int
    n_quantiles: int

    @property
    def has_quantiles(self) -> bool:
        return self.names != (NOISE_KIND,)

    def snr_units(self, units: np.ndarray, draws: Draws) -> np.ndarray:
        """From uniform [positions, slots] to ones with an equal share of a batch in each J-th.

        A draw's rank in its batch picks its J-th, so that it stays near where it was.
        """
        ranks = units.reshape(-1, self.batch_size, units.shape[1]).argsort(1).argsort(1)
        parts = ranks.reshape(units.shape) * self.n_quantiles // self.batch_size
        return (parts + draws.unit("within the quantile", *units.shape)) / self.n_quantiles

    def dealt(self, kinds: np.ndarray, draws: Draws) -> np.ndarray:
        """An order in which each batch has its share of each kind, to within one."""
        count = len(kinds) // self.batch_size
        ranks = draws.unit("kind order", kinds.max() + 1)[kinds]  # Neighbours change each epoch.
        batches = np.argsort(ranks, kind="stable").reshape(self.batch_size, count).T
        # Shuffled, so that no kind goes with a place in the batch, and so with a speech quantile.
        places = draws.unit("kind places", *batches.shape).argsort(1)
        return np.take_along_axis(batches, places, 1)[draws.shuffled("kinds", count, count)].ravel()

    def balanced(self, values: np.ndarray, cells: np.ndarray, draws: Draws) -> np.ndarray:
        """An order in which each batch has equal shares from the quantiles of `values`.

        Every position keeps its cell of speech, and the quantiles are taken within each cell.
        """
        count, size, parts = len(values) // self.batch_size, self.batch_size, self.n_quantiles
        # In a Latin square of J batches, each place in the batch asks for each quantile once.
        squares = draws.unit("squares", -(-count // parts), size).argsort(1).repeat(parts, axis=0)
        wanted = ((squares[:count] + np.arange(count)[:, None]) % parts).ravel()
        order = np.empty(len(values), np.int64)
        ties = draws.unit("within the quantile", len(values))
        order[np.lexsort((ties, wanted, cells))] = np.lexsort((values, cells))
        return order
