"""The mixer's effects. Each module here is one, and registers itself.

Flags follow from these modules, so they import TensorFlow only inside `apply`.
"""

from se_tf.pipeline.mixing.effects.base import EFFECTS
from se_tf.util import registry

registry.import_all(__name__)

# Plug-ins come later, and never change this.
BUILT_IN = tuple(sorted(EFFECTS, key=lambda name: EFFECTS[name].order))


def names() -> list[str]:
    """In the order in which they are applied."""
    return sorted(EFFECTS, key=lambda name: EFFECTS[name].order)
