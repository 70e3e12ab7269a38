"""Makes a run's model one of the shipped ones, and redraws the README's picture.

python -m recipes.shipped.ship runs/upper --name shipped
"""

import logging
import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx
from matplotlib.figure import Figure
from onnx import numpy_helper

import se_tf
from recipes.shipped.keep import keep
from se_tf import audio
from se_tf.backend import runtime
from se_tf.cli import command
from se_tf.models import checkpoints
from se_tf.storage import sealing
from se_tf.util.rates import DEFAULT_RATE_HZ, FULL_BAND_RATE_HZ

ROOT = Path(__file__).parents[2]
SNR_DB = 5


def draw(path: Path) -> None:
    clean, noise = audio.read_channels(ROOT / "data/pair.wav")[0].T
    noisy = clean + noise * clean.std() / noise.std() * 10 ** (-SNR_DB / 20)
    signals = {f"Before: a voice in a crowd, at {SNR_DB} dB": noisy}
    signals["After"] = se_tf.Enhancer.load().enhance(noisy, DEFAULT_RATE_HZ)
    figure, loudest = Figure((10, 2.6), layout="constrained"), None
    for axes, (title, samples) in zip(
        figure.subplots(1, 2, sharey=True), signals.items(), strict=True
    ):
        power, *_, image = axes.specgram(samples, NFFT=512, Fs=16000, noverlap=384, cmap="magma")
        loudest = loudest or 10 * np.log10(power.max())
        image.set_clim(loudest - 70, loudest)
        axes.set(title=title, xlabel="seconds", ylabel="Hz", ylim=(0, 6000))
        axes.label_outer()
    figure.savefig(path, dpi=90, pil_kwargs={"quality": 85})


def _shorten_names(graph: onnx.GraphProto) -> None:
    """Those that TensorFlow made up take a tenth of the file."""
    names = {"": ""} | {value.name: value.name for value in (*graph.input, *graph.output)}
    for tensor in graph.initializer:
        tensor.name = names.setdefault(tensor.name, str(len(names)))

    def rename(inner: onnx.GraphProto) -> None:
        for value in (*inner.input, *inner.output):
            value.name = names.setdefault(value.name, str(len(names)))
        for node in inner.node:
            node.ClearField("name")
            for ends in node.input, node.output:
                ends[:] = [names.setdefault(name, str(len(names))) for name in ends]
            for attribute in (x for x in node.attribute if x.HasField("g")):
                rename(attribute.g)

    graph.ClearField("value_info")
    rename(graph)


def halve(path: Path) -> None:
    """Stores as float16 the matrices that lose nothing by it. They are cast once, at loading."""
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if (
            values.dtype == np.float32
            and values.size > 100
            and (np.float16(values) == values).all()
        ):
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}/half"))
            cast = onnx.helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    _shorten_names(model.graph)
    path.write_bytes(sealing.sealed(model.SerializeToString()))


def main() -> None:
    parser = command.ScriptParser(__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--name", choices=checkpoints.SHIPPED_FOLDERS, required=True)
    run, target = vars(parser.parse_args()).values()
    runtime.start()
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    from se_tf.inference import keras_network
    from se_tf.inference.exporting import onnx_model

    with tempfile.TemporaryDirectory() as path:
        new = keep(run, Path(path))
        spec, weights = new.read_spec(), new.read_weights()[0]
        for rate_hz, name in (
            (DEFAULT_RATE_HZ, checkpoints.ONNX_NAME),
            (FULL_BAND_RATE_HZ, checkpoints.FULL_BAND_ONNX_NAME),
        ):
            onnx_model.write(keras_network.restore(new, spec.at(rate_hz), weights), new.path / name)
            halve(new.path / name)
        checkpoints.SHIPPED_FOLDERS[target].mkdir(exist_ok=True)
        for file in new.path.iterdir():
            shutil.copyfile(file, checkpoints.SHIPPED_FOLDERS[target] / file.name)
    draw(ROOT / "docs/images/before_after.jpg")


if __name__ == "__main__":
    command.guarded(main)
