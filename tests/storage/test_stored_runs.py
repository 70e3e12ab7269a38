"""Checkpoint folders of every released format still enhance and resume as they did."""

import json
import shutil

import numpy as np
import pytest

import se_tf
from se_tf import models
from se_tf.models import checkpoints
from tests import helpers
from tests.stored_runs import FOLDER, SAMPLES, STORED_STEPS

RUNS = sorted(path.parent for path in FOLDER.glob("*/*/model.json"))


def test_every_model_and_every_format_is_stored():
    assert {run.name for run in RUNS} >= set(models.names())
    versions = {json.loads((run / "model.json").read_text())["format_version"] for run in RUNS}
    assert versions == set(range(1, checkpoints.FORMAT_VERSION + 1))


def _case(run):
    marks = [pytest.mark.slow] if run.name in ("cr", "sb") else []
    return pytest.param(run, id=f"{run.parent.name}-{run.name}", marks=marks)


@pytest.mark.parametrize("run", [*map(_case, RUNS)])
def test_a_stored_run_enhances_and_resumes(run, tmp_path, capsys, monkeypatch):
    expected = np.load(run.with_suffix(".npz"))
    error = (
        se_tf.Enhancer.load(run).enhance(SAMPLES, 16000, keep_high_band=False)
        - expected["enhanced"]
    )
    assert np.linalg.norm(error) < 1e-4 * np.linalg.norm(expected["enhanced"])

    monkeypatch.chdir(helpers.ROOT)
    copy = shutil.copytree(run, tmp_path / "run")
    flags = ["--flagfile", run / "flags.txt", "--checkpoint_dir", copy, "--summary_dir", tmp_path]
    result = helpers.run_here(capsys, "train", *flags, f"--max_steps={STORED_STEPS + 2}").check()
    assert f"Resuming from step {STORED_STEPS}." in result.err
    last = helpers.read_csv(copy / "history.csv")[-1]
    losses = [float(last["train_loss"]), float(last["dev_loss"])]
    np.testing.assert_allclose(losses, expected["later_losses"], rtol=2e-3)


@pytest.mark.parametrize(
    ("flag", "was", "now"),
    [("--audio_aug_bandpass_probability", 0.0, 0.3), ("--model_rate_hz", 16000, 8000)],
)
def test_a_flag_that_is_newer_than_a_run_must_keep_its_default(
    tmp_path, capsys, monkeypatch, flag, was, now
):
    monkeypatch.chdir(helpers.ROOT)
    copy = shutil.copytree(FOLDER / "format1/light", tmp_path / "run")
    flags = ["--flagfile", copy / "flags.txt", "--checkpoint_dir", copy, "--summary_dir", tmp_path]
    result = helpers.run_here(capsys, "train", *flags, f"{flag}={now}")
    assert f"{flag} was {was} and is now {now}" in result.refusal()
