"""The models. Each module here is one `--model`; `parts/` holds what they share.

A model's module defines `MODEL`, which makes a `parts.base.Model`, and `RECIPE`, a literal with
the fields of `Recipe`. The recipe is read from the source, so that flags can be checked without
the seconds that importing Keras takes.
"""

import ast
import dataclasses
import functools
import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from se_tf.util.errors import InputError

if TYPE_CHECKING:
    from se_tf.models.base import Model


_FILES = {"cr": "unet/cr", "light": "light/__init__", "sb": "unet/sb"}


@dataclasses.dataclass(frozen=True)
class Recipe:
    sizes: dict[str, dict[str, Any]]  # Constructor arguments by size; the first is the default.
    options: dict[str, Any] = dataclasses.field(default_factory=dict)  # More, with their defaults.
    optimizer: dict[str, Any] = dataclasses.field(default_factory=dict)  # Of OptimizerSettings.
    optimizer_by_size: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    is_causal: bool = False
    xla_on: list[str] = dataclasses.field(default_factory=list)  # "cpu", "gpu": where it is faster.
    # By size, the audio that a CPU computes at once: more is slower and takes more memory.
    cpu_part_seconds: dict[str, float] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """All that it takes to rebuild a network; saved as JSON beside its weights."""

    name: str
    size: str
    settings: dict[str, Any]

    def updated(self, options: Mapping[str, Any]) -> "ModelSpec":
        """Takes those of `options` that this model has."""
        taken = {key: value for key, value in options.items() if key in self.settings}
        return dataclasses.replace(self, settings={**self.settings, **taken})


def names() -> list[str]:
    return list(_FILES)


@functools.cache
def recipe(name: str) -> Recipe:
    if name not in names():
        raise InputError(f"--model={name}: no such model. Use one of {', '.join(names())}.")
    module = ast.parse((Path(__file__).parent / f"{_FILES[name]}.py").read_bytes())
    literal = next(
        node.value
        for node in module.body
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "RECIPE"
    )
    return Recipe(**ast.literal_eval(literal))


def spec(name: str, size: str | None = None) -> ModelSpec:
    sizes = recipe(name).sizes
    size = size or next(iter(sizes))
    if size not in sizes:
        raise InputError(f"--model_size={size}: --model={name} comes in {', '.join(sizes)}.")
    return ModelSpec(name, size, {**sizes[size], **recipe(name).options})


def build(model: ModelSpec, *, seed: int = 0, precision: str = "float32") -> "Model":
    """Returns a network with fresh weights that depend on `seed` alone."""
    recipe(model.name)  # Refuses a name that is not ours before anything is imported.
    path = _FILES[model.name].removesuffix("/__init__")
    module = importlib.import_module(f"{__name__}.{path.replace('/', '.')}")
    policy = precision if precision == "float32" else f"mixed_{precision}"
    return module.MODEL(**model.settings, seed=seed, policy=policy)
