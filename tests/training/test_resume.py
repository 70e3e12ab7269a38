"""Nothing is lost: kills, signals, full disks, changed flags and second runs."""

import json
import os
import resource
import shutil
import signal

import numpy as np
import pytest

import se_tf
from se_tf.models import checkpoints
from se_tf.models.checkpoints import CheckpointFolder
from tests import helpers, kills
from tests.helpers import NOISE, QUICK, run_here

KILLS = int(os.environ.get("SE_TF_TEST_KILLS", "3"))
EPOCHS = 2 * KILLS + 8


def final_state(folder):
    """All that a run leaves, but for how long it took."""
    arrays, header = CheckpointFolder(folder).read_state()
    for record in (header["progress"], *header["progress"]["history"]):
        del record["seconds"]
    return arrays, header, *CheckpointFolder(folder).read_weights()


@pytest.fixture(scope="module")
def flags(small):
    # The large minimum makes patience, and with it the rate, change in every epoch.
    patience = [
        "--es_min_delta=9",
        "--es_epochs=999",
        "--reduce_lr_on_plateau",
        "--plateau_epochs=2",
    ]
    run = [f"--epochs={EPOCHS}", "--checkpoint_secs=0", "--test_files=", "--plateau_reduction=0.9"]
    return ["--flagfile", small / "data.flags", *QUICK[:3], *patience, *run]


