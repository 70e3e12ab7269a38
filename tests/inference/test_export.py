"""Each export in its own runtime, against Keras; fine-tuning; and scores without a reference."""

import json

import numpy as np
import pytest
import soundfile

import se_tf
from se_tf import audio
from se_tf.inference import keras_network
from se_tf.models import checkpoints
from tests import helpers
from tests.helpers import run_here, write

pytestmark = pytest.mark.deployment

CLEAN, NOISE = audio.read_channels(helpers.DATA / "pair.wav")[0].T
NOISY = (CLEAN + 0.5 * NOISE)[8000 : 8000 + 40 * 256]
STORED = helpers.ROOT / "tests/fixtures/checkpoints/format1"
RUN_SAVED_MODEL = """
import sys, numpy as np, tensorflow as tf
model, noisy = tf.saved_model.load(sys.argv[1] + "/saved_model"), np.load(sys.argv[2])[None]
found = {"whole": model.signatures["serving_default"](noisy=noisy)["enhanced"][0]}
if stream := model.signatures.get("stream"):
    state = tf.zeros(stream.structured_input_signature[1]["state"].shape)
    first = stream(noisy=noisy[:, :768], state=state)
    rest = stream(noisy=noisy[:, 768:], state=first["next_state"])
    found["stream"] = np.concatenate([first["enhanced"][0], rest["enhanced"][0]])
assert "se_tf" not in sys.modules
np.savez(sys.argv[3], **found)
"""
WITHOUT_US = """
import runpy, sys
sys.modules["tensorflow"] = sys.modules["keras"] = sys.modules["se_tf"] = None
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.fixture(scope="module", params=["shipped", "light", "cr", "sb", "../format2/light"])
def exported(request, tmp_path_factory):
    """The export's folder, and what Keras makes of `NOISY`."""
    path = checkpoints.SHIPPED if request.param == "shipped" else STORED / request.param
    target, folder = tmp_path_factory.mktemp("export") / "new", checkpoints.CheckpointFolder(path)
    named = [] if request.param == "shipped" else [f"--checkpoint_dir={path}"]
    result = helpers.run("-m", "se_tf.export", *named, f"--output_dir={target}").check()
    assert all(line.startswith("Writing ") for line in result.err.splitlines())
    model = keras_network.restore(folder, folder.read_spec(), folder.read_weights()[0])
    return target, se_tf.Enhancer(keras_network.KerasNetwork(model)).enhance(NOISY, model.rate_hz)


def test_exports_equal_keras_in_their_own_runtimes(exported, tmp_path):
    folder, expected = exported
    np.save(tmp_path / "in.npy", NOISY)
    helpers.run("-c", RUN_SAVED_MODEL, folder, tmp_path / "in.npy", tmp_path / "out.npz").check()
    found, about = np.load(tmp_path / "out.npz"), json.loads((folder / "export.json").read_text())
    np.testing.assert_allclose(found["whole"], expected, atol=1e-4)
    if "hop_samples" not in about:
        assert sorted(path.name for path in folder.iterdir()) == ["export.json", "saved_model"]
        return
    rate_hz = about["sample_rate_hz"]
    delay = about["delay_samples"]
    np.testing.assert_allclose(found["stream"][delay:], expected[:-delay], atol=1e-5)
    np.testing.assert_allclose(
        se_tf.Enhancer.load(folder).enhance(NOISY, rate_hz), expected, atol=1e-5
    )
    source = write(tmp_path / "a.wav", NOISY, rate_hz)
    for name in "model.onnx", "model.tflite":
        target = tmp_path / f"{name}.wav"
        helpers.run(
            "-c", WITHOUT_US, "examples/run_export.py", folder / name, source, target
        ).check()
        np.testing.assert_allclose(soundfile.read(target)[0], expected, atol=1e-5)


@pytest.mark.parametrize("name", checkpoints.SHIPPED_FOLDERS)
def test_a_shipped_model_is_exported_with_its_full_band(name, tmp_path, capsys):
    rate_hz = 48000 if name == "shipped" else 16000
    flags = [f"--checkpoint_dir={name}", f"--model_rate_hz={rate_hz}", "--export_formats=onnx"]
    run_here(capsys, "export", *flags, f"--output_dir={tmp_path}").check()
    exported, shipped = (se_tf.Enhancer.load(path) for path in (tmp_path, name))
    assert (exported.model_rate_hz, shipped.model_rate_hz) == (rate_hz, 16000)
    np.testing.assert_allclose(
        *(own.enhance(NOISY, 48000) for own in (exported, shipped)), atol=1e-5
    )


