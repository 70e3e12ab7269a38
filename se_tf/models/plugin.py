"""Registers a user's model, and does for it what se_tf's own models do by hand."""

import contextlib
import inspect
import json
import random
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from se_tf.models import losses
from se_tf.models.registry import MODELS, Recipe
from se_tf.util.errors import InputError
from se_tf.util.setting import Setting

if TYPE_CHECKING:
    from se_tf.models.base import Critic, Model


def register_model(
    name: str,
    build: Callable[..., "Model"],
    *,
    sizes: Mapping[str, Mapping[str, Any]] | None = None,
    learning_rate: float | None = None,
    causal: bool = False,
    loss: str | Mapping[str, float] | None = None,
    critic: Callable[..., "Critic"] | None = None,
    critic_optimizer: Any = None,
) -> None:
    """Adds a model. `build(rate_hz=..., **arguments)` returns an `se_tf.Model`.

    `sizes` gives the arguments for each size, of which the first is the default. They are stored
    as JSON with the weights. `critic(rate_hz=...)` returns an `se_tf.Critic`, which learns with
    the `se_tf.OptimizerSettings` in `critic_optimizer`.
    """
    try:
        stored = {size.lower(): dict(each) for size, each in (sizes or {"default": {}}).items()}
        stored = json.loads(json.dumps(stored, allow_nan=False))
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            f'The sizes of the model {name} must be JSON, as in {{"small": {{"units": 8}}}}.'
        ) from None
    optimizer = {}
    if learning_rate is not None:
        Setting(0.0, low=0).check("learning_rate", learning_rate)
        optimizer["learning_rate"] = float(learning_rate)

    def seeded(size: str, /, *, rate_hz: int, seed: int, policy: str, **arguments: Any) -> "Model":
        try:
            inspect.signature(build).bind(rate_hz=rate_hz, **arguments)
        except TypeError as error:
            raise InputError(
                f"The model {name} must take rate_hz and the arguments of its size: {error}. "
                "Correct the plug-in."
            ) from None
        with _keras_defaults(seed, policy):
            model = build(rate_hz=rate_hz, **arguments)
            _try_out(name, model, rate_hz, causal, has_loss=not loss)
        return model

    def seeded_critic(*, rate_hz: int, seed: int, policy: str) -> "Critic":
        with _keras_defaults(seed + 1, policy):
            return _tried_critic(name, critic and critic(rate_hz=rate_hz), rate_hz)

    if critic_optimizer is not None and not (critic and hasattr(critic_optimizer, "beta1")):
        raise InputError(
            f"The critic_optimizer of the model {name} must be an se_tf.OptimizerSettings, and "
            "needs a critic."
        )
    recipe = Recipe(
        build=seeded,
        sizes=stored,
        optimizer=optimizer,
        loss=losses.Weighted(None).check("loss", loss) if loss else None,
        build_critic=seeded_critic if critic else None,
        critic_optimizer=critic_optimizer,
        is_causal=causal,
    )
    MODELS.add(name, recipe, build)


@contextlib.contextmanager
def _keras_defaults(seed: int, policy: str) -> Iterator[None]:
    """Keras seeds an initialiser that has no seed from Python's global generator."""
    import keras

    state, usual_policy = random.getstate(), keras.config.dtype_policy()
    random.seed(seed)
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        random.setstate(state)
        keras.config.set_dtype_policy(usual_policy)


def _try_out(name: str, model: "Model", rate_hz: int, causal: bool, has_loss: bool) -> None:
    """Checks the model's promises. Its layers create their weights on this first call."""
    from keras import ops

    from se_tf.models.base import Model

    def require(holds: bool, promise: str) -> None:
        if not holds:
            raise InputError(f"The model {name} must {promise}. Correct the plug-in.")

    require(isinstance(model, Model), "be a subclass of se_tf.Model")
    require(model.rate_hz == rate_hz, "pass its rate_hz on to se_tf.Model")
    require(bool(model.hop_samples) == causal, "set hop_samples if, and only if, it is causal=True")
    audio, lengths = _probe(rate_hz)
    try:
        results = [model.call(audio)]
        if has_loss:
            results.append(
                model.example_losses(audio, audio / 2, lengths, ops.zeros((2, 2), "int32"))
            )
    except NotImplementedError as missing:
        raise InputError(f"The model {name} must define {missing}. Correct the plug-in.") from None
    require(results[0].shape == audio.shape, "return as many samples as it is given")
    require(all(tuple(x.shape) == (2,) for x in results[1:]), "return one loss for each example")
    require(all(ops.dtype(x) == "float32" for x in results), "return float32")
    require(bool(model.trainable_weights), "have weights to train")


def _probe(rate_hz: int) -> tuple[Any, Any]:
    """Returns two examples of noise, and their lengths."""
    from keras import ops

    noise = np.random.default_rng(0).normal(0, 0.1, (2, rate_hz // 2 + 1))
    return ops.convert_to_tensor(noise, "float32"), ops.full((2,), noise.shape[1], "int32")


def _tried_critic(name: str, critic: Any, rate_hz: int) -> "Critic":
    """Its layers create their weights on this first call."""
    from se_tf.models.base import Critic

    fault, (audio, lengths) = "be a subclass of se_tf.Critic", _probe(rate_hz)
    if isinstance(critic, Critic):
        try:
            for method in critic.penalties, critic.example_losses:
                method(audio, 2 * audio, audio / 2, lengths)
            fault = "" if critic.trainable_weights else "have weights to train"
        except NotImplementedError as missing:
            fault = f"define {missing}"
    if fault:
        raise InputError(f"The critic of the model {name} must {fault}. Correct the plug-in.")
    return critic
