"""Pipelines, models, reports and stored folders at rates other than 16 kHz."""

import json

import numpy as np
import pytest
import soundfile
import tensorflow as tf
from scipy import signal

import se_tf
from se_tf import audio, models
from se_tf.corpus.stores import band
from se_tf.models.unet.front_end import FrontEnd
from se_tf.pipeline.batches import Batches
from se_tf.scoring import metrics
from tests import helpers
from tests.helpers import QUICK, hiss, level_db, load_split, mixes, run_here, write
from tests.signals import CLEAN, ENHANCED, NOISY

RATES = (8000, 24000, 32000, 48000)
SPEECH = audio.read_mono(helpers.DATA / "pair.wav")


def share_above_db(samples, hz, rate_hz=48000):
    frequencies, power = signal.welch(samples, rate_hz, ("kaiser", 12), 2048)
    return 10 * np.log10(power[frequencies > hz].sum() / power.sum())


@pytest.mark.parametrize("rate_hz", RATES)
def test_mixes_have_the_rate_the_snr_and_100_ms_peaks(small, rate_hz):
    mix = se_tf.MixSettings(snr_db=(5, 5), audio_dbfs=(-20, -20), limit_audio_peak_dbfs=-21)
    options = {"mix": mix, "stratify_by": "none", "crop_seconds": 0, "model_rate_hz": rate_hz}
    data = se_tf.MixedBatches(small / "train.csv", small / "noise/train", **options)
    batch, block = next(data.epoch(0).as_numpy_iterator()), rate_hz // 10
    for clean, noisy, length, path in zip(
        *(batch[key] for key in ("clean", "noisy", "length", "wav_filename")), strict=True
    ):
        assert length == pytest.approx(soundfile.info(path.decode()).duration * rate_hz, abs=1)
        assert level_db(clean) - level_db(noisy - clean) == pytest.approx(5, abs=0.01)
        blocks = np.split(clean[:length], range(block, length, block))
        assert max(level_db(own + 1e-12) for own in blocks) == pytest.approx(-21, abs=0.01)


@pytest.mark.parametrize("recorded_hz", [8000, 11025, 16000])
@pytest.mark.parametrize("dbfs", [-20, -45])
def test_a_band_is_found_in_the_content_of_a_16_bit_file(recorded_hz, dbfs):
    wide = audio.resample(audio.resample(SPEECH, 16000, recorded_hz), recorded_hz, 48000)
    stored = np.round(wide / wide.std() * 10 ** (dbfs / 20) * 2**15) / 2**15
    assert 0.85 * recorded_hz / 2 < band.upper_edge_hz(stored, 48000) < 1.03 * recorded_hz / 2


def test_a_spectrum_that_only_falls_has_the_whole_band():
    falling = signal.lfilter([1], [1, -0.99], hiss(0, 48000))
    assert band.upper_edge_hz(falling, 48000) == band.upper_edge_hz(falling[:99], 48000) == 24000


@pytest.mark.parametrize("use", ["train", "dev"])
def test_noise_and_talkers_get_the_band_of_their_speech(tmp_path, use):
    write(tmp_path / "speech/narrow.wav", SPEECH[:24000])
    write(tmp_path / "speech/saved_wide.wav", audio.resample(SPEECH[:24000], 16000, 48000), 48000)
    write(tmp_path / "speech/wide.wav", hiss(0, 72000), 48000)
    noise, talker = (write(tmp_path / f"{n}.wav", hiss(n, 99000), 48000) for n in (1, 2))
    files = {"speech": tmp_path / "speech", "noise": noise, "talkers": talker}
    split = load_split(use, rate_hz=48000, **files)
    if use == "train":
        batches = helpers.training_batches(split, 3, "none", talker_snr_db=(5, 5))
    else:
        batches = Batches.for_evaluation(split, se_tf.MixSettings(talker_snr_db=(5, 5)), 0)
    for mix in mixes(batches):
        added = mix["noisy"] - mix["clean"]
        assert level_db(mix["clean"]) - level_db(added) == pytest.approx(mix["snr_db"], abs=0.01)
        if mix["wav_filename"].endswith("/wide.wav"):
            assert mix["speech_band_hz"] is None and share_above_db(added, 8200) > -2
        else:
            assert 7000 < mix["speech_band_hz"] <= 8000 and share_above_db(added, 8200) < -70
            assert share_above_db(added, 6000) > -9


