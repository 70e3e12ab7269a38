"""Trains the classifier that finds music and applause, and puts it into the package.

  python -m recipes.passages.train --data $DENOISER_DATA --extra $EXTRA

The folder is the one that recipes/shipped/gather.py wrote. Examples are mixed as powers, which is
far faster than mixing samples.
"""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from recipes.passages import sounds
from recipes.shipped import ship
from se_tf.backend import runtime, tf
from se_tf.cli import command
from se_tf.inference import classifier
from se_tf.inference.classifier import BANDS, HOPS_PER_STEP, KINDS

STEPS, BATCH_SIZE, HOPS = 3000, 24, 256
Pools = dict[str, list[np.ndarray]]
# Of each kind of background. The others are noise, or nothing.
BACKGROUNDS = {
    "music": 0.31,
    "applause": 0.12,
    "crowd": 0.03,
    "timecode": 0.02,
    "tone": 0.03,
    "noise": 0.44,
    "": 0.05,
}


def gathered(data: Path, extra: Path) -> Pools:
    """Returns the powers of all recordings by their kind, and keeps them for the next run."""
    if not (path := data / "passages.npz").exists():
        rng, packages = np.random.default_rng(0), data / "packages"
        sounds.unpack(packages)
        clips: dict[str, Iterable[np.ndarray]] = {
            "speech": sounds.listed([data / "speech.csv"]),
            "noise": sounds.listed([data / "noise.csv"], noise=True),
            "music": sounds.music(packages, "train"),
            "applause": (sounds.applause(rng) for _ in range(200)),
            "crowd": sounds.listed([extra / "noise/train" / name for name in sounds.NOT_NOISE[1:]]),
            "timecode": (sounds.timecode(rng) for _ in range(12)),
            "tone": (sounds.tone(rng) for _ in range(60)),
        }
        arrays: dict[str, Any] = {
            f"{kind} {number}": classifier.powers(samples / samples.std())
            for kind, each in clips.items()
            for number, samples in enumerate(each)
            if len(samples) > 2 * classifier.RATE_HZ
        }
        np.savez(path, **arrays)
    pools: Pools = {}
    with np.load(path) as archive:
        for name in archive.files:
            pools.setdefault(name.split()[0], []).append(archive[name])
    return pools


def excerpt(rng: Generator, pools: Pools, kind: str) -> np.ndarray:
    """Returns [HOPS, value] at a mean power of 1, at another speed, pitch and colour."""
    power = pools[kind][rng.integers(len(pools[kind]))]
    speed = 1 if kind == "timecode" else np.exp(rng.uniform(-0.2, 0.2))
    first = rng.integers(max(len(power) - int(HOPS * speed), 1))
    power = power[(first + np.arange(HOPS) * speed).astype(int) % len(power)]
    shift = 0 if kind == "timecode" else rng.uniform(-0.12, 0.12)
    if kind == "speech" and rng.random() < 0.15:
        shift = rng.uniform(0.1, 0.7)  # A child, or a shout.
    centres = np.geomspace(540, 8100, BANDS) - 500
    places = np.interp(centres * np.exp(-shift), centres, np.arange(BANDS)).round().astype(int)
    colour = np.interp(np.arange(BANDS), np.linspace(0, BANDS, 6), rng.normal(0, 0.4, 6))
    power = np.concatenate([power[:, places] * np.float32(10**colour), power[:, BANDS:]], axis=1)
    return power / (power[:, :BANDS].mean() + 1e-20)


def in_a_room(rng: Generator, power: np.ndarray) -> np.ndarray:
    tail = np.exp(-np.arange(24) * 0.44 / rng.uniform(0.2, 1.5))
    tail *= 10 ** rng.uniform(-1.2, 0.6) / tail.sum()
    tail[0] = 1
    lags = np.subtract.outer(np.arange(HOPS), np.arange(HOPS))
    spread = np.where((lags >= 0) & (lags < len(tail)), tail[lags % len(tail)], 0) / tail.sum()
    return spread.astype(np.float32) @ power


