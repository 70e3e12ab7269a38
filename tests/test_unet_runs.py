"""The U-Nets, through the train command."""

import numpy as np
import pytest

from se_tf.checkpoints import CheckpointFolder
from tests.helpers import read_csv, run_here


@pytest.mark.parametrize("model", ["cr", "sb"])
def test_a_unet_says_its_cost_trains_scores_and_resumes_exactly(small, tmp_path, capsys, model):
    flags = ["--flagfile", small / "data.flags", "--checkpoint_dir", tmp_path, f"--model={model}"]
    flags += ["--model_size=tiny", "--crop_seconds=0.25", "--train_batch_size=2", "--n_quantiles=2"]
    flags += ["--max_steps=3", "--checkpoint_secs=0", "--limit_dev=1", "--sb_steps=2"]
    result = run_here(capsys, "train", *flags, "--limit_test=1", "--review_audio_steps=1").check()
    assert "No GPU: an epoch of this model will take about" in result.err
    assert np.isfinite(float(read_csv(tmp_path / "report/scores.csv")[0]["delta_si_sdr"]))
    folder = CheckpointFolder(tmp_path)
    assert len(folder.states()) == 2
    if model == "sb":  # Only the bridge draws numbers of its own.
        whole = folder.read_state()[0]
        folder.states()[-1].unlink()
        result = run_here(capsys, "train", *flags, "--test_files=").check()
        assert "Resuming from step 2." in result.err
        np.testing.assert_equal(folder.read_state()[0], whole)
