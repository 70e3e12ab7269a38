"""The models and their stored form. They use Keras alone, and run on any of its backends."""

from se_tf.models import light, unet  # noqa: F401  # Importing them registers them.
from se_tf.models.registry import ModelSpec, build, build_critic, names, recipe, spec

__all__ = ["ModelSpec", "build", "build_critic", "names", "recipe", "spec"]
