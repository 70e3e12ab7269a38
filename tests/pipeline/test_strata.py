import math
import shutil

import numpy as np
import pytest
from scipy import signal

import se_tf
from se_tf.corpus import features
from se_tf.corpus.features import praat
from se_tf.pipeline.sampling import strata
from se_tf.pipeline.sampling.settings import BatchSettings
from se_tf.util import workers
from tests.helpers import hiss, load_split, write
from tests.signals import CLEAN

GOLDEN_VALUES = [5, 1, 3, 3, 3, 9, math.nan, 7, 2, 8]


@pytest.mark.parametrize("scale", [1, 0.01])
def test_golden_features(scale):
    values = praat.measure(scale * CLEAN)
    assert values["f0_std"] == pytest.approx(14.11, abs=0.05)
    assert values["f3_mean"] == pytest.approx(2412.8, abs=2)


def test_a_synthetic_vowel_has_the_features_that_it_was_made_with():
    vowel = (np.arange(16000) % 128 == 0).astype(float)  # 125 Hz.
    vowel = signal.lfilter([1], [1, -0.95], vowel - vowel.mean())
    for hz in (500, 1500, 2500, 3500, 4500):
        radius = np.exp(-np.pi * 60 / 16000)
        vowel = signal.lfilter(
            [1], [1, -2 * radius * np.cos(2 * np.pi * hz / 16000), radius**2], vowel
        )
    vowel *= 0.02 / vowel.std()  # 60 dB above Praat's 20 µPa.
    values = praat.measure(vowel, praat.FEATURES)
    expected = {"f0_mean": 125, "f1_mean": 500, "f2_mean": 1500, "f3_mean": 2500}
    assert {name: values[name] for name in expected} == pytest.approx(expected, rel=0.03)
    assert values["loudness"] == pytest.approx(60, abs=0.1)
    breathy = praat.measure(vowel + hiss(0, 16000, 0.002), ["harmonicity"])
    assert breathy["harmonicity"] == pytest.approx(20, abs=1) and values["harmonicity"] > 30
    assert not np.isnan(praat.measure(vowel[:1300], praat.FEATURES)["f0_mean"])


@pytest.mark.parametrize("samples", [CLEAN[:639], CLEAN[:640], hiss(0, 16000), np.zeros(16000)])
def test_short_or_unvoiced_audio_has_no_value(samples):
    assert np.isnan(list(praat.measure(samples, praat.FEATURES).values())).all()


def test_features_are_cached_until_the_file_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    measured = []

    def in_this_process(function, jobs, on_crash):
        for job in jobs:
            measured.extend(path.name for path in job)
            yield function(*job)

    monkeypatch.setattr(workers, "map_in_processes", in_this_process)
    write(tmp_path / "a/voiced.wav", CLEAN)
    write(tmp_path / "a/unvoiced.wav", hiss(0, 8000))
    first = features.values_of(load_split(speech=tmp_path / "a").speech, "f3_mean")
    shutil.move(tmp_path / "a", tmp_path / "b")
    again = features.values_of(load_split(speech=tmp_path / "b").speech, "F3_mean")
    np.testing.assert_array_equal(first, again)
    assert np.isnan(first[0]) and measured == ["unvoiced.wav", "voiced.wav"]
    write(tmp_path / "b/unvoiced.wav", CLEAN[:8000])
    assert np.isfinite(features.values_of(load_split(speech=tmp_path / "b").speech, "f0_std")).all()
    assert measured[2:] == ["unvoiced.wav"]


def test_golden_groups():
    sampler = se_tf.StratifiedSampler(GOLDEN_VALUES, batch_size=4)
    assert sampler.quantiles.tolist() == [2, 0, 0, 1, 1, 3, 1, 2, 0, 3]
    assert sampler.boundaries.tolist() == [3, 3, 7]
    assert len(sampler.epoch(0)) == len(list(sampler.epoch(0))) == 2


@pytest.mark.parametrize("seed", range(12))
def test_every_batch_has_equal_shares_and_no_row_repeats(seed):
    generator = np.random.default_rng(seed)
    j, share = (int(n) for n in generator.integers(1, 6, 2))
    values = generator.integers(0, 9, generator.integers(4 * j * share + 8, 150)).astype(float)
    values[generator.random(len(values)) < 0.2] = np.nan
    sampler = se_tf.StratifiedSampler(values, batch_size=j * share, n_quantiles=j, seed=seed)
    first, again, second = (np.stack(list(sampler.epoch(number))) for number in (0, 0, 1))
    assert first.shape == (len(values) // (j * share), j * share)
    assert (sampler.quantiles[first] == np.tile(np.arange(j), share)).all()
    assert len(np.unique(first)) == first.size
    assert np.array_equal(first, again) and not np.array_equal(first, second)
    assert np.ptp(np.bincount(sampler.quantiles)) <= 1
    highest = [np.nanmax(values[sampler.quantiles == q]) for q in range(j)]
    lowest = [np.nanmin(values[sampler.quantiles == q]) for q in range(j)]
    assert all(low >= high for low, high in zip(lowest[1:], highest, strict=False))


def test_leftover_rows_change_between_epochs():
    sampler = se_tf.StratifiedSampler(range(11), batch_size=4)
    assert {int(row) for n in range(10) for batch in sampler.epoch(n) for row in batch} == set(
        range(11)
    )


@pytest.mark.parametrize(
    "rows, asked, expected",
    [
        (34, {}, (8, 4)),
        (34, {"batch_size": 1}, (1, 1)),
        (34, {"batch_size": 6}, (6, 1)),
        (6, {}, (4, 4)),
        (1, {}, (1, 1)),
        (34, {"n_quantiles": 1}, (8, 1)),
        (34, {"stratify_by": "None", "batch_size": 3}, (3, 1)),
        (34, {"n_quantiles": 3}, "does not divide"),
        (34, {"stratify_by": "score", "batch_size": 6}, "does not divide"),
        (6, {"batch_size": 8}, "more than the 6"),
        (3, {"stratify_by": "score"}, "too few for 4 quantiles"),
        (34, {"stratify_by": "jitter"}, "no such column"),
        (34, {"stratify_by": "sex", "batch_size": 7}, (7, 3)),
        (34, {"stratify_by": "score+score"}, "name each feature once"),
        (34, {"stratify_by": "sex+score"}, "in sex '' have a value of score, too few"),
    ],
)
def test_defaults_give_way_and_requests_do_not(small, rows, asked, expected):
    speech, request = (
        load_split(speech=small / "train.csv", limit=rows).speech,
        BatchSettings(**asked),
    )
    if isinstance(expected, str):
        with pytest.raises(se_tf.InputError, match=expected):
            strata.arrange(speech, request)
    else:
        batch_size, groups = strata.arrange(speech, request)
        assert (batch_size, groups.n_groups) == expected
