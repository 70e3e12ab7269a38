"""Writes a trained model for other runtimes: SavedModel, and ONNX and LiteRT if it is causal.

se-tf export --checkpoint_dir runs/demo --output_dir exported
"""

import importlib
import logging
import re

from se_tf import models
from se_tf.cli import command, loading
from se_tf.cli.arguments import Given
from se_tf.cli.config import Config
from se_tf.cli.usage import Usage
from se_tf.models import checkpoints
from se_tf.util import atomic, runtime
from se_tf.util.errors import InputError
from se_tf.util.rates import FULL_BAND_RATE_HZ

log = logging.getLogger("se_tf.export")

# Each format's module in `exporting`, and its name in the folder.
FORMATS = {
    "saved_model": ("saved_model", "saved_model"),
    "onnx": ("onnx_model", checkpoints.ONNX_NAME),
    "litert": ("litert", "model.tflite"),
}
_OTHER_NAMES = {"savedmodel": "saved_model", "tflite": "litert"}

USAGE = Usage(
    __doc__,
    "output_dir checkpoint_dir export_formats model_rate_hz plugins load_evaluate".split(),
    ["Sampler", "load_checkpoint_dir", "log_level"],
    helps={
        "output_dir": "A new or empty folder for the exported model.",
        "checkpoint_dir": "The folder of a run. Default: the shipped model.",
        "model_rate_hz": "48000 exports a shipped model, or one tuned from it, at that rate alone.",
    },
)


def main(given: Given) -> None:
    config = Config(given, of_trained_model=True, prefers_shipped=True)
    config.require("output_dir")
    target, (_, spec) = config["output_dir"], config.trained_model()
    formats = _formats(config["export_formats"], spec)
    if "model_rate_hz" in config.given and not spec.runs_at(config["model_rate_hz"]):
        raise InputError(
            f"--model_rate_hz={config['model_rate_hz']}: this model works at {spec.rate_hz} Hz, "
            "and so does its export. Drop the flag."
        )
    if target.is_file():
        raise InputError(f"--output_dir={target}: exists already. Name a new or empty folder.")
    with atomic.filling(target, last="export.json") as folder:
        if not atomic.is_empty(target):
            raise InputError(f"--output_dir={target}: exists already. Name a new or empty folder.")
        model, _ = loading.load_model(config, config.rate_hz)
        from se_tf.inference.exporting import signatures

        files = [(model, *FORMATS[name]) for name in formats]
        if (
            "onnx" in formats
            and model.rate_hz < FULL_BAND_RATE_HZ
            and spec.runs_at(FULL_BAND_RATE_HZ)
        ):
            wider, _ = loading.load_model(config, FULL_BAND_RATE_HZ)
            files.append((wider, FORMATS["onnx"][0], checkpoints.FULL_BAND_ONNX_NAME))
        for network, module, name in files:
            log.info("Writing %s.", target / name)
            with runtime.quiet(config["log_level"] > 0):
                writer = importlib.import_module(f"se_tf.inference.exporting.{module}")
                writer.write(network, folder / name)
        atomic.write_json(folder / "export.json", signatures.description(model))
    print(f"Exported {', '.join(formats)} into {target}")


def _formats(text: str | None, spec: models.ModelSpec) -> list[str]:
    recipe = models.recipe(spec.name)
    possible = (
        list(FORMATS) if recipe.is_causal else ["saved_model"] + ["onnx"] * recipe.exports_to_onnx
    )
    named = [_OTHER_NAMES.get(word, word) for word in re.findall(r"[^\s,;]+", (text or "").lower())]
    for name in (name for name in named if name not in possible):
        cause = f"{name} needs a causal model" if name in FORMATS else f"no format is called {name}"
        raise InputError(f"--export_formats={text}: {cause}. Use {', '.join(possible)}.")
    return list(dict.fromkeys(named)) or possible


if __name__ == "__main__":
    command.run(main, USAGE)
