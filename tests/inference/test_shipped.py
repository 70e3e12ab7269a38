"""The shipped model, on audio that it never heard."""

import numpy as np
import pytest

import se_tf
from benchmarks.denoiser import compare
from se_tf import audio
from se_tf.models import checkpoints
from se_tf.scoring import metrics
from se_tf.scoring.metrics.pesq import pesq
from se_tf.scoring.metrics.si_sdr import si_sdr_db
from tests import helpers
from tests.helpers import hiss, level_db


@pytest.fixture(scope="module")
def enhancer():
    return se_tf.Enhancer.load()


@pytest.fixture(scope="module")
def pair():
    """Speech, and the same in a crowd at 5 dB."""
    clean, noise = audio.read_channels(helpers.DATA / "pair.wav")[0].T
    return clean, clean + noise * 10 ** ((level_db(clean) - level_db(noise) - 5) / 20)


def test_it_removes_noise_and_spares_clean_speech(enhancer, pair):
    clean, noisy = pair
    before, after = (metrics.score(clean, x) for x in (noisy, enhancer.enhance(noisy, 16000)))
    assert after["si_sdr"] > before["si_sdr"] + 4 and after["pesq"] > before["pesq"] + 0.2
    assert after["estoi"] > before["estoi"]
    assert pesq(clean, enhancer.enhance(clean, 16000), 16000) >= 4


def test_a_telephone_recording_gains_about_what_its_band_does_in_a_wide_one(enhancer, pair):
    clean, noisy, wide = (
        audio.resample(x, 16000, 8000) for x in (*pair, enhancer.enhance(pair[1], 16000))
    )
    narrow = enhancer.enhance(noisy, 8000)
    assert si_sdr_db(clean, narrow) > si_sdr_db(clean, wide) - 0.5


@pytest.mark.parametrize("gain", [1e-3, 0.03, 32768])
def test_the_level_makes_no_difference(enhancer, pair, gain):
    usual = enhancer.enhance(pair[1], 16000)
    assert level_db(enhancer.enhance(gain * pair[1], 16000) / gain - usual) < level_db(usual) - 40


def test_silence_stays_silent_and_does_no_harm_afterwards(enhancer, pair):
    clean, noisy = pair
    output = enhancer.enhance(np.pad(noisy, (160000, 0)), 16000)
    assert not output[:159000].any()
    usual = si_sdr_db(clean, enhancer.enhance(noisy, 16000))
    assert si_sdr_db(clean, output[160000:]) > usual - 1


