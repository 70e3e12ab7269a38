"""The Schrödinger bridge's schedule and sampler weights. t = 0 is clean, t = 1 is noisy."""

import dataclasses
import math
from typing import Any

import numpy as np

MIN_TIME = 1e-4


@dataclasses.dataclass(frozen=True)
class NoiseSchedule:
    """Variance exploding, without drift. `xp` is NumPy or `keras.ops`."""

    k: float
    c: float

    @property
    def final_variance(self) -> float:
        return self.c * (self.k**2 - 1) / (2 * math.log(self.k))

    def noisy_share(self, time: Any, xp: Any = np) -> Any:
        """V(t) / V(1): how much of the bridge's mean is the noisy spectrogram."""
        return xp.expm1(2 * math.log(self.k) * time) / math.expm1(2 * math.log(self.k))

    def deviation(self, time: Any, xp: Any = np) -> Any:
        share = self.noisy_share(time, xp)
        return xp.sqrt(self.final_variance * share * xp.maximum(1 - share, 0.0))

    def steps(self, sampler: str, count: int) -> np.ndarray:
        """Returns float64 [count, 5], a row for each step.

        A row holds the time at which the network is called, then the weights of the state, the
        estimate, the noisy spectrogram and fresh noise in the next state.
        """
        times = np.linspace(1, MIN_TIME, count + 1)
        share, deviation, zeros = self.noisy_share(times), self.deviation(times), np.zeros(count)
        if sampler == "sde":
            kept = share[1:] / share[:-1]
            noise = np.sqrt(self.final_variance * share[1:] * (1 - kept))
            return np.stack([times[:-1], kept, 1 - kept, zeros, noise], axis=1)
        # The deviation is 0 at t = 1, where the state is the mean: the first step's limit keeps 0.
        kept = np.concatenate([[0.0], deviation[2:] / deviation[1:-1]])
        estimate = (1 - share[1:]) - kept * (1 - share[:-1])
        return np.stack([times[:-1], kept, estimate, share[1:] - kept * share[:-1], zeros], axis=1)
