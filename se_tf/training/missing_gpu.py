"""Says why TensorFlow sees no GPU, which it otherwise tells only in its own long log."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys

_INSTALL = 'pip install ".[gpu]"'
_ASK = "import tensorflow as tf; tf.config.list_physical_devices('GPU')"
_LOUD = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "dso_loader=1"}
# The most telling comes first.
_REASONS = ("dlerror: (?!libnvinfer)([^;\n]*)", "(failed call to cuInit.*)", "(Cannot dlopen[^.]*)")


def _is_hidden() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def is_unexpected() -> bool:
    """Whether the machine has NVIDIA's driver, and its user has not hidden the GPUs."""
    return bool(shutil.which("nvidia-smi")) and not _is_hidden()


def _has_libraries() -> bool:
    return bool(importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.cudnn"))


def _tensorflows_log() -> str:
    command = [sys.executable, "-c", _ASK]
    return subprocess.run(command, env=os.environ | _LOUD, capture_output=True, text=True).stderr


def explanation() -> str:
    if not (is_unexpected() or _has_libraries()):
        return f"With an NVIDIA GPU, run {_INSTALL}."
    if _is_hidden():
        return "CUDA_VISIBLE_DEVICES hides any GPU."
    log = _tensorflows_log()
    found = next(filter(None, (re.search(pattern, log) for pattern in _REASONS)), None)
    reason = f"TensorFlow says: {found[1].strip().rstrip('.')}. " if found else ""
    if not _has_libraries():
        return f"{reason}To get the CUDA libraries, run {_INSTALL}."
    return (
        f"{reason}The CUDA libraries are installed, so check the driver with nvidia-smi, and "
        "LD_LIBRARY_PATH. --log_level=0 shows TensorFlow's whole log."
    )
