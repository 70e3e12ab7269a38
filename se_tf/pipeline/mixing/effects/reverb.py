"""A room, from an impulse response. The target stays dry, and aligned with the direct sound."""

from collections.abc import Mapping
from typing import Any, ClassVar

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


class Reverb(Effect):
    signals = ("noisy_speech",)
    splits: ClassVar[tuple[str, ...]] = SPLITS
    columns: ClassVar[tuple[str, ...]] = ("impulse_response_filename",)
    probability = probability_of("examples that get an impulse response", 0.5)
    order, chance_stream = 30, "reverberant"
    longest_seconds = 4

    @classmethod
    def is_on(cls, values: Mapping[str, Any], files: Sources | Split) -> bool:
        return bool(values["probability"] and files.impulse_responses)

    def draw(self, draws: EffectDraws) -> Drawn:
        responses = self.split.impulse_responses
        files = draws.draws.shuffled("room", len(responses), draws.count)
        onsets = responses.onsets[files]
        longest = self.longest_seconds * self.rate_hz
        lengths = np.minimum(responses.lengths[files] - onsets, longest)
        return {"file": files, "offset": onsets, "length": lengths}

    def apply(self, audio: Tensor, lengths: Tensor, drawn: Drawn) -> Tensor:
        """Each response starts at its direct sound, which gets a gain of 1."""
        import tensorflow as tf

        from se_tf.pipeline.mixing.convolution import convolve

        window = drawn["file"], drawn["offset"], drawn["length"]
        responses = tf.stack(self.windows("impulse_responses").pieces(*window))
        responses = tf.math.divide_no_nan(responses, responses[:, :1])
        return convolve(audio, self.shaped(responses, drawn), lengths)

    def shaped(self, responses: Tensor, drawn: Drawn) -> Tensor:
        return responses

    def describe(self, drawn: Drawn) -> Mapping[str, object]:
        return {self.columns[0]: str(self.split.impulse_responses.entries[drawn["file"]].path)}


register_effect("reverb", Reverb)