@pytest.mark.parametrize("name", checkpoints.SHIPPED_FOLDERS)
@pytest.mark.parametrize("rate_hz", [16000, 48000])
@pytest.mark.parametrize("dither", [0, 1e-3])
def test_noise_that_follows_silence_goes_within_half_a_second(pair, name, rate_hz, dither):
    enhancer, crowd = se_tf.Enhancer.load(name), audio.resample(pair[1] - pair[0], 16000, rate_hz)
    for noise in crowd, hiss(0, len(crowd)):
        noisy = np.concatenate([dither * noise, noise])
        output = enhancer.enhance(noisy, rate_hz)[len(noise) :]
        assert level_db(output[rate_hz // 2 :]) < level_db(noise) - 20


@pytest.mark.parametrize("name", checkpoints.SHIPPED_FOLDERS)
@pytest.mark.parametrize("snr_db", [0, 15])
def test_hiss_above_8_khz_is_25_db_down_in_pauses(pair, name, snr_db):
    clean = np.tile(np.pad(audio.resample(pair[0], 16000, 48000), 24000), 2)
    noise = hiss(0, len(clean))
    noisy = clean + noise * 10 ** ((level_db(clean) - level_db(noise) - snr_db) / 20)
    output = se_tf.Enhancer.load(name).enhance(noisy, 48000)
    assert compare.high_band_scores(clean, noisy, output, 48000)["8-20 kHz: pauses, dB"] < -25


def test_it_is_as_good_after_minutes(enhancer, pair):
    clean, noisy = pair
    first, *_, last = enhancer.enhance(np.tile(noisy, 45), 16000).reshape(45, -1)
    assert si_sdr_db(clean, last) > si_sdr_db(clean, first) - 0.5


def test_it_looks_no_more_than_32_ms_ahead(enhancer, pair):
    changed = np.concatenate([pair[1][:20000], hiss(0, 44000)])
    difference = enhancer.enhance(changed, 16000) - enhancer.enhance(pair[1], 16000)
    assert not difference[: 20000 - 512].any() and difference[20000:].all()


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_an_export_with_4_kb_overwritten_is_refused(tmp_path, share):
    content = bytearray((checkpoints.SHIPPED / "model.onnx").read_bytes())
    start = int(share * len(content))
    content[start : start + 4096] = bytes(4096)
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(se_tf.InputError, match="damaged"):
        se_tf.Enhancer.load(tmp_path)


def test_the_files_are_small():
    assert sum(path.stat().st_size for path in checkpoints.SHIPPED.rglob("*.*")) < 16_000_000


@pytest.mark.parametrize("rate_hz", [16000, 48000])
@pytest.mark.parametrize("name", checkpoints.SHIPPED_FOLDERS)
def test_each_folder_holds_one_model(name, rate_hz, pair):
    from se_tf.inference import keras_network

    folder = checkpoints.CheckpointFolder(checkpoints.SHIPPED_FOLDERS[name])
    model = keras_network.restore(folder, folder.read_spec().at(rate_hz), folder.read_weights()[0])
    noisy = pair[1][16000:24000]
    found = se_tf.Enhancer.load(name).enhance(noisy, rate_hz)
    np.testing.assert_allclose(found, model(noisy[None])[0], atol=1e-5)
    assert model.parameter_count() < 1e6


def test_looking_ahead_does_better_and_its_pieces_leave_no_seams(enhancer, pair):
    clean, noisy = pair
    offline = se_tf.Enhancer.load("shipped-offline")
    causal, ahead = (metrics.score(clean, own.enhance(noisy, 16000)) for own in (enhancer, offline))
    assert all(ahead[name] > causal[name] for name in ("pesq", "estoi", "si_sdr"))
    # The input repeats, so each repeat should come out the same, with a seam in it or without.
    repeats = offline.enhance(np.tile(noisy, 16), 16000).reshape(16, -1)[1:-1]
    usual = np.median(repeats, axis=0)
    assert max(map(level_db, (repeats - usual).reshape(-1, 1600) + 1e-9)) < level_db(usual) - 15


@pytest.mark.parametrize("seed", range(12))
def test_chunks_of_any_size_give_the_whole_result(enhancer, seed):
    rng = np.random.default_rng(seed)
    rate, length = rng.choice([8000, 16000, 22050, 44100, 48000]), int(10 ** rng.uniform(0, 4.7))
    shape = (length, *[(), (1,), (3,)][seed % 3])
    noisy, limit = hiss(seed, shape), {"attenuation_limit_db": [None, 12][seed % 2]}
    stream, expected = enhancer.stream(rate, **limit), enhancer.enhance(noisy, rate, **limit)
    assert expected.shape == shape and expected.dtype == np.float32
    for _ in range(2):  # A flushed stream starts anew.
        chunks = np.split(noisy, np.sort(rng.integers(length + 1, size=40)))
        found = np.concatenate([*map(stream.process, chunks), stream.flush()])
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("rate", "ms"), [(16000, 32), (4000, 48), *((rate, 40) for rate in (8000, 11025, 44100, 48000))]
)
def test_how_far_a_stream_is_behind(enhancer, rate, ms):
    stream, behind = enhancer.stream(rate), 0
    for chunk in hiss(0, 7 * 700).reshape(-1, 7):
        behind += len(chunk) - len(stream.process(chunk))
        assert behind <= rate * ms / 1000


def test_channels_do_not_touch_each_other(enhancer, pair):
    both = enhancer.enhance(np.stack([pair[1], 0 * pair[1]], axis=1), 44100)
    np.testing.assert_allclose(both[:, 0], enhancer.enhance(pair[1], 44100), atol=1e-5)
    assert not both[:, 1].any()


@pytest.mark.parametrize("rate", [16000, 48000])
@pytest.mark.parametrize("limit_db", [0, 6, 12])
def test_noise_is_turned_down_by_the_limit(enhancer, rate, limit_db):
    noise = hiss(0, 3 * rate)
    output = enhancer.enhance(noise, rate, attenuation_limit_db=limit_db)
    assert level_db(noise[rate:]) - level_db(output[rate:]) == pytest.approx(limit_db, abs=0.7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: e.enhance(np.zeros(9, np.int16), 16000), "finite floats"),
        (lambda e: e.enhance(np.array([np.nan]), 16000), "finite floats"),
        (lambda e: e.enhance(np.zeros((2, 900)), 16000), "Transpose"),
        (lambda e: e.stream(16), "sample_rate_hz=16"),
        (lambda e: e.stream(16000, attenuation_limit_db=-6), "at least 0"),
        (lambda e: list(map(e.stream(16000).process, [np.zeros(9), np.zeros((9, 2))])), "channels"),
    ],
)
def test_bad_arguments_are_named(enhancer, call, message):
    with pytest.raises(se_tf.InputError, match=message):
        call(enhancer)


def test_the_readmes_example_enhances_an_array(pair, tmp_path, monkeypatch):
    example = (helpers.ROOT / "README.md").read_text().split("```python\n")[1].split("```")[0]
    helpers.write(tmp_path / "noisy.wav", pair[1])
    monkeypatch.chdir(tmp_path)
    exec(example, names := {})
    assert si_sdr_db(pair[0], names["clean"]) > 9


def test_a_thread_that_outlives_the_main_one_enhances_stereo():
    script = """
import threading, numpy, se_tf
enhancer = se_tf.Enhancer.load()
def work():
    threading.main_thread().join()
    print(enhancer.enhance(numpy.ones((20000, 2)), 16000).shape)
threading.Thread(target=work).start()
"""
    assert helpers.run("-c", script).out == "(20000, 2)\n"
