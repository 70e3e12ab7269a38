"""One optimiser step on any number of devices, and the arrays that it changes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from se_tf import models
from se_tf.backend import cpu_kernels, kernels
from se_tf.models import checkpoints
from se_tf.models.base import Model
from se_tf.training import muon
from se_tf.training.devices import Devices
from se_tf.training.settings import DeviceSettings, OptimizerSettings
from se_tf.util.errors import InputError, named

INPUTS = ("noisy", "clean", "length", "seed")


def micro_batch_count(
    spec: models.ModelSpec,
    settings: DeviceSettings,
    devices: Devices,
    batch_size: int,
    crop_samples: int,
) -> int:
    """Into how many parts each device splits its share of a batch."""
    count = settings.gradient_accumulation_steps
    if batch_size % (devices.replicas * (count or 1)):
        parts = f" times {named('gradient_accumulation_steps', count)}" if count else ""
        raise InputError(
            f"{named('batch_size', batch_size)} is not a multiple of {devices.describe()}{parts}. "
            "Change it, or hide GPUs with CUDA_VISIBLE_DEVICES."
        )
    share, limits = batch_size // devices.replicas, models.recipe(spec.name).cpu_part_samples
    if count or devices.on_gpu or not limits:
        return count or 1
    at_once = limits.get(spec.size, 0) // crop_samples if crop_samples else 0
    return next(n for n in range(1, share + 1) if share % n == 0 and share // n <= max(at_once, 1))


def _freeze_others(model: Model, prefix: str) -> None:
    weights = {name: w for name, w in model.named_weights().items() if w.trainable}
    if not any(name.startswith(prefix) for name in weights):
        layers = ", ".join(dict.fromkeys(name.split("/")[0] for name in weights))
        raise InputError(
            f"{named('train_layers', prefix)}: no layer starts so. There are {layers}."
        )
    for name, weight in weights.items():
        weight.trainable = name.startswith(prefix)


class Stepper:
    """Holds the network, its running average and Adam.

    Every device is given the whole batch and takes its own rows of it, so the batch that is
    stratified is always the one that the optimiser sees.
    """

    def __init__(
        self,
        spec: models.ModelSpec,
        settings: OptimizerSettings,
        device_settings: DeviceSettings,
        devices: Devices,
        batch_size: int,
        crop_samples: int,
        seed: int,
    ) -> None:
        self._settings, self._strategy, self._batch_size = settings, devices.strategy, batch_size
        self._replicas = devices.replicas
        self.micro_batches = micro_batch_count(
            spec, device_settings, devices, batch_size, crop_samples
        )
        self._parts_at_once = 1  # Two at once take twice the memory.
        is_one_part = not (device_settings.gradient_accumulation_steps or devices.on_gpu)
        is_even = batch_size // self._replicas % 2 == 0
        if is_one_part and is_even and spec.size in models.recipe(spec.name).cpu_halves:
            self.micro_batches = self._parts_at_once = 2
        self.xla = device_settings.xla
        if self.xla is None:
            kind = "gpu" if devices.on_gpu else "cpu"
            self.xla = kind in models.recipe(spec.name).xla_on and crop_samples > 0
        on_cpu = cpu_kernels.InsideXla if self.xla else cpu_kernels.AroundOneDnn
        self._kernels = kernels.Kernels() if devices.on_gpu else on_cpu()
        with self._strategy.scope():
            self.model = models.build(spec, seed=seed, precision=device_settings.precision)
            self.average = models.build(spec, seed=seed)
            for model in self.model, self.average:
                _freeze_others(model, settings.train_layers or "")
                if self.xla or not devices.on_gpu:
                    model.avoid_cudnn()
            self._steps_taken = tf.Variable(0, dtype=tf.int64)
            self._moments = [
                [tf.Variable(tf.zeros(weight.shape)) for _ in "mv"]
                for weight in self.model.trainable_weights
            ]
        self._gradients = tf.function(self._gradients_of, jit_compile=self.xla, autograph=False)
        # On a CPU, compiling the update takes seconds and saves nothing.
        fuses = self.xla and devices.on_gpu
        self._update = tf.function(self._update_weights, jit_compile=fuses, autograph=False)
        audio = tf.TensorSpec((batch_size, crop_samples or None))
        integers = [tf.TensorSpec(shape, tf.int32) for shape in ((batch_size,), (batch_size, 2))]
        signature = [[audio, audio, *integers], tf.TensorSpec((3,))]
        self._step = tf.function(self._step_everywhere, input_signature=signature, autograph=False)

    def __call__(
        self, batch: Mapping[str, tf.Tensor], learning_rate: float, decay: float, loss_scale: float
    ) -> tuple[np.ndarray, float]:
        """Returns each example's loss and the gradient's norm. A non-finite norm moves nothing."""
        scalars = np.array([learning_rate, decay, loss_scale], np.float32)
        losses, norm = self._step([batch[name] for name in INPUTS], scalars)
        return losses.numpy(), float(norm)

    def _step_everywhere(self, batch: list[tf.Tensor], scalars: tf.Tensor) -> Any:
        results = self._strategy.run(self._step_on_replica, (batch, scalars))
        losses, norm = self._strategy.experimental_local_results(results)[0]
        self._steps_taken.assign_add(tf.cast(tf.math.is_finite(norm), tf.int64))
        return losses, norm

    @tf.autograph.experimental.do_not_convert
    def _step_on_replica(self, batch: list[tf.Tensor], scalars: tf.Tensor) -> Any:
        learning_rate, decay, loss_scale = tf.unstack(scalars)
        context = tf.distribute.get_replica_context()
        size = self._batch_size // self._replicas // self.micro_batches

        def micro_batch(number: Any) -> list[tf.Tensor]:
            """The gradients, then the losses at their places in the batch."""
            rows = (context.replica_id_in_sync_group * self.micro_batches + number) * size
            rows += tf.range(size)
            losses, gradients = self._gradients([tf.gather(x, rows) for x in batch], loss_scale)
            return [*gradients, tf.scatter_nd(rows[:, None], losses, [self._batch_size])]

        if self.micro_batches == 1:
            sums = micro_batch(0)
        else:
            shapes = [weight.shape for weight in self.model.trainable_weights] + [
                (self._batch_size,)
            ]
            _, sums = tf.while_loop(
                lambda number, _: number < self.micro_batches,
                lambda number, sums: (number + 1, list(map(tf.add, sums, micro_batch(number)))),
                (0, [tf.zeros(shape) for shape in shapes]),
                parallel_iterations=self._parts_at_once,
            )
        *gradients, losses = context.all_reduce("SUM", sums) if self._replicas > 1 else sums
        norm = tf.linalg.global_norm(gradients) / loss_scale
        scale = 1 / loss_scale
        if limit := self._settings.clip_gradient_norm:
            scale *= limit / tf.maximum(norm, limit)
        tf.cond(
            tf.math.is_finite(norm),
            lambda: self._update(gradients, scale, learning_rate, decay),
            lambda: False,
        )
        return losses, norm

    def _gradients_of(self, batch: list[tf.Tensor], loss_scale: tf.Tensor) -> Any:
        with tf.GradientTape() as tape, kernels.using(self._kernels):
            losses = self.model.example_losses(*batch)
            total = tf.reduce_sum(losses) * (loss_scale / self._batch_size)
        weights = [weight.value for weight in self.model.trainable_weights]
        # A plug-in's model may have a weight that its loss leaves out, or a sparse gradient.
        gradients = tape.gradient(total, weights, unconnected_gradients="zero")
        return losses, list(map(tf.convert_to_tensor, gradients))

    def _update_weights(
        self,
        gradients: list[tf.Tensor],
        scale: tf.Tensor,
        learning_rate: tf.Tensor,
        decay: tf.Tensor,
    ) -> bool:
        # Keras's `Adam.apply` would sum the gradients over the devices again. Its `update_step`
        # spells out what this one op does, which doubles a U-Net's graph and slows every start.
        settings, number = self._settings, tf.cast(self._steps_taken + 1, tf.float32)
        shared = {
            "lr": learning_rate,
            "beta1": tf.constant(settings.beta1, tf.float32),
            "beta2": tf.constant(settings.beta2, tf.float32),
            "beta1_power": settings.beta1**number,
            "beta2_power": settings.beta2**number,
            "epsilon": tf.constant(settings.epsilon, tf.float32),
        }
        weights, averages = self.model.trainable_weights, self.average.trainable_weights
        share = 1 - decay
        for gradient, weight, average, (m, v) in zip(
            gradients, weights, averages, self._moments, strict=True
        ):
            is_kernel = weight.name.endswith("kernel")
            if is_kernel and settings.weight_decay:
                weight.value.assign(weight.value * (1 - learning_rate * settings.weight_decay))
            if is_kernel and settings.optimizer == "muon" and len(weight.shape) == 2:
                weight.value.assign_sub(learning_rate * muon.direction(gradient * scale, m))
            else:
                tf.raw_ops.ResourceApplyAdam(
                    var=weight.value.handle, m=m.handle, v=v.handle, grad=gradient * scale, **shared
                )
            average.value.assign_sub(share * (average.value - weight.value))
        others = self.model.non_trainable_weights, self.average.non_trainable_weights
        for weight, average in zip(*others, strict=True):
            average.value.assign(weight.value)
        return True

    def _variables(self) -> dict[str, Any]:
        variables = {"adam/step": self._steps_taken}
        for prefix, model in (("weights/", self.model), (checkpoints.AVERAGE, self.average)):
            variables |= {prefix + name: weight for name, weight in model.named_weights().items()}
        names = {id(weight): name for name, weight in self.model.named_weights().items()}
        for weight, (m, v) in zip(self.model.trainable_weights, self._moments, strict=True):
            variables |= {f"adam/m/{names[id(weight)]}": m, f"adam/v/{names[id(weight)]}": v}
        return variables

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(variable.numpy()) for name, variable in self._variables().items()}

    def assign(self, arrays: checkpoints.Arrays) -> None:
        for name, variable in self._variables().items():
            variable.assign(arrays[name])