def stretch(rng: Generator) -> np.ndarray:
    """Returns bool [HOPS]: all of the example, its start, its end, or a part within."""
    first, last = np.sort(rng.integers(-HOPS // 2, 3 * HOPS // 2, 2))
    return (np.arange(HOPS) >= first) & (np.arange(HOPS) < max(last, first + 20))


def example(rng: Generator, pools: Pools) -> tuple[np.ndarray, np.ndarray]:
    """Returns the features, and [step, kind] labels. A label of -1 is not judged."""
    power = np.zeros((HOPS, BANDS + 4), np.float32)
    labels = np.zeros((HOPS, len(KINDS)), np.float32)
    part = stretch(rng) if rng.random() < 0.4 else np.ones(HOPS, bool)
    for where in (part, ~part)[: 1 + (not part.all())]:
        if kind := rng.choice(list(BACKGROUNDS), p=list(BACKGROUNDS.values())):
            layer = excerpt(rng, pools, kind)
            if kind != "timecode" and rng.random() < 0.35:
                layer += excerpt(rng, pools, "noise") * 10 ** rng.uniform(-3.5, -0.8)
            power[where] = layer[where] * 10 ** rng.uniform(-0.5, 0.5)
            if (kind := kind.replace("crowd", "applause")) in KINDS:
                labels[where, KINDS.index(kind)] = 1
    if rng.random() < 0.6:
        voice = excerpt(rng, pools, "speech") * (where := stretch(rng))[:, None]
        is_loud = voice[:, :BANDS].mean(axis=1) > 0.01
        near, around = (np.convolve(is_loud, np.ones(size), "same") > 0 for size in (5, 13))
        if rng.random() < 0.5:  # The background makes way for the voice.
            power *= np.where(where, 10 ** rng.uniform(-4, -1), 1).astype(np.float32)[:, None]
            labels[where, 1:] = -1
        power += 10 ** rng.uniform(-0.5, 1.5) * (
            in_a_room(rng, voice) if rng.random() < 0.4 else voice
        )
        labels[around], labels[near, 0] = -1, 1
    if rng.random() < 0.2:  # A telephone, or a codec at a low rate.
        power[:, rng.integers(66, BANDS) : BANDS] *= 1e-7
        power[:, : rng.integers(15)] *= 1e-3
    power += np.float32(10 ** rng.uniform(-8, -3.5) * rng.uniform(0.5, 1.5, power.shape))
    return classifier.features(power), labels[HOPS_PER_STEP // 2 :: HOPS_PER_STEP]


def network() -> Any:
    """Returns a model from [batch, hop, band, 3] to logits [batch, step, kind]."""
    import keras
    from keras import layers

    def normed(layer: Any, x: Any) -> Any:
        return layers.ReLU()(layers.BatchNormalization(momentum=0.95)(layer(x)))

    x = inputs = keras.Input((None, BANDS, 3))
    for width, strides in (16, (1, 2)), (32, (2, 2)), (48, (2, 2)), (48, (1, 2)):
        x = normed(layers.Conv2D(width, 3, strides, "same", use_bias=False), x)
    x = normed(layers.Dense(96, use_bias=False), layers.Reshape((-1, 6 * 48))(x))
    for dilation in 1, 2, 4, 8:
        x += normed(layers.Conv1D(96, 3, padding="same", dilation_rate=dilation, use_bias=False), x)
    return keras.Model(inputs, layers.Dense(len(KINDS))(x))


def trained(pools: Pools, steps: int) -> Any:
    import keras
    from keras import ops

    def loss(labels: Any, logits: Any) -> Any:
        errors = ops.binary_crossentropy(0.005 + 0.99 * ops.relu(labels), logits, from_logits=True)
        return ops.mean(ops.where(labels < 0, 0.0, errors) * [2.0, 1.0, 1.0, 1.0], axis=-1)

    def batches() -> Any:
        rng = np.random.default_rng(1)
        while True:
            yield tuple(
                map(np.stack, zip(*(example(rng, pools) for _ in range(BATCH_SIZE)), strict=True))
            )

    keras.utils.set_random_seed(0)
    model, rate = network(), keras.optimizers.schedules.CosineDecay(3e-3, steps)
    model.compile(keras.optimizers.AdamW(rate, weight_decay=0.05), loss, jit_compile=False)
    model.fit(batches(), steps_per_epoch=steps // 10, epochs=10, verbose=2)
    return model


def export(model: Any) -> None:
    import tf2onnx

    model.set_weights([x.astype(np.float16).astype(np.float32) for x in model.get_weights()])
    signature = [tf.TensorSpec((1, None, BANDS, 3), name="features")]
    function = tf.function(lambda features: tf.sigmoid(model(features)), signature)
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    tf2onnx.convert.from_function(function, signature, opset=17, output_path=str(classifier.PATH))
    ship.halve(classifier.PATH)


def main() -> None:
    parser = command.ScriptParser(__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--extra", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=STEPS)
    given = parser.parse_args()
    pools = gathered(given.data.resolve(), given.extra.resolve())
    runtime.start()
    export(trained(pools, given.steps))


if __name__ == "__main__":
    command.guarded(main)
