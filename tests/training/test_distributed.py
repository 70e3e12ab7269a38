"""Two virtual devices, and two worker processes over loopback, against one device."""

import json
import socket

import numpy as np
import pytest

from se_tf.models.checkpoints import CheckpointFolder
from tests import helpers, kills
from tests.helpers import QUICK, read_csv

pytestmark = pytest.mark.distributed


@pytest.fixture(scope="module")
def flags(small):
    run = ["--epochs=10", "--checkpoint_secs=0", "--limit_test=1", "--review_audio_steps=1"]
    run += ["--stratify_by=score+crop_snr"]  # It is the whole step's batch that is balanced.
    return ["-m", "se_tf.train", "--flagfile", small / "data.flags", *QUICK, *run]


@pytest.fixture(scope="module")
def one_device(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("one")
    helpers.run(*flags, "--checkpoint_dir", folder, "--test_files=").check()
    return folder


def assert_same_run(folder, other):
    curves = [
        [
            [float(row[name]) for name in ("step", "train_loss", "dev_loss")]
            for row in read_csv(f / "history.csv")
        ]
        for f in (folder, other)
    ]
    np.testing.assert_allclose(*curves, rtol=1e-4)
    found, expected = (CheckpointFolder(f).read_state()[0] for f in (folder, other))
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-3)


def start_workers(*flags):
    with socket.socket() as first, socket.socket() as second:
        for listener in (first, second):
            listener.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{s.getsockname()[1]}" for s in (first, second)]}
    configs = [
        json.dumps({"cluster": cluster, "task": {"type": "worker", "index": n}}) for n in (0, 1)
    ]
    return [helpers.start(*flags, environment={"TF_CONFIG": config}) for config in configs]


def test_two_devices_follow_the_curve_of_one(flags, one_device, tmp_path):
    more = ["--virtual_cpus=2", "--gradient_accumulation_steps=2", "--xla"]
    assert (
        "on 2 CPU device(s)" in helpers.run(*flags, "--checkpoint_dir", tmp_path, *more).check().err
    )
    assert_same_run(tmp_path, one_device)


def test_two_workers_follow_it_too_after_one_is_killed(flags, one_device, tmp_path):
    chief, other = start_workers(*flags, "--checkpoint_dir", tmp_path)
    try:
        kills.wait_until(lambda: kills.saved_step(tmp_path) >= 6, chief)
    finally:
        other.kill()
    helpers.finish(other)
    assert "Lost contact with another worker" in helpers.finish(chief, timeout=120).refusal()
    assert kills.saved_step(tmp_path) < 40
    chief, other = (
        helpers.finish(w).check() for w in start_workers(*flags, "--checkpoint_dir", tmp_path)
    )
    assert "Resuming from step" in chief.err and "on 2 workers" in chief.err
    assert "SI-SDR" in chief.out and other.out == ""
    assert len(list(tmp_path.glob("summaries/*"))) == 2  # One for each start, by the chief alone.
    assert_same_run(tmp_path, one_device)


def test_a_bad_tf_config_gets_one_line(flags):
    assert (
        "TF_CONFIG" in helpers.run(*flags, environment={"TF_CONFIG": '{"cluster": {}}'}).refusal()
    )
