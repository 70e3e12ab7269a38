"""What the enhancer needs of a trained network, whichever runtime computes it."""

from typing import Any, Protocol

import numpy as np


class Network(Protocol):
    """Samples are float32 [samples] at `rate_hz`."""

    rate_hz: int
    hop_samples: int  # 0 unless it is causal.
    delay_samples: int
    piece_samples: int  # How much of a long signal to run at once.
    uses_one_core: bool  # Then several channels are worth running side by side.

    def initial_state(self) -> Any: ...

    def run(self, samples: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        """A causal network takes whole hops and lags by its delay; the others keep no state."""
        ...
