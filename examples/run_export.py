"""Runs a causal export hop by hop, with neither TensorFlow nor se_tf.

pip install numpy soundfile onnxruntime    # or ai-edge-litert, for model.tflite
python run_export.py exported/model.onnx noisy.wav clean.wav
"""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile

Step = Callable[[np.ndarray, np.ndarray], list[np.ndarray]]


def load(path: Path) -> Step:
    if path.suffix == ".onnx":
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Or it reports to Microsoft.
        import onnxruntime

        session = onnxruntime.InferenceSession(path)
        names = ["enhanced", "next_state"]
        return lambda noisy, state: session.run(names, {"noisy": noisy, "state": state})

    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(str(path)).get_signature_runner()

    def step(noisy: np.ndarray, state: np.ndarray) -> list[np.ndarray]:
        outputs = runner(noisy=noisy, state=state)
        return [outputs["enhanced"], outputs["next_state"]]

    return step


def main(model: Path, source: Path, target: Path) -> None:
    about = json.loads(model.with_name("export.json").read_text())
    hop, delay = about["hop_samples"], about["delay_samples"]
    noisy, rate_hz = soundfile.read(source, dtype="float32")
    if noisy.ndim != 1 or rate_hz != about["sample_rate_hz"] or target.exists():
        sys.exit(
            f"Give one channel at {about['sample_rate_hz']} Hz, and a new name for the output."
        )
    step, state = load(model), np.zeros((1, about["state_size"]), np.float32)
    hops = np.pad(noisy, (0, delay + -len(noisy) % hop)).reshape(-1, 1, hop)
    for samples in hops:
        samples[:], state = step(samples, state)
    soundfile.write(target, hops.ravel()[delay : delay + len(noisy)], rate_hz, "FLOAT")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
