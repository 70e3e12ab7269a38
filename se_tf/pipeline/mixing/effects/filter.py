"""A random second-order filter, as another microphone."""

from collections.abc import Mapping

from se_tf.pipeline.mixing.effects.base import (
    Drawn,
    Effect,
    EffectDraws,
    Tensor,
    probability_of,
    register_effect,
)

_BOUNDS = (-0.375, 0.375)  # Coefficients this small are always stable.
_TAPS = 128  # The slowest pole that is drawn, at radius 0.83, has decayed by 200 dB.


class Filter(Effect):
    signals = ("speech", "noise", "talker")
    columns = ("filter",)
    probability = probability_of("training signals that get a random filter")
    order, draws_for_each_signal, chance_stream = 10, True, "filtered"

    def draw(self, draws: EffectDraws) -> Drawn:
        return {"coefficients": draws.uniform("filter", _BOUNDS, 4)}

    def apply(self, audio: Tensor, lengths: Tensor, drawn: Drawn) -> Tensor:
        """(1 + b1/z + b2/z²) / (1 + a1/z + a2/z²), from the coefficients in that order."""
        import tensorflow as tf

        from se_tf.pipeline.mixing.convolution import convolve

        ones = tf.ones_like(drawn["coefficients"][:, :1])
        numerator, denominator = (
            tf.signal.rfft(tf.concat([ones, pair], -1), [_TAPS])
            for pair in tf.split(drawn["coefficients"], 2, axis=-1)
        )
        return convolve(audio, tf.signal.irfft(numerator / denominator, [_TAPS]), lengths)

    def describe(self, drawn: Drawn) -> Mapping[str, object]:
        text = "b1={:.7g} b2={:.7g} a1={:.7g} a2={:.7g}"
        return {"filter": text.format(*drawn["coefficients"])}


register_effect("filter", Filter)
