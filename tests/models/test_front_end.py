import keras
import numpy as np
import pytest
import tensorflow as tf

from se_tf.models.unet.front_end import FrontEnd
from tests.helpers import hiss
from tests.signals import CLEAN, NOISY, pseudo_noise

front_end = FrontEnd()
Y = keras.ops.convert_to_tensor(NOISY[None], "float32")


def test_the_signals_are_those_of_the_golden_values():
    found = [pseudo_noise(11111)[0], CLEAN[1000], NOISY[1000], abs(NOISY).max(), CLEAN @ CLEAN]
    expected = [-0.50049531, -0.04468043, -0.01014176, 0.40863463, 258.844739]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "k, m, plain, compressed",
    [
        (0, 0, 0.384788, 0.204703),
        (4, 20, -17.342085 + 14.691270j, -1.200413 + 1.016924j),
        (100, 255, 0.390670 - 0.161507j, 0.198284 - 0.081973j),
        (255, 128, -0.368228, -0.200250),
    ],
)
def test_golden_spectra(k, m, plain, compressed):
    real, imaginary = front_end.stft(Y)
    assert complex(real[0, m, k], imaginary[0, m, k]) == pytest.approx(plain, rel=1e-4, abs=1e-4)
    found = complex(*front_end.to_spectrogram(Y)[0, k, m].numpy())
    assert found == pytest.approx(compressed, rel=1e-4, abs=1e-4)


def test_golden_mean_power():
    spectrogram = front_end.to_spectrogram(Y).numpy()
    assert spectrogram.shape == (1, 256, 256, 2)
    assert 2 * np.mean(spectrogram**2) == pytest.approx(0.06132906, rel=1e-4)


def test_golden_inverse():
    turned = front_end.to_spectrogram(Y).numpy()[..., ::-1] * np.float32([-1, 1])
    turned[:, 64:] = 0
    o = front_end.to_waveform(tf.constant(turned), len(NOISY)).numpy()[0]
    expected = [0.00387927, -0.0552133, -0.0168222, 260.2261]
    np.testing.assert_allclose([o[0], o[1000], o[-1], o @ o], expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("length", [1, 127, 128, 129, 510, 5000, 32640])
def test_round_trip_is_exact_at_any_length(length):
    samples = hiss(length, length)[None]
    back = front_end.to_waveform(front_end.to_spectrogram(tf.constant(samples)), length)
    np.testing.assert_allclose(back, samples, atol=1e-6)


@pytest.mark.parametrize("xla", [False, True])
def test_silence_has_finite_gradients(xla):
    @tf.function(jit_compile=xla, autograph=False)
    def gradient(samples):
        with tf.GradientTape() as tape:
            tape.watch(samples)
            back = front_end.to_waveform(front_end.to_spectrogram(samples), 1000)
        return back, tape.gradient(back, samples)

    back, slope = gradient(tf.zeros((1, 1000)))
    assert not back.numpy().any() and np.isfinite(slope).all()
