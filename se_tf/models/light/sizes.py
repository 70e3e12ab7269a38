"""The sizes of `light` are different networks, which their arguments tell apart."""

from typing import Any

from se_tf.models.base import Model
from se_tf.models.light.bands import Bands
from se_tf.models.light.gru_mask import GruMask


def build(**arguments: Any) -> Model:
    return (Bands if "width" in arguments else GruMask)(**arguments)
