"""What must hold for any input: CSVs, the chunks of a stream, and the balance of strata."""

import functools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import se_tf
from se_tf.corpus import tables
from se_tf.pipeline.draws import Draws
from se_tf.pipeline.sampling import sampler, strata
from tests.helpers import hiss

LABELS = st.text(st.sampled_from([*"aé1 ,;|\"'=+-@\t#"]), max_size=8).map(str.strip)


@given(st.lists(st.tuples(LABELS, LABELS), min_size=1, max_size=5))
def test_a_manifest_comes_back_as_it_was_written(tmp_path_factory, labels):
    path = tmp_path_factory.getbasetemp() / "there_and_back.csv"
    rows = [{"speaker": speaker, "transcript": text} for speaker, text in labels]
    tables.write_manifest(path, [(path.with_name(f"{n}.wav"), row) for n, row in enumerate(rows)])
    expected = [{"wav_filename": f"./{n}.wav", **row} for n, row in enumerate(rows)]
    assert [row for _, row in tables.read_manifest(path)] == expected


@functools.cache
def whole(rate_hz, channels):
    noisy, enhancer = hiss(0, (rate_hz // 5, channels)), se_tf.Enhancer.load()
    return enhancer, noisy, enhancer.enhance(noisy, rate_hz)


@settings(max_examples=20)
@given(
    st.sampled_from([8000, 16000, 44100, 48000]),
    st.integers(1, 2),
    st.lists(st.floats(0, 1), max_size=8),
)
def test_a_stream_does_not_depend_on_its_chunks(rate_hz, channels, cuts):
    enhancer, noisy, expected = whole(rate_hz, channels)
    stream = enhancer.stream(rate_hz)
    chunks = np.split(noisy, sorted(round(cut * len(noisy)) for cut in cuts))
    np.testing.assert_allclose(
        np.concatenate([*map(stream.process, chunks), stream.flush()]), expected, atol=1e-5
    )


@given(
    st.lists(st.integers(0, 5), min_size=24, max_size=80),
    st.integers(1, 6),
    st.integers(1, 4),
    st.integers(0, 99),
)
def test_every_batch_has_equal_shares_of_ordered_quantiles(values, count, share, seed):
    values = np.array(values, float)
    groups = strata.stratify(values, count)
    rows = sampler.epoch_rows(groups, count * share, Draws(seed, 0))
    assert len(set(rows)) == len(rows) == len(values) // (count * share) * count * share
    for batch in groups.groups[rows].reshape(-1, count * share):
        assert np.bincount(batch, minlength=count).tolist() == [share] * count
    assert np.all(np.diff(values[np.lexsort((values, groups.groups))]) >= 0)
