"""The U-Nets, through the train command."""

import numpy as np
import pytest

from se_tf.models.checkpoints import CheckpointFolder
from tests.helpers import read_csv, run_here

pytestmark = pytest.mark.slow

# One shape for all runs, so that XLA compiles the networks' parts once.
TINY = ["--model_size=tiny", "--crop_seconds=0.25", "--train_batch_size=2", "--n_quantiles=2"]


@pytest.mark.parametrize("model", ["cr", "sb"])
def test_a_unet_trains_and_scores_after_saying_what_it_costs(small, tmp_path, capsys, model):
    flags = ["--flagfile", small / "data.flags", "--checkpoint_dir", tmp_path, f"--model={model}"]
    flags += ["--limit_dev=1", "--limit_test=1", "--review_audio_steps=1"]
    flags += ["--sb_steps=2"] if model == "sb" else []
    result = run_here(capsys, "train", *flags, *TINY, "--max_steps=2").check()
    assert "No GPU: an epoch of this model will take about" in result.err
    assert np.isfinite(float(read_csv(tmp_path / "report/scores.csv")[0]["delta_si_sdr"]))
    assert len(CheckpointFolder(tmp_path).states()) == 2


def test_the_bridge_resumes_exactly_in_mid_epoch(small, tmp_path, capsys):
    flags = ["--flagfile", small / "data.flags", "--model=sb", "--dev_files=", "--test_files="]
    for name, steps in (("whole", 3), ("parts", 1), ("parts", 3)):
        run = ["--checkpoint_dir", tmp_path / name, f"--max_steps={steps}"]
        result = run_here(capsys, "train", *flags, *TINY, *run).check()
    assert "Resuming from step 1." in result.err
    parts, whole = (CheckpointFolder(tmp_path / n).read_state()[0] for n in ("parts", "whole"))
    np.testing.assert_equal(parts, whole)
