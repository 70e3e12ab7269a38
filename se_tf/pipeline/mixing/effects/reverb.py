"""A room, from an impulse response. The target stays dry, and aligned with the direct sound."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from se_tf.corpus.settings import SPLITS, Sources
from se_tf.corpus.splits import Split
from se_tf.pipeline.mixing.effects.base import (
    Drawn,
    Effect,
    EffectDraws,
    Tensor,
    probability_of,
    register_effect,
)

_MAX_RESPONSE_SECONDS = 4


class Reverb(Effect):
    signals = ("noisy_speech",)
    splits = SPLITS
    columns = ("impulse_response_filename",)
    probability = probability_of("examples that get an impulse response", 0.5)
    order, chance_stream = 30, "reverberant"

    @classmethod
    def is_on(cls, values: Mapping[str, Any], files: Sources | Split) -> bool:
        return bool(values["probability"] and files.impulse_responses)

    def draw(self, draws: EffectDraws) -> Drawn:
        responses = self.split.impulse_responses
        files = draws.draws.shuffled("room", len(responses), draws.count)
        onsets = responses.onsets[files]
        longest = _MAX_RESPONSE_SECONDS * self.rate_hz
        lengths = np.minimum(responses.lengths[files] - onsets, longest)
        return {"file": files, "offset": onsets, "length": lengths}

    @functools.cached_property
    def _windows(self) -> Any:
        import tensorflow as tf

        from se_tf.pipeline.windows import Windows

        with tf.init_scope():
            return Windows(self.split.impulse_responses)

    def apply(self, audio: Tensor, lengths: Tensor, drawn: Drawn) -> Tensor:
        """Each response starts at its direct sound, which gets a gain of 1."""
        import tensorflow as tf

        from se_tf.pipeline.mixing.convolution import convolve

        sizes = drawn["length"] * tf.cast(drawn["chosen"], tf.int64)
        width = tf.maximum(tf.reduce_max(sizes), 1)
        responses = tf.stack(self._windows.read(drawn["file"], drawn["offset"], sizes, width))
        return convolve(audio, tf.math.divide_no_nan(responses, responses[:, :1]), lengths)

    def describe(self, drawn: Drawn) -> Mapping[str, object]:
        return {self.columns[0]: str(self.split.impulse_responses.entries[drawn["file"]].path)}


register_effect("reverb", Reverb)
