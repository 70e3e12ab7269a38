"""The recipes run from their downloads to their tables."""

import os
import shutil
import subprocess
import sys

import pytest

from se_tf import audio
from tests import helpers

pytestmark = pytest.mark.studies


def test_voicebank_from_its_archives_to_its_row(tmp_path):
    speech = audio.read_channels(helpers.DATA / "pair.wav")[0][:24000, 0]
    for part, speakers in ("trainset_28spk", ("p226", "p227", "p228")), ("testset", ("p232",)):
        for side, scale in ("clean", 0), ("noisy", 0.02):
            name = f"{side}_{part}_wav"
            for number, speaker in enumerate(speakers * 2):
                samples = (1 - number / 9) * speech + helpers.hiss(number, len(speech), scale)
                path = tmp_path / f"made/{name}/{speaker}_{number:03d}.wav"
                helpers.write(path, audio.resample(samples, 16000, 48000), 48000, "PCM_16")
            shutil.make_archive(tmp_path / "my downloads" / name, "zip", tmp_path / "made", name)
    flags = (
        "--model_size=tiny",
        "--epochs=1",
        "--train_batch_size=2",
        "--crop_seconds=0.25",
        "--noxla",
    )
    command = [helpers.ROOT / "recipes/voicebank/run.sh", "my downloads", "my work", *flags]
    done = subprocess.run(
        command,
        cwd=tmp_path,
        env=os.environ | {"PYTHON": sys.executable},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    *_, noisy, ours, caveat = done.stdout.splitlines()
    assert "DeepFilterNet3" in done.stdout and "over 2 files" in caveat and "this run" in ours
    scores = helpers.read_csv(tmp_path / "my work/run/report/scores.csv")
    assert f"{sum(float(row['noisy_pesq']) for row in scores) / 2:.2f}" in noisy
    assert "dev_pesq" in helpers.read_csv(tmp_path / "my work/run/history.csv")[0]
