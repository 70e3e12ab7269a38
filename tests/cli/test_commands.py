"""The main job, through the commands."""

import json
import re
import shutil

import numpy as np
import pytest
import soundfile
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from se_tf import audio
from se_tf.corpus.settings import LoadSettings, Sources
from se_tf.models.checkpoints import CheckpointFolder
from tests import helpers
from tests.helpers import NOISE, QUICK, level_db, read_csv, run_here, write


@pytest.fixture(scope="module")
def trained(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "run"
    flags = ["--flagfile", small / "data.flags", "--checkpoint_dir", folder, "--model=light"]
    flags += ["--crop_seconds=0.5", "--epochs=16", "--augmentation_review_audio_steps=11"]
    flags += ["--profile_steps=2"]
    return folder, helpers.run("-m", "se_tf.train", *flags, "--stratify_by=f3_mean").check()


def test_training_learns_and_says_where_things_are(trained):
    folder, result = trained
    history = read_csv(folder / "history.csv")
    assert float(history[-1]["train_loss"]) < 0.9 * float(history[0]["train_loss"])
    best = min(history, key=lambda row: float(row["dev_loss"]))
    assert CheckpointFolder(folder).read_weights()[1]["step"] == int(best["step"])
    assert f"--logdir {folder}/summaries" in result.out and "test_0_enhanced.wav" in result.out
    assert not [
        word for word in ("oneDNN", "cuda", "absl", "WARNING", "Warning") if word in result.err
    ]
    saved = (folder / "flags.txt").read_text().splitlines()
    assert {"--learning_rate=0.002", "--model_size=small", "--n_quantiles=4"} <= set(saved)


def test_tensorboard_gets_losses_the_feature_and_every_clip(trained):
    events = EventAccumulator(str(trained[0] / "summaries")).Reload()
    tags = events.Tags()["tensors"]
    assert {"step/loss", "epoch/dev_loss", "feature/f3_mean", "feature/f3_mean_quantiles"} <= set(
        tags
    )
    for kind in ("clean", "noisy", "enhanced", "spectrograms"):
        clips = sorted(tag for tag in tags if tag.endswith(f"/{kind}"))
        assert len(clips) == 11
        assert all(".wav_SNR_" in tag and f"_Q{n % 4 + 1}/" in tag for n, tag in enumerate(clips))


def test_training_reports_its_pace_and_writes_a_profile(trained):
    folder, result = trained
    paces = re.findall(r"\(([\d.]+) examples/s, ([\d.]+)% waiting for data\)", result.err)
    assert len(paces) == 16 and all(float(rate) > 0 and float(wait) < 100 for rate, wait in paces)
    [profile] = folder.glob("summaries/plugins/profile/*/*.xplane.pb")
    assert b"IteratorGetNext" in profile.read_bytes()


def test_evaluate_repeats_the_scores_of_training(trained, tmp_path, capsys):
    folder = shutil.copytree(trained[0], tmp_path / "moved")
    flags = ["--checkpoint_dir", folder, "--report_dir", tmp_path / "r", "--test_batch_size=2"]
    (tmp_path / "other.flags").write_text("--random_seed=9")
    run_here(capsys, "evaluate", *flags, "--flagfile", tmp_path / "other.flags").check()
    rows = read_csv(tmp_path / "r/scores.csv")
    assert [row["set"] for row in rows] == ["dev"] * 2 + ["test"] * 3
    for new, old in zip(rows[2:], read_csv(folder / "report/scores.csv"), strict=True):
        assert float(new["delta_si_sdr"]) == pytest.approx(float(old["delta_si_sdr"]), abs=1e-4)
    summary = json.loads((tmp_path / "r/summary.json").read_text())["sets"]["test"]
    mean = np.mean([float(row["delta_pesq"]) for row in rows[2:]])
    assert summary["overall"]["pesq"]["delta"] == pytest.approx(mean, abs=1e-5)
    assert list(summary["by_noise_folder"]) == ["kind0", "kind1"]


def test_evaluate_keeps_to_what_is_asked_over_what_the_run_had(small, trained, tmp_path, capsys):
    def snrs(*flags):
        model = ["--checkpoint_dir", trained[0], "--report_dir", tmp_path, "--overwrite"]
        run_here(capsys, "evaluate", *model, *flags).check()
        return [float(row["snr_db"]) for row in read_csv(tmp_path / "scores.csv")]

    assert snrs("--dev_files=", NOISE + "min_snr_db=20") == pytest.approx([20] * 3, abs=0.01)
    clean = audio.read_mono(next((small / "speech").glob("fr_*")))
    noise = helpers.hiss(0, len(clean), 0.001)
    pair = ["--test_files", write(tmp_path / "clean/a.wav", clean)]
    pair += ["--test_noisy_dir", write(tmp_path / "noisy/a.wav", clean + noise)]
    assert snrs(*pair) == pytest.approx([level_db(clean) - level_db(noise)], abs=0.01)


def test_scoring_finds_the_model_and_spares_its_report(small, trained, tmp_path, capsys):
    folder = shutil.copytree(trained[0], tmp_path / "run")
    before, speech = (folder / "report/scores.csv").read_bytes(), next(small.glob("speech/*"))
    load = ["--load_checkpoint_dir", folder]
    run_here(capsys, "evaluate", *load, "--clean_dir", speech, "--noisy_dir", speech).check()
    run_here(capsys, "train", *load, "--test_files", speech, "--checkpoint_dir", tmp_path).check()
    for report in (folder / "report/ready_made", tmp_path / "report"):
        assert [row["wav_filename"] for row in read_csv(report / "scores.csv")] == [str(speech)]
    assert (folder / "report/scores.csv").read_bytes() == before


def test_mix_enhance_and_evaluate_agree(small, trained, tmp_path, capsys):
    run_here(
        capsys, "mix", "--flagfile", small / "data.flags", "--split=test", "--output_dir", tmp_path
    ).check()
    model = ["--checkpoint_dir", trained[0]]
    run_here(
        capsys, "enhance", *model, "--input", tmp_path / "noisy", "--output", tmp_path / "out"
    ).check()
    expected = [float(row["delta_si_sdr"]) for row in read_csv(trained[0] / "report/scores.csv")]
    folders = [
        "--clean_dir",
        tmp_path / "clean",
        "--noisy_dir",
        tmp_path / "noisy",
        "--report_dir",
        tmp_path,
    ]
    for system in (model, ["--enhanced_dir", tmp_path / "out"]):
        run_here(capsys, "evaluate", *folders, *system, "--overwrite").check()
        found = [float(row["delta_si_sdr"]) for row in read_csv(tmp_path / "scores.csv")]
        assert found == pytest.approx(expected, abs=1e-3)


def test_a_ready_made_set_with_faults_is_scored_as_far_as_it_can_be(small, tmp_path, capsys):
    clean = audio.read_mono(next((small / "speech").glob("fr_*")))
    noisy, better = (clean + helpers.hiss(0, len(clean), scale) for scale in (0.05, 0.005))
    outputs = {
        "a.FLAC": better,
        "b.wav": better[:-200],
        "c.wav": better[:9000],
        "d.wav": better * np.nan,
    }
    for name in "abcde":
        write(tmp_path / f"clean/{name}.wav", clean)
        write(tmp_path / f"noisy/{name}.wav", noisy)
    for name, samples in outputs.items():
        write(
            tmp_path / "enhanced" / name, samples, subtype="PCM_24" if "FLAC" in name else "FLOAT"
        )
    folders = [
        f"--{side}_dir={tmp_path / side}" for side in ("clean", "noisy", "enhanced", "report")
    ]
    assert "3 of 5 utterances lack a score" in run_here(capsys, "evaluate", *folders).check().err
    rows = read_csv(tmp_path / "report/scores.csv")
    assert [float(row["delta_si_sdr"]) for row in rows[:2]] == pytest.approx([20, 20], abs=0.1)
    assert "cut by 200" in rows[1]["note"]
    for row, reason in zip(rows[2:], ("has 9000 samples", "NaN", "no enhanced file"), strict=True):
        assert row["delta_pesq"] == "" and row["noisy_pesq"] and reason in row["missing_reason"]


def test_mix_writes_what_the_pipeline_yields(small, tmp_path, capsys):
    flags = [
        "--flagfile",
        small / "data.flags",
        "--epochs=2",
        "--random_seed=1",
        "--crop_seconds=1.5",
    ]
    run_here(capsys, "mix", *flags, "--output_dir", tmp_path).check()
    rows = read_csv(tmp_path / "mixes.csv")
    assert [(row["epoch"], row["batch"]) for row in rows[::8]] == [
        (e, b) for e in "01" for b in "0123"
    ]
    split = helpers.load_split(speech=small / "train.csv", noise=small / "noise/train")
    batches = helpers.training_batches(split, crop_seconds=1.5)
    for row, example in zip(rows[32:], batches.examples(1), strict=True):
        for side in ("clean", "noisy"):
            written = soundfile.read(tmp_path / row[f"{side}_filename"], dtype="float32")[0]
            np.testing.assert_array_equal(written, example[side])
        assert float(row["snr_db"]) == pytest.approx(example["snr_db"], abs=1e-5)
    assert "exists already" in run_here(capsys, "mix", *flags, "--output_dir", tmp_path).refusal()


def test_mix_lists_16_bit_noisy_files_for_a_recogniser(small, tmp_path, capsys):
    flags = "--flagfile", small / "data.flags", "--split=test", "--wav_bits=16"
    run_here(capsys, "mix", *flags, "--output_dir", tmp_path).check()
    rows = read_csv(tmp_path / "noisy.csv")
    assert list(rows[0]) == ["wav_filename", "wav_filesize", "transcript"]
    for row, given in zip(rows, read_csv(small / "test.csv"), strict=True):
        path = tmp_path / row["wav_filename"]
        assert path.parent.name == "noisy" and soundfile.info(path).subtype == "PCM_16"
        assert (int(row["wav_filesize"]), row["transcript"]) == (
            path.stat().st_size,
            given["transcript"],
        )


def test_fine_tuning_keeps_its_start_until_dev_improves(small, trained, tmp_path, capsys):
    flags = ["--flagfile", small / "data.flags", "--test_files=", "--crop_seconds=0.25", "--noxla"]
    flags += ["--load_checkpoint_dir", trained[0], "--checkpoint_dir", tmp_path]
    result = run_here(capsys, "train", *flags, "--learning_rate=0.5", "--epochs=1").check()
    (before, old), (after, new) = (
        CheckpointFolder(p).read_weights() for p in (trained[0], tmp_path)
    )
    assert f"step 0: dev loss {old['dev_loss']:.5g}" in result.err and "No epoch beat" in result.err
    assert new["step"] == 0 and all(np.array_equal(before[name], after[name]) for name in before)


def test_enhance_keeps_length_rate_channels_format_and_alignment(small, trained, tmp_path, capsys):
    speech = 0.5 * audio.read_mono(next((small / "speech").glob("fr_*")))
    cases = {
        "a.wav": (16000, 1, "PCM_16"),
        "x/b.flac": (44100, 2, "PCM_24"),
        "x/y/c.WAV": (8000, 1, "FLOAT"),
    }
    for name, (rate, channels, subtype) in cases.items():
        samples = np.stack([audio.resample(speech, 16000, rate)[:-1]] * channels, axis=1)
        write(tmp_path / "in" / name, samples, rate, subtype)
    (tmp_path / "in/bad.wav").write_text("no audio")
    flags = [
        "--checkpoint_dir",
        trained[0],
        "--input",
        tmp_path / "in",
        "--output",
        tmp_path / "out",
    ]
    assert "bad.wav: not audio" in run_here(capsys, "enhance", *flags).refusal()
    for name, (rate, _, subtype) in cases.items():
        before, after = (audio.read_channels(tmp_path / side / name) for side in ("in", "out"))
        assert after[0].shape == before[0].shape and after[1:] == (rate, subtype)
        lags = [np.roll(after[0], lag, 0).ravel() @ before[0].ravel() for lag in range(-300, 301)]
        assert np.argmax(lags) == 300 and level_db(after[0]) > level_db(before[0]) - 10


def test_enhance_never_replaces_its_input(trained, tmp_path, capsys):
    path = write(tmp_path / "in/a.wav", helpers.hiss(0, 1000))
    (tmp_path / "link").symlink_to(tmp_path / "in")
    for source, target in ((path, path), (path, path.parent), (path.parent, tmp_path / "link")):
        flags = ["--checkpoint_dir", trained[0], "--input", source, "--output", target]
        assert "would be lost" in run_here(capsys, "enhance", *flags).refusal()


def test_enhance_replaces_files_in_a_folder_only_when_told(trained, tmp_path, capsys):
    source = write(tmp_path / "a.wav", helpers.hiss(0, 1000))
    flags = ["--checkpoint_dir", trained[0], "--input", source, "--output", f"{tmp_path}/v1.2/"]
    run_here(capsys, "enhance", *flags).check()
    (tmp_path / "v1.2/a.wav").write_text("a reference")
    assert "--overwrite" in run_here(capsys, "enhance", *flags).refusal()
    assert (tmp_path / "v1.2/a.wav").read_text() == "a reference"
    run_here(capsys, "enhance", *flags, "--overwrite").check()
    assert soundfile.info(tmp_path / "v1.2/a.wav").frames == 1000


CLIPPING_ALONE = [NOISE + "dev_dirs_or_files=", "--audio_aug_clip_probability=1"]


@pytest.mark.parametrize("degradation", [[], CLIPPING_ALONE])
def test_early_stopping_counts_epochs_without_gain(small, tmp_path, capsys, degradation):
    flags = [
        "--flagfile",
        small / "data.flags",
        "--test_files=",
        "--checkpoint_dir",
        tmp_path,
        *QUICK,
        *degradation,
    ]
    plateau = [
        "--es_min_delta=100",
        "--es_epochs=3",
        "--reduce_lr_on_plateau",
        "--plateau_epochs=2",
    ]
    result = run_here(capsys, "train", *flags, *plateau, "--learning_rate_half_life=0").check()
    assert "Stopped early" in result.err and "has no noise" not in result.err
    rates = [float(row["learning_rate"]) for row in read_csv(tmp_path / "history.csv")]
    assert rates == pytest.approx([2e-3, 2e-3, 2e-3, 2e-4])


def test_sharing_noise_or_speakers_with_train_is_warned_of(small, tmp_path, capsys, caplog):
    copy = shutil.copytree(small / "noise/train/kind0", tmp_path / "copy")
    sources = {
        "train": Sources(speech=small / "train.csv", noise=small / "noise/train"),
        "dev": Sources(speech=helpers.DATA / "train.csv", noise=copy, limit=1),
        "test": Sources(speech=small / "test.csv", noise=small / "noise/test"),
    }
    helpers.splits.load(sources, LoadSettings())
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert len(warnings) == 2
    assert "dev set shares 3 noise file(s)" in warnings[0] and "1 speaker(s)" in warnings[1]


WITHOUT_TENSORFLOW = """
import runpy, sys
sys.modules["tensorflow"] = sys.modules["keras"] = None
import se_tf
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""


@pytest.mark.parametrize(
    "module", ["se_tf.train", "se_tf.evaluate", "se_tf.enhance", "se_tf.mix", "flags"]
)
def test_help_needs_no_tensorflow(module):
    assert "--log_level" in helpers.run("-c", WITHOUT_TENSORFLOW, module, "--help").check().out


@pytest.mark.parametrize(
    "flag, words",
    [
        ("--train_files={}/absent.csv", "absent.csv: no such file"),
        ("--train_files={}/header.csv", "header.csv: has a header but no rows"),
        ("--dev_files={}/missing.csv", "missing.csv, line 2: "),
        (NOISE + "test_dirs_or_files={}/empty", "empty: no audio files"),
        (NOISE + "train_dirs_or_files={}/text.wav", "text.wav: not audio"),
        ("--n_quantiles=3", "--n_quantiles=3 does not divide --train_batch_size=8"),
        ("--epochz=3", "Did you mean: epochs"),
        ("--model_size=huge", "comes in paper, small, tiny"),
    ],
)
def test_bad_input_gets_one_line_before_tensorflow_loads(small, tmp_path, flag, words):
    (tmp_path / "empty").mkdir()
    (tmp_path / "text.wav").write_text("no audio")
    (tmp_path / "header.csv").write_text("wav_filename,wav_filesize,transcript\n")
    (tmp_path / "missing.csv").write_text("wav_filename\ngone.wav\n")
    flags = [
        "--flagfile",
        small / "data.flags",
        "--checkpoint_dir",
        tmp_path / "run",
        flag.format(tmp_path),
    ]
    result = helpers.run("-c", WITHOUT_TENSORFLOW, "se_tf.train", *flags)
    assert words in result.refusal() and len(result.err.splitlines()) == 1