@pytest.mark.parametrize("rate_hz", RATES)
def test_the_front_end_keeps_its_frames_and_a_tones_value(rate_hz):
    def tone_peak(rate_hz):
        tone = np.sin(2 * np.pi * 1003 * np.arange(rate_hz) / rate_hz, dtype=np.float32)[None]
        front_end = FrontEnd(rate_hz)
        spectrogram = front_end.to_spectrogram(tf.constant(tone))
        np.testing.assert_allclose(front_end.to_waveform(spectrogram, rate_hz), tone, atol=1e-4)
        assert spectrogram.shape == (1, 256 * rate_hz // 16000, 126, 2)
        return np.linalg.norm(spectrogram[0, 32, 60])

    assert tone_peak(rate_hz) == pytest.approx(tone_peak(16000), rel=0.02)


@pytest.mark.usefixtures("plain_kernels")
@pytest.mark.parametrize(
    ("name", "size", "rate_hz"),
    [("cr", "tiny", 8000), ("sb", "tiny", 24000), *(("light", "bands", hz) for hz in RATES)],
)
def test_models_work_at_other_rates(name, size, rate_hz):
    model = models.build(models.spec(name, size, rate_hz).updated({"sb_steps": 1}))
    noisy, clean = (tf.constant(x[None, :3001], tf.float32) for x in (NOISY, CLEAN))
    loss = model.example_losses(noisy, clean, tf.constant([3001]), tf.constant([[1, 2]]))
    assert model(noisy).shape == (1, 3001) and np.isfinite(loss).all()
    assert model.hop_samples == (name == "light") * rate_hz * 16 // 1000


@pytest.mark.parametrize("rate_hz", RATES)
def test_light_with_an_open_mask_keeps_the_whole_band(rate_hz):
    model, noisy = models.build(models.spec("light", "tiny", rate_hz)), hiss(0, (1, 5001))
    model.decoder.kernel.assign(0 * model.decoder.kernel)
    model.decoder.bias.assign(np.repeat([100.0, 0.0], model.bins))
    np.testing.assert_allclose(model(noisy), noisy, atol=1e-6)


def test_only_si_sdr_hears_above_8_khz():
    clean, enhanced = (audio.resample(x, 16000, 48000) for x in (CLEAN, ENHANCED))
    whistle = 0.02 * np.hanning(len(clean)) * np.sin(np.arange(len(clean)) * 2 * np.pi / 4)
    plain, found = (metrics.score(clean, x, rate_hz=48000) for x in (enhanced, enhanced + whistle))
    assert found.pop("si_sdr") < plain.pop("si_sdr") - 5
    assert found == pytest.approx(plain, abs=0.01)
    assert found == pytest.approx({"estoi": 0.990, "pesq": 2.36, "fwssnr": 21.03}, rel=0.03)


def test_a_run_keeps_its_rate(small, tmp_path, capsys):
    run = f"--checkpoint_dir={tmp_path}/run"
    flags = [f"--flagfile={small}/data.flags", *QUICK, run, "--max_steps=2", "--limit_test=1"]
    result = run_here(capsys, "train", *flags, "--model_rate_hz=48000", "--review_audio_steps=1")
    assert "Scored at 48000 Hz, except for ESTOI, PESQ, fwSSNR at 16000 Hz." in result.check().out
    assert (
        "--model_rate_hz was 48000 and is now 16000" in run_here(capsys, "train", *flags).refusal()
    )

    run_here(capsys, "evaluate", run, "--dev_files=", f"--report_dir={tmp_path}/report").check()
    first, again = (
        json.loads(path.read_text()) for path in sorted(tmp_path.rglob("report/summary.json"))
    )
    assert first["sample_rate_hz"] == first["metric_rates_hz"]["si_sdr"] == 48000
    assert first["metric_rates_hz"]["pesq"] == 16000 and first["sets"] == again["sets"]
    assert soundfile.info(tmp_path / "report/examples/test_0_enhanced.wav").samplerate == 48000

    enhancer = se_tf.Enhancer.load(tmp_path / "run")
    assert enhancer.model_rate_hz == 48000
    assert share_above_db(enhancer.enhance(hiss(0, 44100), 44100), 9000, 44100) > -6
    tuning = f"--flagfile={small}/data.flags", f"--load_checkpoint_dir={tmp_path}/run"
    assert "--model_rate_hz=48000" in run_here(capsys, "flags.py", *tuning).check().out


def test_an_export_is_run_at_the_rate_that_it_states(tmp_path):
    import onnx

    stored = helpers.ROOT / "tests/fixtures/release1/export"
    model = onnx.load(stored / "model.onnx")
    next(item for item in model.metadata_props if item.key == "sample_rate_hz").value = "32000"
    onnx.save(model, tmp_path / "model.onnx")
    found = se_tf.Enhancer.load(tmp_path).enhance(SPEECH, 32000)
    np.testing.assert_array_equal(found, se_tf.Enhancer.load(stored).enhance(SPEECH, 16000))
