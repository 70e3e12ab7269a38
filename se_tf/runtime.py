"""Starts TensorFlow for a command: quietly, and with the settings that suit this package."""

import logging
import os
import platform
import sys
import tempfile


def start(verbose: bool = False) -> None:
    """Call before anything imports TensorFlow. Environment variables that are set win."""
    if "tensorflow" in sys.modules:
        return
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "0" if verbose else "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if platform.machine() == "x86_64":
        # TensorFlow leaves oneDNN off without AVX-512, but our convolutions gain from it there too.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # Its libraries write to the descriptor while they load, before any log level applies.
    sys.stderr.flush()
    console = os.dup(2)
    with tempfile.TemporaryFile() as chatter:
        if not verbose:
            os.dup2(chatter.fileno(), 2)
        try:
            import tensorflow as tf

            tf.config.list_physical_devices()
        finally:
            os.dup2(console, 2)
            os.close(console)
    tf.get_logger().setLevel(logging.INFO if verbose else logging.ERROR)
