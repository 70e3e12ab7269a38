"""RNNoise and noisereduce, as functions of 16 kHz audio whose output is aligned with the input."""

import ctypes
import importlib.util
from pathlib import Path

import numpy as np

from se_tf import audio

RNNOISE_HZ, RNNOISE_FRAME = 48000, 480
_RNNOISE_DELAY = 2 * RNNOISE_FRAME


class RNNoise:
    """The C library inside pyrnnoise, called directly so that no wrapper slows it."""

    def __init__(self) -> None:
        package = importlib.util.find_spec("pyrnnoise")
        assert package and package.origin
        self._library = library = ctypes.CDLL(str(Path(package.origin).with_name("librnnoise.so")))
        library.rnnoise_create.restype = ctypes.c_void_p
        library.rnnoise_create.argtypes = library.rnnoise_destroy.argtypes = [ctypes.c_void_p]
        library.rnnoise_process_frame.argtypes = [ctypes.c_void_p] * 3

    def at_its_own_rate(self, samples: np.ndarray) -> np.ndarray:
        padding = _RNNOISE_DELAY + -len(samples) % RNNOISE_FRAME
        frames = np.pad(samples * 32768, (0, padding)).astype(np.float32)
        state, first = self._library.rnnoise_create(None), frames.ctypes.data
        for address in range(first, first + frames.nbytes, RNNOISE_FRAME * frames.itemsize):
            self._library.rnnoise_process_frame(state, address, address)
        self._library.rnnoise_destroy(state)
        return frames[_RNNOISE_DELAY : _RNNOISE_DELAY + len(samples)] / 32768

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        enhanced = self.at_its_own_rate(audio.resample(samples, 16000, RNNOISE_HZ))
        return audio.resample(enhanced, RNNOISE_HZ, 16000)[: len(samples)]


def noisereduce(samples: np.ndarray) -> np.ndarray:
    """With its defaults: non-stationary spectral gating."""
    from noisereduce import reduce_noise

    return reduce_noise(samples, 16000)
