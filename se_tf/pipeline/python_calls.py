"""Lets a dataset call Python, without the risk that the program then hangs when it exits.

Python ends a thread that calls it while it shuts down, and an iterator that is still alive would
wait for that thread for ever. So the exit waits for a call that is under way, and no other begins.
"""

import atexit
import functools
import os
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf


@functools.cache
def _gate() -> tuple[tf.CriticalSection, tf.Variable]:
    with tf.init_scope(), tf.device("CPU:0"):
        section, is_open = tf.CriticalSection(), tf.Variable(True, trainable=False)

    def close(owner: int) -> None:
        if os.getpid() == owner:  # A forked child has none of TensorFlow's threads.
            section.execute(lambda: is_open.assign(False))

    atexit.register(close, os.getpid())
    return section, is_open


def called(
    function: Callable[[int], list[np.ndarray]], number: tf.Tensor, specs: Sequence[tf.TensorSpec]
) -> list[tf.Tensor]:
    """The arrays that `function` returns for `number`, in the graph."""
    section, is_open = _gate()

    def call() -> list[tf.Tensor]:
        with tf.control_dependencies([tf.Assert(is_open, ["Python is exiting."])]):
            return tf.numpy_function(lambda n: function(int(n)), [number], [s.dtype for s in specs])

    parts = section.execute(call)
    return [tf.ensure_shape(part, spec.shape) for part, spec in zip(parts, specs, strict=True)]
