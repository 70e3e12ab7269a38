"""Speech enhancement with online noise mixing and feature-stratified batches.

The names in `__all__` are the whole Python interface; `docs/library.md` describes them. Importing
this package imports neither TensorFlow nor Keras: each name is loaded when it is first used.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from se_tf.inference.enhancer import Enhancer
    from se_tf.inference.stream import Stream
    from se_tf.pipeline.mixed_batches import MixedBatches
    from se_tf.pipeline.sampling.sampler import StratifiedSampler
    from se_tf.settings import MixSettings
    from se_tf.util.errors import InputError

__version__ = "0.1.0"
__all__ = ["Enhancer", "InputError", "MixSettings", "MixedBatches", "StratifiedSampler", "Stream"]

_MODULES = {
    "Enhancer": "inference.enhancer",
    "InputError": "util.errors",
    "MixSettings": "settings",
    "MixedBatches": "pipeline.mixed_batches",
    "StratifiedSampler": "pipeline.sampling.sampler",
    "Stream": "inference.stream",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'se_tf' has no attribute {name!r}")
    return getattr(importlib.import_module(f"se_tf.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
