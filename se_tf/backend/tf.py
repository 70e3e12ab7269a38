"""Stands for TensorFlow, which it imports when one of its names is first used.

Write `from se_tf.backend import tf` in a module that declares settings. A command can then check
its flags, or run in the small install, without the seconds that TensorFlow takes to load.
"""

import importlib
from typing import Any

Tensor = Any  # For annotations, which must not load TensorFlow.


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # Tools that inspect every module ask for these.
        raise AttributeError(name)
    return getattr(importlib.import_module("tensorflow"), name)
