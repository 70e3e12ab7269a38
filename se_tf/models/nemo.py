"""Translates a NeMo NCSN++ model's configuration and weights into ours. It imports no NeMo."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from se_tf import models
from se_tf.util.errors import InputError

_LEVELS = 4
_TRANSFORM = {"fft_length": (510, None), "hop_length": (128, None), "magnitude_power": (0.5, 1.0)}
_TRANSFORM |= {"scale": (0.33, 1.0), "center": (True, True)}
# Each setting that our networks have built in: its value here, and NeMo's default.
_BUILT_IN: dict[str, tuple[Any, Any]] = {
    "sample_rate": (16000, 16000),
    "normalize_input": (True, False),
    **{
        f"{part}.{key}": pair for part in ("encoder", "decoder") for key, pair in _TRANSFORM.items()
    },
    "estimator._target_": ("SpectrogramNoiseConditionalScoreNetworkPlusPlus", None),
    "estimator.out_channels": (1, 1),
    "estimator.nonlinearity": ("swish", "swish"),
    "estimator.num_resolutions": (_LEVELS, _LEVELS),
    "estimator.pad_time_to": (64, 16),
}
_BUILT_INTO: dict[str, dict[str, tuple[Any, Any]]] = {
    "cr": {"estimator.in_channels": (1, 1), "estimator.conditioned_on_time": (False, False)},
    "sb": {
        "estimator.in_channels": (2, 1),
        "estimator.conditioned_on_time": (True, False),
        "estimator_output": ("data_prediction", None),
        "noise_schedule._target_": ("SBNoiseScheduleVE", None),
        "noise_schedule.time_max": (1.0, 1.0),
        "sampler.estimator_time": ("previous", "previous"),
    },
}
_BLOCK_PARTS = {
    "input_block.0": "norm1",
    "middle_conv": "conv1",
    "diffusion_step_projection.1": "time",
    "output_block.0": "norm2",
    "output_block.3": "conv2",
    "residual_projection": "shortcut",
}
_SINGLE_LAYERS = {
    "output_projection": "head",
    "ncsnpp.time_embedding.0": "time",
    "ncsnpp.time_embedding.1": "time_dense1",
    "ncsnpp.time_embedding.3": "time_dense2",
}


def _setting(config: Mapping[str, Any], path: str, default: Any = None) -> Any:
    value: Any = config
    for key in path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    if value is None:
        return default
    return value.rpartition(".")[2] if path.endswith("_target_") else value


def spec_of(config: Mapping[str, Any]) -> models.ModelSpec:
    """Refuses any setting with which our network would not compute what NeMo's does."""
    name = "sb" if "noise_schedule" in config else "cr"
    differences = [
        f"{path} is {_setting(config, path, default)}, not {ours}"
        for path, (ours, default) in {**_BUILT_IN, **_BUILT_INTO[name]}.items()
        if _setting(config, path, default) != ours
    ]
    if differences:
        raise InputError(
            f"{'; '.join(differences)}. Only predictive and Schrödinger-bridge NCSN++ models with "
            "the paper's front end can be imported."
        )
    shape = {
        "widths": list(_setting(config, "estimator.channels", (128, 128, 256, 256, 256))),
        "blocks": _setting(config, "estimator.num_res_blocks", 2),
    }
    recipe = models.recipe(name)
    size = next((size for size, known in recipe.sizes.items() if known == shape), "imported")
    spec = models.ModelSpec(name, size, shape | recipe.options)
    sources = {"sb_k": "noise_schedule.k", "sb_c": "noise_schedule.c"}
    sources |= {"sb_sampler": "sampler.process", "sb_steps": "sampler.num_steps"}
    return spec.updated({k: _setting(config, v, recipe.options.get(k)) for k, v in sources.items()})


def weights_of(state: Mapping[str, np.ndarray], spec: models.ModelSpec) -> dict[str, np.ndarray]:
    """Renames the estimator's weights, and puts each kernel's axes in Keras's order."""
    weights = {}
    for key, array in state.items():
        if not key.startswith("estimator."):
            continue  # STFT windows, and the sampler's second name for the estimator.
        module, _, kind = key.removeprefix("estimator.").rpartition(".")
        layer = _layer_name(module, spec.settings["blocks"])
        names = {"weight": "kernel", "bias": "bias", "W": "omega"}
        if "_norm" in layer:
            names = {"weight": "scale", "bias": "offset"}
        axes = (2, 3, 1, 0) if array.ndim == 4 else None
        weights[f"{layer}/{names[kind]}"] = np.ascontiguousarray(array.transpose(axes), np.float32)
    return weights


def _layer_name(module: str, blocks: int) -> str:
    if module in _SINGLE_LAYERS:
        return _SINGLE_LAYERS[module]
    if match := re.fullmatch(r"ncsnpp\.(input_pyramid|projection_blocks)\.(\d+)", module):
        return ("pyramid" if match[1] == "input_pyramid" else "tap") + match[2]
    match = re.fullmatch(r"ncsnpp\.(input|output)_blocks\.(\d+)\.(.+)", module)
    if not match or match[3] not in _BLOCK_PARTS:
        raise InputError(f"estimator.{module} is no part of NCSN++. Import a model that is one.")
    level, number = divmod(int(match[2]), blocks)
    stage = f"encoder{level}" if match[1] == "input" else f"decoder{_LEVELS - 1 - level}"
    return f"{stage}_{number}_{_BLOCK_PARTS[match[3]]}"