@pytest.fixture(scope="module")
def unbroken(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    helpers.run("-m", "se_tf.train", *flags, "--checkpoint_dir", folder).check()
    return folder


@pytest.fixture
def copy(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "copy")


@pytest.mark.slow
def test_a_run_that_is_killed_and_signalled_ends_as_an_unbroken_one(flags, unbroken, tmp_path):
    steps = kills.kill_repeatedly(flags, tmp_path, KILLS)
    assert any(step % 4 for step in steps), "No kill was in mid-epoch."
    for number in (signal.SIGINT, signal.SIGTERM):
        before = kills.saved_step(tmp_path)
        process = helpers.start(
            "-m", "se_tf.train", *flags, "--checkpoint_dir", tmp_path, "--checkpoint_secs=999"
        )
        kills.wait_until(lambda before=before: kills.saved_step(tmp_path) > before, process)
        process.send_signal(number)
        result = helpers.finish(process)
        assert result.status == 128 + number and "Traceback" not in result.err
        assert f"Saved at step {kills.saved_step(tmp_path)}." in result.err
    helpers.run("-m", "se_tf.train", *flags, "--checkpoint_dir", tmp_path).check()
    np.testing.assert_equal(final_state(tmp_path), final_state(unbroken))
    assert not list(tmp_path.glob(".*"))


@pytest.mark.slow
@pytest.mark.parametrize("phase", ["Validating", "Compiling"])
def test_ctrl_c_does_not_wait_for_the_start(small, tmp_path, phase):
    flags = "--flagfile", small / "data.flags", "--load_checkpoint_dir=shipped"
    process = helpers.start("-m", "se_tf.train", *flags, "--checkpoint_dir", tmp_path)
    next(line for line in process.stderr if line.startswith(phase))
    process.send_signal(signal.SIGINT)
    assert helpers.finish(process).status == -signal.SIGINT and kills.saved_step(tmp_path) == 0


def test_a_full_disk_is_named_and_leaves_the_checkpoints_whole(flags, unbroken, copy):
    def limit_file_size():  # Room for the weights, but not for the larger training state.
        size = 2 * (copy / "weights.npz").stat().st_size
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    more = ["--checkpoint_dir", copy, f"--epochs={EPOCHS + 1}", "--noxla"]
    error = helpers.run("-m", "se_tf.train", *flags, *more, preexec_fn=limit_file_size).refusal()
    assert f"{copy}/state-" in error and "Free some space" in error
    np.testing.assert_equal(final_state(copy), final_state(unbroken))
    assert not list(copy.glob(".*"))


def test_a_non_finite_loss_names_the_files_and_keeps_the_best(flags, unbroken, copy, capsys):
    more = [
        "--checkpoint_dir",
        copy,
        "--epochs=99",
        "--learning_rate=1e38",
        "--checkpoint_secs=999",
    ]
    error = run_here(capsys, "train", *flags, *more, "--noxla").refusal()
    assert "is not finite at step" in error and error.count(".wav") == 8
    np.testing.assert_equal(final_state(copy), final_state(unbroken))


@pytest.mark.parametrize(
    "flag, difference",
    [
        ("--model_size=small", "--model_size was tiny and is now small"),
        ("--random_seed=1", "--random_seed was 4568 and is now 1"),
        ("--stratify_by=none", "--stratify_by was score and is now none"),
        (NOISE + "min_snr_db=0", "min_snr_db was -6.0 and is now 0.0"),
        ("--limit_train=20", "the train speech was 34 file(s)"),
        ("--dev_files=", "the dev speech was 2 file(s)"),
    ],
)
def test_resuming_with_a_change_names_it(flags, unbroken, copy, capsys, flag, difference):
    assert difference in run_here(capsys, "train", *flags, "--checkpoint_dir", copy, flag).refusal()
    assert (copy / "flags.txt").read_text() == (unbroken / "flags.txt").read_text()


def test_moved_data_resumes_and_edited_data_does_not(small, flags, copy, tmp_path, capsys):
    moved = shutil.copytree(small / "noise/train", tmp_path / "noise")
    more = [*flags, "--checkpoint_dir", copy, f"{NOISE}train_dirs_or_files={moved}"]
    assert "This run is complete" in run_here(capsys, "train", *more).check().err
    saved = ["--flagfile", copy / "flags.txt"]
    assert "This run is complete" in run_here(capsys, "train", *saved).check().err
    helpers.write(next(moved.rglob("*.wav")), helpers.hiss(0, 9000))
    assert "the train noise was 6 file(s)" in run_here(capsys, "train", *more).refusal()


def test_a_second_run_on_one_folder_is_turned_away(flags, copy):
    with CheckpointFolder(copy).locked():
        error = helpers.run("-m", "se_tf.train", *flags, "--checkpoint_dir", copy).refusal()
    assert "another run is training in this folder" in error


def test_fine_tuning_starts_from_the_trained_weights(small, unbroken, tmp_path, capsys):
    flags = ["--flagfile", small / "data.flags", "--test_files=", "--load_checkpoint_dir", unbroken]
    flags += ["--checkpoint_dir", tmp_path, "--max_steps=1", "--learning_rate=0", *QUICK[2:]]
    assert "holds --model=light" in run_here(capsys, "train", *flags, "--model=cr").refusal()
    run_here(capsys, "train", *flags).check()
    weights, about = CheckpointFolder(tmp_path).read_weights()
    np.testing.assert_equal(weights, CheckpointFolder(unbroken).read_weights()[0])
    assert about["step"] == 0  # With a rate of 0, no step does better than the start.
    assert "This run is complete" in run_here(capsys, "train", *flags).check().err
    other = ["--load_checkpoint_dir", tmp_path / "other"]
    assert f"began from {unbroken}" in run_here(capsys, "train", *flags, *other).refusal()


def test_a_fine_tuned_run_in_the_default_folder_scores_itself(
    small, unbroken, tmp_path, capsys, monkeypatch
):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    flags = ["--flagfile", small / "data.flags", "--load_checkpoint_dir", unbroken, *QUICK[2:]]
    run_here(capsys, "train", *flags, "--max_steps=1", "--limit_test=1").check()
    summary = json.loads((tmp_path / "se_tf/checkpoints/report/summary.json").read_text())
    assert summary["checkpoint_dir"] == str(tmp_path / "se_tf/checkpoints")


def test_a_moved_run_takes_its_summaries_along(copy, capsys):
    flags = ["--flagfile", copy / "flags.txt", "--checkpoint_dir", copy]
    assert f"--logdir {copy}/summaries" in run_here(capsys, "train", *flags).check().out


def test_damaged_newer_and_pickled_files_are_refused(copy):
    folder = CheckpointFolder(copy)
    folder.weights_path.write_bytes(folder.weights_path.read_bytes()[:5000])
    with pytest.raises(se_tf.InputError, match=r"weights\.npz: damaged"):
        se_tf.Enhancer.load(copy)
    folder.write_weights({"encoder/kernel": np.array([print], object)}, {})
    with pytest.raises(se_tf.InputError, match=r"weights\.npz: damaged"):
        se_tf.Enhancer.load(copy)
    folder.write_weights({}, {})
    with pytest.raises(se_tf.InputError, match="does not fit"):
        se_tf.Enhancer.load(copy)
    folder.spec_path.write_text(json.dumps({"format_version": checkpoints.FORMAT_VERSION + 1}))
    with pytest.raises(se_tf.InputError, match="newer se_tf"):
        se_tf.Enhancer.load(copy)
