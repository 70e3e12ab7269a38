"""`link_channels` gives all channels one gain."""

import numpy as np
import pytest

import se_tf
from se_tf import audio
from se_tf.scoring.metrics.si_sdr import si_sdr_db
from tests import helpers

CLEAN, NOISE = audio.read_channels(helpers.DATA / "pair.wav")[0].T


@pytest.fixture(scope="module")
def enhancer():
    return se_tf.Enhancer.load()


def test_an_off_centre_voice_stays_in_place(enhancer):
    voice = np.outer(CLEAN, [1, 0.25])
    noisy = voice + np.stack([NOISE, NOISE[::-1]], 1) * CLEAN.std() / NOISE.std() * 0.25

    def energies_db(x):
        return 10 * np.log10(np.square(x).reshape(-1, 1600, 2).sum(axis=1) + 1e-12)

    def share_off(x):
        loud = energies_db(voice)[:, 0] > energies_db(voice).max() - 15
        return np.mean(np.abs(energies_db(x)[loud] @ [1, -1] - 12) > 3)

    linked = enhancer.enhance(noisy, 16000, link_channels=True)
    assert share_off(linked) < 0.05 < share_off(noisy)
    assert si_sdr_db(CLEAN, linked[:, 0]) > si_sdr_db(CLEAN, noisy[:, 0]) + 2


@pytest.mark.parametrize("gains", [(1, 1), (1, -1), (0, 1), (1, 0.1, -0.5)])
def test_copies_of_one_signal_get_its_own_result(enhancer, gains):
    noisy = (CLEAN + NOISE)[:20000]
    found = enhancer.enhance(np.outer(noisy, gains), 16000, link_channels=True)
    np.testing.assert_allclose(found, np.outer(enhancer.enhance(noisy, 16000), gains), atol=2e-4)


@pytest.mark.parametrize("seed", range(6))
def test_chunks_of_any_size_give_the_whole_result(enhancer, seed):
    rng = np.random.default_rng(seed)
    rate, length = rng.choice([8000, 16000, 44100]), int(10 ** rng.uniform(0, 4.5))
    noisy, stream = helpers.hiss(seed, (length, 2)), enhancer.stream(rate, link_channels=True)
    expected = enhancer.enhance(noisy, rate, link_channels=True)
    chunks = np.split(noisy, np.sort(rng.integers(length + 1, size=20)))
    found = np.concatenate([*map(stream.process, chunks), stream.flush()])
    assert found.shape == noisy.shape
    np.testing.assert_allclose(found, expected, atol=1e-5)
