"""Both paper-size networks against NVIDIA NeMo's, through the import script."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import se_tf
from se_tf.models import nemo
from se_tf.models.checkpoints import CheckpointFolder
from se_tf.models.unet import front_end, sb
from tests.helpers import ROOT, run
from tests.signals import NOISY, PAPER_GOLDENS

SAMPLES = NOISY[:5120].astype(np.float32)  # 41 frames, so padding and the frame mask count.
SCRIPT = "bin/import_nemo_checkpoint.py"


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nemo")
    np.save(folder / "noisy.npy", SAMPLES)
    subprocess.run([sys.executable, "-m", "tests.nemo_reference", folder], cwd=ROOT, check=True)
    return folder


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.nemo
@pytest.mark.usefixtures("plain_kernels")
@pytest.mark.parametrize("name", ["cr", "sb"])
def test_an_imported_model_computes_what_nemo_does(reference, tmp_path, monkeypatch, name):
    run(SCRIPT, "--input", reference / f"{name}.nemo", "--checkpoint_dir", tmp_path).check()
    assert CheckpointFolder(tmp_path).read_spec().size == "paper"
    monkeypatch.setattr(sb, "complex_normal", lambda shape, seed: tf.zeros(shape))
    enhancer, expected = se_tf.Enhancer.load(tmp_path), np.load(reference / f"{name}.npz")
    model, noisy = enhancer._network.model, front_end.to_spectrogram(tf.constant(SAMPLES[None]))
    estimate = (
        model.network(noisy)
        if name == "cr"
        else model.estimate(0.7 * noisy, noisy, tf.constant([0.37]))
    )
    errors = (
        relative_error(estimate.numpy(), expected["estimate"]),
        relative_error(enhancer.enhance(SAMPLES), expected["waveform"]),
    )
    print(f"{name}: relative error {errors[0]:.1e} in the network, {errors[1]:.1e} in the waveform")
    assert max(errors) < 1e-4


@pytest.mark.nemo
@pytest.mark.parametrize("name", ["cr", "sb"])
def test_the_paper_size_golden_values_are_nemos(reference, name):
    found = np.load(reference / f"{name}.npz")["golden"]
    np.testing.assert_allclose(found, PAPER_GOLDENS[name], rtol=1e-4, atol=1e-4)


@pytest.mark.nemo
def test_a_lightning_checkpoint_gives_the_same_model(reference, tmp_path):
    run(SCRIPT, "--input", reference / "sb.nemo", "--checkpoint_dir", tmp_path / "a").check()
    flags = ["--input", reference / "sb.ckpt", "--checkpoint_dir", tmp_path / "b"]
    assert "--config" in run(SCRIPT, *flags).refusal()
    assert "does not fit" in run(SCRIPT, *flags, "--config", reference / "cr.yaml").refusal()
    run(SCRIPT, *flags, "--config", reference / "sb.yaml").check()
    first, second = (CheckpointFolder(tmp_path / name) for name in "ab")
    assert first.read_spec() == second.read_spec() and first.read_spec().settings["sb_k"] == 2.4
    np.testing.assert_equal(first.read_weights()[0], second.read_weights()[0])


@pytest.mark.nemo
def test_importing_runs_no_code_from_the_file(reference, tmp_path):
    make = f"""
import os, torch
class Trap:
    def __reduce__(self): return os.mkdir, ({str(tmp_path / "ran")!r},)
torch.save({{"state_dict": {{}}, "x": Trap()}}, {str(tmp_path / "trap.ckpt")!r})
"""
    run("-c", make).check()
    flags = ["--config", reference / "cr.yaml", "--checkpoint_dir", tmp_path / "out"]
    run(SCRIPT, "--input", tmp_path / "trap.ckpt", *flags).refusal()
    assert not (tmp_path / "ran").exists()


def test_another_front_end_is_refused_by_name():
    with pytest.raises(se_tf.InputError, match=r"encoder\.fft_length is 512, not 510"):
        nemo.spec_of({"encoder": {"fft_length": 512}})
