"""Feeds one channel to a network as it arrives. What comes out is aligned with what went in."""

import numpy as np

from se_tf.inference.network import Network

WHOLE_SECONDS = 30  # An utterance is never cut, so that scores are the paper's.
_OVERLAP_SECONDS = 0.5
_NOTHING = np.zeros(0, np.float32)


class CausalChannel:
    """For a causal network. After the `last` samples it may return a few too many."""

    def __init__(self, network: Network) -> None:
        self._network, self._state = network, network.initial_state()
        self._waiting, self._lag = _NOTHING, network.delay_samples

    def push(self, samples: np.ndarray, last: bool) -> np.ndarray:
        network, outputs = self._network, [_NOTHING]
        samples = np.concatenate([self._waiting, samples])
        if last:
            samples = np.pad(samples, (0, network.delay_samples + network.hop_samples - 1))
        ready = len(samples) - len(samples) % network.hop_samples
        size = network.piece_samples - network.piece_samples % network.hop_samples
        for start in range(0, ready, size):
            output, self._state = network.run(
                samples[start : min(start + size, ready)], self._state
            )
            outputs.append(output)
        output = np.concatenate(outputs)[self._lag :]
        self._waiting, self._lag = samples[ready:], max(self._lag - ready, 0)
        return output


class PiecewiseChannel:
    """For a network that looks ahead. A long signal is run in pieces that fade into each other."""

    def __init__(self, network: Network) -> None:
        self._network, self._waiting, self._fading = network, _NOTHING, _NOTHING
        overlap = min(round(_OVERLAP_SECONDS * network.rate_hz), network.piece_samples // 2)
        self._fade_in = np.sin(np.linspace(0, np.pi / 2, overlap, dtype=np.float32)) ** 2

    def push(self, samples: np.ndarray, last: bool) -> np.ndarray:
        self._waiting = np.concatenate([self._waiting, samples])
        size, outputs = self._network.piece_samples, [_NOTHING]
        whole, overlap = max(WHOLE_SECONDS * self._network.rate_hz, size), len(self._fade_in)
        while len(self._waiting) > (size if len(self._fading) else whole):
            output, self._fading = np.split(self._run(self._waiting[:size]), [-overlap])
            outputs.append(output)
            self._waiting = self._waiting[len(output) :]
        if last and len(self._waiting):
            outputs.append(self._run(self._waiting))
        return np.concatenate(outputs)

    def _run(self, piece: np.ndarray) -> np.ndarray:
        output = self._network.run(piece, None)[0].copy()
        if len(self._fading):
            start = output[: len(self._fade_in)]
            start[:] = self._fading + self._fade_in * (start - self._fading)
        return output
