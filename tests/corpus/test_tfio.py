"""Decoding in the graph with tensorflow-io, against the default decoder."""

import importlib.metadata

import numpy as np
import pytest

import se_tf
from se_tf import audio
from se_tf.corpus.settings import LoadSettings
from tests.audio.test_audio_files import sweep
from tests.helpers import (
    QUICK,
    level_db,
    load_split,
    mixes,
    read_csv,
    run_here,
    training_batches,
    write,
)

TFIO = LoadSettings(decoder="tfio")


@pytest.mark.tfio
@pytest.mark.parametrize(
    "name, subtype, rate",
    [
        *(
            ("a.wav", "PCM_16", rate)
            for rate in (8000, 11025, 16000, 22050, 44100, 48000, 88200, 96000)
        ),
        ("a.wav", "PCM_U8", 16000),
        ("a.wav", "PCM_24", 24000),
        ("a.wav", "FLOAT", 32000),
        ("a.flac", "PCM_16", 44100),
        ("a.flac", "PCM_24", 16000),
        ("a.ogg", "VORBIS", 44100),
        ("a.mp3", None, 44100),
    ],
)
def test_alignment_and_length_equal_the_default_decoders(tmp_path, name, subtype, rate):
    samples = sweep(rate)[: rate + 7]  # It ends at full strength, so a lost sample shows.
    path = write(tmp_path / name, np.stack([samples, samples / 2], 1), rate, subtype)
    split = load_split(load=TFIO, speech=path)
    [mix], expected = mixes(training_batches(split, 1, "none")), audio.read_mono(path)
    assert split.speech.store.samples is None and len(mix["clean"]) == len(expected)
    assert level_db(mix["clean"][:-50] - expected[:-50] + 1e-12) < level_db(expected) - 50
    np.testing.assert_allclose(mix["clean"][-50:], expected[-50:], atol=0.02)


@pytest.mark.tfio
def test_another_rate_and_opposite_phase_equal_the_default_decoders(tmp_path):
    path = write(tmp_path / "a.wav", np.outer(sweep(44100), (1, -1)), 44100, "PCM_16")
    split = load_split(load=TFIO, rate_hz=48000, speech=path)
    [mix], expected = mixes(training_batches(split, 1, "none")), audio.read_mono(path, 48000)
    assert level_db(mix["clean"] - expected) < level_db(expected) - 50


@pytest.mark.tfio
def test_mixes_equal_the_default_decoders(small):
    sources = {"speech": small / "train.csv", "noise": small / "noise/train"}
    found, expected = (
        mixes(training_batches(load_split(load=load, **sources))) for load in (TFIO, None)
    )
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one["noisy"], other["noisy"], atol=1e-5)


@pytest.mark.tfio
def test_a_format_that_it_lacks_is_named(tmp_path):
    split = load_split(load=TFIO, speech=write(tmp_path / "a.wav", sweep(), subtype="ULAW"))
    with pytest.raises(se_tf.InputError, match=r"a\.wav: tensorflow-io has no WAV ULAW"):
        training_batches(split, 1, "none")


@pytest.mark.tfio
def test_training_through_it(small, tmp_path, capsys):
    flags = [
        "--flagfile",
        small / "data.flags",
        "--checkpoint_dir",
        tmp_path,
        "--audio_decoder=tfio",
    ]
    run_here(capsys, "train", *flags, *QUICK[:3], "--epochs=12").check()
    losses = [float(row["train_loss"]) for row in read_csv(tmp_path / "history.csv")]
    assert (
        np.mean(losses[-4:]) < 0.9 * losses[0]
        and read_csv(tmp_path / "report/scores.csv")[0]["delta_pesq"]
    )


def test_the_wrong_tensorflow_is_named(small, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(importlib.metadata, "version", lambda package: "2.22.0")
    flags = ["--flagfile", small / "data.flags", "--output_dir", tmp_path, "--audio_decoder=tfio"]
    assert (
        "only on TensorFlow 2.16, and this is 2.22.0" in run_here(capsys, "mix", *flags).refusal()
    )
