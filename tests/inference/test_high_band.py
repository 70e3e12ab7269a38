"""What lies above a 16 kHz model's band follows the model's gain at the top of its own."""

import numpy as np
import pytest
from scipy import signal

import se_tf
from se_tf import audio
from tests import helpers
from tests.helpers import hiss, level_db, run_here, write


class Scaling:
    """A network that multiplies each sample by a function of its time."""

    rate_hz, delay_samples, uses_one_core = 16000, 0, False

    def __init__(self, gain, hop_samples=256):
        self.gain, self.hop_samples, self.piece_samples = gain, hop_samples, 32768

    def initial_state(self):
        return 0

    def run(self, samples, done):
        seconds = ((done or 0) + np.arange(len(samples))) / self.rate_hz
        return (samples * self.gain(seconds)).astype(np.float32), (done or 0) + len(samples)


def above(x, rate_hz, hz=8200):
    return signal.sosfiltfilt(signal.butter(16, hz, "high", fs=rate_hz, output="sos"), x)


@pytest.mark.parametrize("hop_samples", [256, 0], ids=["causal", "looking ahead"])
@pytest.mark.parametrize("rate_hz", [22050, 44100, 48000, 96000])
@pytest.mark.parametrize("gain", [1, 0.1])
def test_a_plain_gain_holds_for_the_whole_band(gain, rate_hz, hop_samples):
    noisy = hiss(0, (rate_hz, 2))
    output = se_tf.Enhancer(Scaling(lambda _: gain, hop_samples)).enhance(noisy, rate_hz)
    np.testing.assert_allclose(output[100:], gain * noisy[100:], atol=1e-5)


def test_the_band_closes_and_opens_within_20_ms_of_the_model():
    noisy = hiss(0, 48000)
    gate = Scaling(lambda seconds: np.where((seconds > 0.3) & (seconds < 0.6), 0.01, 1))
    before, after = (above(x, 48000) for x in (noisy, se_tf.Enhancer(gate).enhance(noisy, 48000)))
    for start_ms, end_ms, db in (10, 295, 0), (320, 595, -40), (620, 990, 0):
        part = slice(48 * start_ms, 48 * end_ms)
        assert level_db(after[part]) - level_db(before[part]) == pytest.approx(db, abs=0.5)


@pytest.mark.parametrize("seed", range(6))
def test_it_streams_within_40_ms(seed):
    rng, enhancer = np.random.default_rng(seed), se_tf.Enhancer(Scaling(lambda t: np.sin(9 * t)))
    rate_hz = [22050, 44100, 48000][seed % 3]
    noisy, stream, parts, behind = hiss(seed, 20000), enhancer.stream(rate_hz), [], 0
    for chunk in np.split(noisy, np.sort(rng.integers(len(noisy), size=300))):
        parts.append(stream.process(chunk))
        behind += len(chunk) - len(parts[-1])
        assert behind <= (0.040 - 0.016) * rate_hz  # This network lacks light's delay of a hop.
    found = np.concatenate([*parts, stream.flush()])
    np.testing.assert_allclose(found, enhancer.enhance(noisy, rate_hz), atol=1e-5)


@pytest.mark.parametrize("model", ["shipped", helpers.ROOT / "tests/fixtures/release1/export"])
def test_a_flag_removes_the_band(tmp_path, capsys, model):
    clean = audio.resample(audio.read_mono(helpers.DATA / "pair.wav"), 16000, 48000)
    source = write(tmp_path / "in.wav", clean + clean * hiss(0, len(clean), 0.3), 48000)
    levels = []
    for flag in "--keep_high_band", "--nokeep_high_band":
        flags = [f"--input={source}", f"--output={tmp_path}/out.wav", f"--checkpoint_dir={model}"]
        run_here(capsys, "enhance", *flags, flag, "--overwrite").check()
        levels.append(level_db(above(audio.read_mono(tmp_path / "out.wav", 48000), 48000, 10000)))
    assert levels[0] > levels[1] + 30
