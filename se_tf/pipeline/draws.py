"""Random numbers as a function of (seed, epoch, purpose, position), drawn in bulk."""

import dataclasses
import zlib

import numpy as np

from se_tf.util.setting import Range


def between(bounds: Range, units: np.ndarray) -> np.ndarray:
    low, high = bounds
    return (low + (high - low) * units).astype(np.float32)


@dataclasses.dataclass(frozen=True)
class Draws:
    """Every purpose has a stream of its own, so switching one effect on moves no other.

    The first axis is the position in the epoch, and a position's numbers do not depend on how
    many positions there are. Only uniform doubles are taken from NumPy, whose other distributions
    may change between its versions.
    """

    seed: int
    epoch: int
    prefix: str = ""  # Goes before every purpose.

    def unit(self, purpose: str, *shape: int) -> np.ndarray:
        key = [zlib.crc32((self.prefix + purpose).encode()), self.epoch, self.seed % 2**64]
        return np.random.Generator(np.random.PCG64(key)).random(shape)

    def uniform(self, purpose: str, bounds: Range, *shape: int) -> np.ndarray:
        return between(bounds, self.unit(purpose, *shape))

    def chance(self, purpose: str, probability: float, *shape: int) -> np.ndarray:
        return self.unit(purpose, *shape) < probability

    def below(self, purpose: str, limit: int | np.ndarray, *shape: int) -> np.ndarray:
        """Whole numbers from 0 up to but not including `limit`."""
        return (self.unit(purpose, *shape) * limit).astype(np.int64)

    def shuffled(self, purpose: str, items: int, count: int) -> np.ndarray:
        """The first `count` of an endless list of 0..items-1, reshuffled each time round."""
        rounds = self.unit(purpose, -(-count // items), items)
        return rounds.argsort(axis=1, kind="stable").ravel()[:count]
