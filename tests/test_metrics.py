import os

import numpy as np
import pytest

from se_tf.scoring import metrics, report, utterances
from se_tf.util import workers
from tests.helpers import read_csv
from tests.signals import CLEAN, ENHANCED, NOISY


def row_for(clean, noisy, enhanced, **labels):
    return utterances.score_row(utterances.Utterance(labels, clean, noisy, enhanced))


@pytest.mark.parametrize(
    "name, noisy, enhanced, delta, tolerance",
    [
        ("estoi", 0.634388, 0.990225, 0.355837, 1e-4),
        ("pesq", 1.2143, 2.3609, 1.1466, 0.005),
        ("fwssnr", 12.321274, 21.033083, 8.711809, 1e-4),
        ("si_sdr", 9.767037, 29.776273, 20.009236, 1e-4),
    ],
)
def test_golden_scores(name, noisy, enhanced, delta, tolerance):
    row = row_for(CLEAN, NOISY, ENHANCED)
    found = [row[f"{side}_{name}"] for side in ("noisy", "enhanced", "delta")]
    assert found == pytest.approx([noisy, enhanced, delta], abs=tolerance)


def test_golden_scores_of_the_clean_signal():
    expected = {"estoi": 1, "pesq": 4.6439, "fwssnr": 35, "si_sdr": 150}
    assert metrics.score(CLEAN, CLEAN) == pytest.approx(expected, abs=0.005)


def test_gain_changes_no_score_and_no_global_generator():
    before = np.random.get_state()[1].copy()
    assert metrics.score(CLEAN, 0.1 * NOISY) == pytest.approx(metrics.score(CLEAN, NOISY), abs=1e-3)
    assert np.array_equal(np.random.get_state()[1], before)


@pytest.mark.parametrize(
    "clean, estimate, missing, reason",
    [
        (0 * CLEAN, NOISY, "estoi pesq fwssnr si_sdr", "clean signal is silent"),
        (CLEAN, 0 * NOISY, "estoi pesq fwssnr si_sdr", "scored signal is silent"),
        (CLEAN, np.append(NOISY[1:], np.nan), "estoi pesq fwssnr si_sdr", "NaN"),
        (CLEAN[:400], NOISY[:400], "estoi pesq fwssnr", " s"),
        (CLEAN[:3000], NOISY[:3000], "estoi pesq", " s"),
        (CLEAN[:10000], NOISY[:10000], "estoi", "0.41 s"),
    ],
)
def test_what_cannot_be_scored_is_missing_with_a_reason(clean, estimate, missing, reason):
    reasons = {k: v for k, v in metrics.score(clean, estimate).items() if isinstance(v, str)}
    assert list(reasons) == missing.split()
    assert all(reason in text for text in reasons.values())


def test_sixty_bursts_do_not_crash_pesq():
    clean, enhanced = (np.tile(signal[:10667], 60) for signal in (CLEAN, ENHANCED))
    utterance = utterances.Utterance({}, clean, "not needed", enhanced)
    [row] = utterances.score_all([utterance], 1, "")
    assert 2 < row["enhanced_pesq"] < 3 and row["note"] == "PESQ is the mean of 3 pieces"


def test_a_crash_costs_only_its_own_job():
    def square(number):
        if number in (3, 11):
            os.kill(os.getpid(), 9)
        return number**2

    results = workers.map_in_processes(square, zip(range(14)), on_crash=lambda n: f"lost {n}")
    assert list(results) == [f"lost {n}" if n in (3, 11) else n**2 for n in range(14)]


def test_means_cover_the_rows_that_have_both_sides(tmp_path):
    rows = [
        row_for(CLEAN, NOISY, ENHANCED, snr_db=-0.5, noise_folder="=cmd()"),
        row_for(CLEAN, ENHANCED, 0 * NOISY, snr_db=7.0, noise_folder="bus"),
        row_for(CLEAN, CLEAN, ENHANCED),
    ]
    summary = report.summarise(rows)
    expected = {
        "noisy": 9.767037,
        "enhanced": 29.776273,
        "delta": 20.009236,
        "scored": 1,
        "missing": 2,
    }
    assert summary["overall"]["si_sdr"] == pytest.approx(expected)
    assert list(summary["by_snr_db"]) == ["-5..0", "5..10"]
    assert summary["by_noise_folder"]["bus"]["pesq"]["delta"] is None
    report.write(tmp_path, {"test": rows}, {})
    written = read_csv(tmp_path / "scores.csv")
    assert written[0]["noise_folder"] == "'=cmd()" and written[0]["snr_db"] == "-0.5"
    assert written[1]["delta_pesq"] == "" and "silent" in written[1]["missing_reason"]
    assert "no noise was added" in written[2]["missing_reason"]
