"""Starts TensorFlow for a command: quietly, and with the settings that suit this package."""

import contextlib
import logging
import os
import platform
import sys
from collections.abc import Iterator


def prepare(verbose: bool = False) -> None:
    """Call before anything imports TensorFlow. Environment variables that are set win."""
    if "tensorflow" in sys.modules:
        return
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "0" if verbose else "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if platform.machine() == "x86_64":
        # TensorFlow leaves oneDNN off without AVX-512, but our convolutions gain from it there too.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def start(verbose: bool = False) -> None:
    prepare(verbose)
    # Its libraries write to the descriptor while they load, before any log level applies.
    with quiet(not verbose):
        import tensorflow as tf

        gpu_count()
    tf.get_logger().setLevel(logging.INFO if verbose else logging.ERROR)


def gpu_count() -> int:
    """The GPUs that TensorFlow may use. Asking does not start them."""
    import tensorflow as tf

    return len(tf.config.get_visible_devices("GPU"))


@contextlib.contextmanager
def quiet(is_wanted: bool = True) -> Iterator[None]:
    """Drops what the block writes to standard error, from Python or from native code."""
    sys.stderr.flush()
    console = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        if is_wanted:
            os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(console, 2)
            os.close(console)
