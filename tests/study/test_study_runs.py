"""Whole studies, trained for a few steps."""

import os
import signal
import time

import numpy as np
import pytest

from tests import helpers

pytestmark = pytest.mark.studies


def arguments(small, folder, *flags):
    return [
        *("-m", "se_tf.study", f"--flagfile={small}/data.flags", f"--study_dir={folder}"),
        *(*helpers.QUICK, "--train_batch_size=4", "--n_quantiles=2", "--noearly_stop", *flags),
    ]


def same_weights(first, second):
    a, b = (np.load(path / "weights.npz") for path in (first, second))
    return all(np.array_equal(a[name], b[name]) for name in a if name != "header.json")


def test_a_killed_study_resumes_in_two_processes_and_repeats_nothing(small, tmp_path, capsys):
    command = arguments(small, tmp_path / "study", "--study_seeds=1,2", "--max_steps=60")
    runs = tmp_path / "study/runs/data/light_tiny"
    done, cut = runs / "random_B4/seed1", runs / "score_B4_J2/seed1"
    process = helpers.start(*command, start_new_session=True)
    while not any(cut.glob("state-*.npz")):
        assert process.poll() is None, helpers.finish(process).err
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGKILL)
    first = helpers.finish(process)
    assert "Plan: 4 runs" in first.out and "Estimate: 4 run(s) left" in first.out
    assert not (cut / "scores/summary.json").exists()
    stamp = (done / "log.txt").stat().st_mtime_ns

    results = [helpers.finish(p).check() for p in [helpers.start(*command) for _ in range(2)]]
    assert sum(result.err.count("Finished data/") for result in results) == 3
    assert (done / "log.txt").stat().st_mtime_ns == stamp
    assert "Resum" in (cut / "log.txt").read_text()
    assert len(helpers.read_csv(tmp_path / "study/tables/runs.csv")) == 4
    mixes = [
        [(row["snr_db"], row["noisy_si_sdr"]) for row in helpers.read_csv(path)]
        for path in runs.glob("*/*/scores/scores.csv")
    ]
    assert mixes == [mixes[0]] * 4

    # A run is what se_tf.train does with the same flags.
    alone = [flag for flag in command[2:] if not flag.startswith("--study_")]
    helpers.run(
        *("-m", "se_tf.train", *alone, "--random_seed=1", f"--checkpoint_dir={tmp_path}/alone")
    ).check()
    assert same_weights(cut, tmp_path / "alone") and not same_weights(cut, done)

    again = helpers.run_here(capsys, "study", *command[2:]).check()
    assert "Estimate" not in again.out and "score against random" in again.out
    changed = helpers.run_here(capsys, "study", *command[2:], "--learning_rate=0.5")
    assert "--learning_rate was" in changed.refusal()


def test_arms_of_one_seed_start_from_the_same_weights(small, tmp_path):
    flags = "--study_seeds=1,2", "--max_steps=1", "--learning_rate=1e-30", "--study_parallel=2"
    helpers.run(*arguments(small, tmp_path, *flags, "--dev_files=")).check()
    random, score = (tmp_path / "runs/data/light_tiny" / a for a in ("random_B4", "score_B4_J2"))
    kernels = [
        np.load(run / "weights.npz")["encoder/kernel"]
        for run in (random / "seed1", score / "seed1", random / "seed2")
    ]
    assert np.array_equal(kernels[0], kernels[1]) and not np.allclose(kernels[0], kernels[2])


def test_shards_of_a_cross_validation_are_merged(small, tmp_path, capsys):
    rows = helpers.read_csv(small / "train.csv")
    for number, row in enumerate(rows):
        row |= {"speaker": f"s{number % 6}", "group": ("pd", "control")[number % 2]}
        row["wav_filename"] = small / row["wav_filename"]
    data = f"--train_files={helpers.write_csv(tmp_path / 'all.csv', rows)}"
    flags = data, "--dev_files=", "--test_files=", "--study_folds=2", "--study_seeds=1"
    command = arguments(small, study := tmp_path / "study", *flags, "--max_steps=4")
    for process in [helpers.start(*command, f"--study_shard={n}/2") for n in range(2)]:
        assert helpers.finish(process).check().err.count("Finished data/") == 2
    assert {r["group"] for r in helpers.read_csv(study / "tables/paired_differences.csv")} == {
        *("all", "pd", "control")
    }
    scores = study.glob("runs/*/*/random_B4/*/scores/scores.csv")
    tested = [row["wav_filename"] for path in scores for row in helpers.read_csv(path)]
    assert sorted(tested) == sorted(str(row["wav_filename"]) for row in rows)

    run = next(study.glob("runs/*/*/random_B4/*"))
    ranked = helpers.run_here(
        capsys,
        "rank",
        f"--checkpoint_dir={run}",
        f"--dev_files={small}/train.csv",
        "--rank_examples=48",
        "--n_quantiles=1",  # As in a flagfile for random batches. The default takes its place.
    )
    folder = ranked.check().out.rpartition("Tables and plots: ")[2].strip()
    features = {row["feature"] for row in helpers.read_csv(f"{folder}/feature_ranking.csv")}
    assert {"loudness", "f1_mean", "f2_mean", "f0_mean", "harmonicity", "score"} <= features
    shares = {row["strata"] for row in helpers.read_csv(f"{folder}/gradient_variance.csv")}
    assert {"placebo", "mix_snr", "crop_snr", "noise_kind", "f3_mean", "score"} <= shares