def test_the_shipped_models_export_keeps_its_interface(tmp_path, capsys):
    run_here(capsys, "export", f"--output_dir={tmp_path}", "--export_formats=onnx").check()
    assert json.loads((tmp_path / "export.json").read_text()) == {
        "format_version": 1,
        "sample_rate_hz": 16000,
        "hop_samples": 256,
        "delay_samples": 256,
        "state_size": 3203,
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([f"--checkpoint_dir={STORED}/cr", "--export_formats=ONNX"], "needs a causal model"),
        (["--export_formats=coreml"], "no format is called"),
        ([f"--output_dir={STORED}"], "exists already"),
    ],
)
def test_bad_exports_are_refused(tmp_path, capsys, flags, message):
    assert message in run_here(capsys, "export", f"--output_dir={tmp_path}/a", *flags).refusal()
    assert not (tmp_path / "a").exists()


def test_a_damaged_or_newer_export_is_refused(tmp_path):
    import onnx

    model = onnx.load(checkpoints.SHIPPED / "model.onnx")
    next(item for item in model.metadata_props if item.key == "format_version").value = "99"
    for content, message in (model.SerializeToString(), "Upgrade"), (b"text", "damaged"):
        (tmp_path / "model.onnx").write_bytes(content)
        with pytest.raises(se_tf.InputError, match=message):
            se_tf.Enhancer.load(tmp_path)


@pytest.mark.parametrize(("name", "model"), [("shipped", "light"), ("shipped-offline", "offline")])
def test_fine_tuning_starts_from_a_shipped_model_and_resumes(small, tmp_path, capsys, name, model):
    flags = [f"--flagfile={small}/data.flags", "--test_files=", "--crop_seconds=0.5", "--noxla"]
    flags += [f"--load_checkpoint_dir={name}", f"--checkpoint_dir={tmp_path}"]
    flags += [f"--model={model}", "--model_size=bands", "--dev_files="]
    run_here(capsys, "train", *flags, "--max_steps=2").check()
    saved = f"--flagfile={tmp_path}/flags.txt"
    assert "Resuming from step 2" in run_here(capsys, "train", saved, "--max_steps=4").check().err
    assert "--optimizer was" in run_here(capsys, "train", saved, "--optimizer=adam").refusal()
    tuned, shipped = (se_tf.Enhancer.load(path).enhance(NOISY, 48000) for path in (tmp_path, name))
    assert -90 < helpers.level_db(tuned - shipped) - helpers.level_db(shipped) < -15
    assert (
        "cannot be trained"
        in run_here(capsys, "train", saved, "--checkpoint_dir=shipped").refusal()
    )


def test_dnsmos_scores_recordings_without_a_reference(tmp_path, capsys):
    from speechmos import dnsmos

    noisy = np.tile(CLEAN + NOISE, 3)[:150000] / 2
    write(tmp_path / "in/a.wav", noisy)
    write(tmp_path / "in/silent.wav", np.zeros(900))
    flags = f"--noisy_dir={tmp_path}/in", f"--report_dir={tmp_path}/report"
    assert "1 of 2 utterances lack a score" in run_here(capsys, "evaluate", *flags).check().err
    row, silent = helpers.read_csv(tmp_path / "report/scores.csv")
    expected = dnsmos.run(noisy, 16000)["ovrl_mos"]
    assert float(row["noisy_dnsmos_ovrl"]) == pytest.approx(expected, abs=1e-4)
    assert float(row["delta_dnsmos_bak"]) > 1 and "silent" in silent["missing_reason"]
    run_here(capsys, "evaluate", *flags, f"--enhanced_dir={tmp_path}/in", "--overwrite").check()
    summary = json.loads((tmp_path / "report/summary.json").read_text())
    assert summary["sets"]["no_reference"]["overall"]["dnsmos_sig"]["delta"] == 0
    assert (tmp_path / "report/examples/no_reference_0_noisy.wav").exists()


def test_dnsmos_hears_the_end_of_a_long_file():
    from speechmos import dnsmos

    speech = np.resize(CLEAN, 20 * 16000).astype(np.float32)
    spoilt = speech + helpers.hiss(0, len(speech), 0.05) * (np.arange(len(speech)) > 16 * 16000)
    before, after = (se_tf.score(None, x / 2, 16000)["dnsmos_bak"] for x in (speech, spoilt))
    assert dnsmos.run(spoilt / 2, 16000)["bak_mos"] > after + 0.1 and before > after + 0.1


def test_memory_does_not_grow_with_the_file(tmp_path):
    def peak_bytes(minutes):
        source = write(tmp_path / "a.wav", helpers.hiss(0, minutes * 60 * 48000), 48000, "PCM_16")
        flags = "--input", source, "--output", tmp_path / "b.wav"
        return helpers.peak_bytes("se_tf.enhance", *flags, "--overwrite")

    assert peak_bytes(14) < peak_bytes(2) + 40e6  # Twelve more minutes are 138 MB of floats.
