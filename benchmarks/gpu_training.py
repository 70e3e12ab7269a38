"""The part of gpu_check.py that runs se_tf's own commands: train, validate, resume and export."""

import contextlib
import csv
import io
import os
import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from se_tf import audio, models
from se_tf.backend import runtime

DATA = Path(__file__).resolve().parent.parent / "data"
_TOLERANCE = 0.02  # Of the export's output against the model's, which may have used TF32.
_ON_A_CPU = """
import sys, numpy, tensorflow as tf
enhance = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
numpy.save(sys.argv[2], enhance(noisy=numpy.load(sys.argv[2]))["enhanced"])
"""


def _command(name: str, *flags: object) -> str:
    """Runs in this process, so that the device's peak memory can be read. Returns its log."""
    with (
        mock.patch.object(sys, "argv", [name, "--noshow_progressbar", *map(str, flags)]),
        contextlib.redirect_stderr(io.StringIO()) as log,
    ):
        try:
            runpy.run_module(f"se_tf.{name}", run_name="__main__")
        except SystemExit as end:
            status = end.code
    if status:
        sys.exit(f"se-tf {name} failed: {log.getvalue()}")
    return log.getvalue()


def run(name: str, size: str, precision: str, steps: int, *flags: str) -> dict[str, Any]:
    """Trains for two steps, resumes for the other steps, and runs the export on a CPU."""
    runtime.start()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = f"--checkpoint_dir={folder / 'run'}"
        training = [model, f"--model={name}", f"--model_size={size}", f"--precision={precision}"]
        for split in "train", "dev":
            training += [f"--{split}_files={DATA}/{split}.csv"]
            training += [f"--audio_aug_mix_noise_{split}_dirs_or_files={DATA}/noise/{split}"]
        training += ["--limit_dev=2", "--stratify_by=wav_filesize", "--n_quantiles=2", *flags]
        training += ["--noearly_stop", "--max_to_keep=1", *["--sb_steps=1"] * (name == "sb")]
        _command("train", *training, "--max_steps=2")
        log = _command("train", *training, f"--max_steps={steps}")
        if "Resuming from step 2" not in log:
            sys.exit(f"The run did not resume: {log}")
        with open(folder / "run/history.csv", newline="") as file:
            losses = [float(row["dev_loss"]) for row in csv.DictReader(file)]
        _check_export(folder, model, models.recipe(name).is_causal)
    rates = list(map(float, re.findall(r"\(([\d.]+) examples/s", log)))
    return {"first_loss": losses[0], "last_loss": min(losses[1:]), "rate": float(np.median(rates))}


def _check_export(folder: Path, model: str, is_causal: bool) -> None:
    import se_tf

    formats = "saved_model,onnx" if is_causal else "saved_model"
    _command("export", model, f"--output_dir={folder / 'export'}", f"--export_formats={formats}")
    noisy = audio.read_mono(DATA / "pair.wav")[8000:16000]
    expected = se_tf.Enhancer.load(folder / "run").enhance(noisy, 16000)
    np.save(path := folder / "noisy.npy", noisy[None])
    command = [sys.executable, "-c", _ON_A_CPU, str(folder / "export/saved_model"), str(path)]
    subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True)
    outputs = [np.load(path)[0]]
    outputs += [se_tf.Enhancer.load(folder / "export").enhance(noisy, 16000)] if is_causal else []
    for output in outputs:
        if not np.linalg.norm(output - expected) < _TOLERANCE * np.linalg.norm(expected):
            sys.exit("On a CPU, an export does not give the model's output.")
