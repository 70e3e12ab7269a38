"""Gives an example's noises and talkers no more band than its speech has.

Otherwise speech that was recorded at a lower rate would teach the model that all of the top band
is noise. At 16 kHz, dev and test mixes are left as they are, so that all reports compare.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from se_tf.corpus.settings import SPLITS, Sources
from se_tf.corpus.splits import Split
from se_tf.pipeline.mixing.convolution import band_passed
from se_tf.pipeline.mixing.effects.base import Drawn, Effect, EffectDraws, Tensor
from se_tf.util.rates import DEFAULT_RATE_HZ

_WHOLE_BAND = 0.47  # Of the sample rate. Resampling alone takes off what is above this.
_WIDE_BAND_HZ = 6800  # At 16 kHz, codecs end much ordinary speech a little above this.


class SameBand(Effect):
    signals = ("noise", "talker")
    splits = SPLITS
    columns = ("speech_band_hz",)
    probability = None

    @classmethod
    def splits_at(cls, rate_hz: int) -> tuple[str, ...]:
        return ("train",) if rate_hz == DEFAULT_RATE_HZ else cls.splits

    @classmethod
    def is_on(cls, values: Mapping[str, Any], files: Sources | Split) -> bool:
        if not isinstance(files, Split):
            return False
        return files.rate_hz != DEFAULT_RATE_HZ or min(files.speech.bands_hz) < _WIDE_BAND_HZ

    def choose(self, draws: EffectDraws) -> np.ndarray:
        if self.rate_hz == DEFAULT_RATE_HZ:
            return draws.band_hz < _WIDE_BAND_HZ
        return draws.band_hz < _WHOLE_BAND * self.rate_hz

    def draw(self, draws: EffectDraws) -> Drawn:
        return {"speech_band_hz": draws.band_hz}

    def apply(self, audio: Tensor, lengths: Tensor, drawn: Drawn) -> Tensor:
        high_hz = drawn["speech_band_hz"]
        return band_passed(audio, 0 * high_hz, high_hz, lengths, self.rate_hz)
