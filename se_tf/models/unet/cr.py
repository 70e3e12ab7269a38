"""Complex regression: one pass of NCSN++M from the noisy spectrogram to the clean one."""

from collections.abc import Sequence

from keras import ops

from se_tf.models.base import Model, Tensor, valid_mean
from se_tf.models.unet import front_end
from se_tf.models.unet.ncsnpp import PIECE_SAMPLES, NCSNpp

RECIPE = {
    "sizes": {
        "paper": {"widths": [128, 128, 256, 256, 256], "blocks": 3},
        "small": {"widths": [32, 32, 64, 64, 64], "blocks": 2},
        "tiny": {"widths": [16, 16, 32, 32, 32], "blocks": 1},
    },
    "xla_on": ["gpu"],
    "cpu_part_seconds": {"paper": 2.1, "small": 4.2, "tiny": 8.4},
}


class ComplexRegression(Model):
    def __init__(self, widths: Sequence[int], blocks: int, seed: int, policy: str) -> None:
        super().__init__()
        self.network = NCSNpp(2, widths, blocks, timed=False, seed=seed, policy=policy)
        self.piece_samples = PIECE_SAMPLES

    def _normalised_estimate(self, noisy: Tensor) -> Tensor:
        spectrogram = front_end.to_spectrogram(front_end.normalised(noisy, noisy))
        return front_end.to_waveform(self.network(spectrogram), ops.shape(noisy)[1])

    def call(self, noisy: Tensor) -> Tensor:
        return self._normalised_estimate(noisy) * front_end.peak(noisy)

    def example_losses(
        self, noisy: Tensor, clean: Tensor, lengths: Tensor, seeds: Tensor
    ) -> Tensor:
        error = self._normalised_estimate(noisy) - front_end.normalised(clean, noisy)
        return valid_mean(ops.square(error), lengths)


MODEL = ComplexRegression
