"""Complex regression: one pass of NCSN++M from the noisy spectrogram to the clean one."""

from collections.abc import Sequence

from keras import ops

from se_tf.models.base import Model, Tensor, valid_mean
from se_tf.models.unet import front_end
from se_tf.models.unet.ncsnpp import PIECE_HOPS, NCSNpp


class ComplexRegression(Model):
    _names_its_layers = True

    def __init__(
        self, widths: Sequence[int], blocks: int, rate_hz: int, seed: int, policy: str
    ) -> None:
        super().__init__(rate_hz)
        self.front_end = front_end.FrontEnd(rate_hz)
        self.network = NCSNpp(2, widths, blocks, timed=False, seed=seed, policy=policy)
        self.piece_samples = PIECE_HOPS * self.front_end.hop_samples

    def _normalised_estimate(self, noisy: Tensor) -> Tensor:
        spectrogram = self.front_end.to_spectrogram(front_end.normalised(noisy, noisy))
        return self.front_end.to_waveform(self.network(spectrogram), ops.shape(noisy)[1])

    def call(self, noisy: Tensor) -> Tensor:
        return self._normalised_estimate(noisy) * front_end.peak(noisy)

    def example_losses(
        self, noisy: Tensor, clean: Tensor, lengths: Tensor, seeds: Tensor
    ) -> Tensor:
        error = self._normalised_estimate(noisy) - front_end.normalised(clean, noisy)
        return valid_mean(ops.square(error), lengths)
