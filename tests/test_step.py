"""The optimiser step: Adam, the average, accumulation, XLA and mixed precision."""

import functools

import numpy as np
import pytest
import tensorflow as tf

from se_tf import models, settings
from se_tf.models.checkpoints import CheckpointFolder
from se_tf.training import cluster, state
from se_tf.training.devices import Devices
from se_tf.training.step import INPUTS, Stepper
from tests.helpers import QUICK, run_here
from tests.signals import CLEAN, NOISY

BATCH = {
    "noisy": tf.constant(NOISY[:4000].reshape(4, -1), tf.float32),
    "clean": tf.constant(CLEAN[:4000].reshape(4, -1), tf.float32),
    "length": tf.constant([1000, 1000, 700, 1000]),
    "seed": tf.reshape(tf.range(8), (4, 2)),
}


def stepper(name="light", clip=0.0, crop_samples=1000, **device_settings):
    optimizer = settings.OptimizerSettings(clip_gradient_norm=clip)
    on = settings.DeviceSettings(**{"xla": False} | device_settings)
    return Stepper(
        models.spec(name, "tiny"), optimizer, on, Devices(cluster.Place()), 4, crop_samples, 0
    )


def test_steps_equal_adam_clipping_and_averaging_written_out():
    step, reference = stepper(clip=0.05), models.build(models.spec("light", "tiny"))
    weights = [weight.numpy().astype(np.float64) for weight in reference.trainable_weights]
    average, m, v = list(weights), [0] * len(weights), [0] * len(weights)
    for n in (1, 2, 3):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(reference.example_losses(*(BATCH[name] for name in INPUTS)))
        gradients = [g.numpy() for g in tape.gradient(loss, reference.trainable_weights)]
        norm = np.sqrt(sum((g**2).sum() for g in gradients))
        decay = state.Progress(step=n - 1).ema_decay(settings.OptimizerSettings())
        losses, found_norm = step(BATCH, 1e-3, decay, 1.0)
        assert decay == n / (9 + n) and norm > 0.05
        assert [losses.mean(), found_norm] == pytest.approx([float(loss), norm], rel=1e-3)
        for i, gradient in enumerate(g * 0.05 / norm for g in gradients):
            m[i], v[i] = 0.9 * m[i] + 0.1 * gradient, 0.999 * v[i] + 0.001 * gradient**2
            rate = 1e-3 * np.sqrt(1 - 0.999**n) / (1 - 0.9**n)
            weights[i] = weights[i] - rate * m[i] / (np.sqrt(v[i]) + 1e-8)
            average[i] = decay * average[i] + (1 - decay) * weights[i]
            reference.trainable_weights[i].assign(weights[i])
    for model, expected in ((step.model, weights), (step.average, average)):
        for weight, array in zip(model.trainable_weights, expected, strict=True):
            np.testing.assert_allclose(weight.numpy(), array, atol=2e-5)


def test_the_average_without_warm_up():
    assert state.Progress().ema_decay(settings.OptimizerSettings(ema_warmup=False)) == 0.999
    assert state.Progress(step=10**5).ema_decay(settings.OptimizerSettings()) == 0.999


@functools.cache
def plain_outcome(name):
    return stepper(name, gradient_accumulation_steps=1)(BATCH, 1e-3, 0.9, 1.0)


@pytest.mark.parametrize(
    "name, other, tolerance",
    [
        ("sb", {"gradient_accumulation_steps": 4}, 1e-4),
        ("light", {"gradient_accumulation_steps": 2, "xla": True}, 1e-4),
        ("cr", {"xla": True}, 1e-3),
        ("cr", {"precision": "bfloat16"}, 0.05),
        ("light", {"precision": "bfloat16"}, 0.05),
        ("light", {"precision": "float16"}, 0.01),
    ],
)
def test_ways_to_compute_a_step_agree(name, other, tolerance):
    varied = stepper(name, **{"gradient_accumulation_steps": 1} | other)
    expected, found = plain_outcome(name), varied(BATCH, 1e-3, 0.9, 128.0)
    np.testing.assert_allclose(np.append(*found), np.append(*expected), rtol=tolerance)
    assert {weight.dtype for weight in varied.model.weights} == {"float32"}
    if "precision" in other:
        assert not np.array_equal(np.append(*found), np.append(*expected))


def test_a_step_that_xla_compiles_for_a_cpu_has_no_fft_to_hang_in():
    for xla in (False, True):
        traced = stepper(xla=xla)._gradients.get_concrete_function([BATCH[n] for n in INPUTS], 1.0)
        assert any("FFT" in op.type for op in traced.graph.get_operations()) != xla


def test_a_non_finite_gradient_moves_nothing():
    step = stepper()
    before = step.arrays()
    assert not np.isfinite(step(BATCH | {"noisy": BATCH["noisy"] * np.inf}, 1e-3, 0.9, 1.0)[1])
    np.testing.assert_equal(step.arrays(), before)


def test_whole_utterances_of_any_length_share_one_graph():
    step = stepper(crop_samples=0)
    for length in (700, 1000):
        batch = {
            name: x[:, :length] if name in ("noisy", "clean") else x for name, x in BATCH.items()
        }
        assert np.isfinite(step(batch | {"length": tf.fill([4], 700)}, 1e-3, 0.9, 1.0)[1])
    assert step._step.experimental_get_tracing_count() == 1


def test_float16_lowers_its_loss_scale_and_loses_no_step(small, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(state, "FIRST_LOSS_SCALE", 2.0**30)
    flags = ["--flagfile", small / "data.flags", "--test_files=", "--checkpoint_dir", tmp_path]
    run_here(capsys, "train", *flags, *QUICK, "--precision=float16", "--max_steps=3").check()
    arrays, header = CheckpointFolder(tmp_path).read_state()
    assert 1 < header["progress"]["loss_scale"] < 2**30 and arrays["adam/step"] == 3
