import numpy as np
import pytest

from se_tf.audio import resampling
from tests.helpers import level_db

RATES = [4000, 8000, 11025, 22050, 44100, 48000, 96000, 16001]


def tone(hz, rate):
    return np.sin(2 * np.pi * hz * np.arange(rate // 2) / rate + 1).astype(np.float32)[:, None]


@pytest.mark.parametrize("pair", [pair for r in RATES for pair in ((r, 16000), (16000, r))])
def test_tones_come_out_aligned_however_they_are_cut(pair):
    for hz in np.array([0.02, 0.45]) * min(pair):
        resampler, samples = resampling.start(*pair, 1), tone(hz, pair[0])
        cuts = np.sort(np.random.default_rng(0).integers(len(samples), size=60))
        parts = [resampler.resample_chunk(chunk) for chunk in np.split(samples, [0, 1, 2, *cuts])]
        found = np.concatenate([*parts, resampler.resample_chunk(samples[:0], True)])
        expected = tone(hz, pair[1])
        assert abs(len(found) - len(expected)) <= 2
        middle = slice(len(found) // 4, len(found) * 3 // 4)
        assert level_db(found[middle] - expected[middle]) < -60


@pytest.mark.parametrize("hz", [8050, 12000, 20000])
def test_nothing_above_8_khz_folds_down(hz):
    assert level_db(resampling.start(44100, 16000, 1).resample_chunk(tone(hz, 44100))[200:]) < -75


@pytest.mark.parametrize("hz", [4250, 5000, 7000])
def test_a_telephone_rate_folds_only_the_edge_of_its_band(hz):
    assert level_db(resampling.start(16000, 8000, 1).resample_chunk(tone(hz, 16000))[200:]) < -75
