"""Times a few training steps on made-up audio, for a study's estimate. Not a public command."""

import dataclasses
import json
import statistics
import time

import numpy as np
import psutil

from se_tf.cli import command, steps
from se_tf.cli.arguments import Given
from se_tf.cli.config import Config
from se_tf.cli.usage import Usage
from se_tf.pipeline.sampling.settings import BatchSettings
from se_tf.study import cost
from se_tf.training import cluster
from se_tf.util import workers

_MAX_STEPS, _MAX_SECONDS = 12, 3.0


def main(given: Given) -> None:
    config = Config(given)
    settings, size = config.training(), config["train_batch_size"]
    rate_hz = settings.spec.rate_hz
    crop_samples = round(settings.batches.crop_seconds * rate_hz)
    samples = crop_samples or round(BatchSettings.crop_seconds * rate_hz)
    steps.start_tensorflow(config)
    from se_tf.training.devices import Devices
    from se_tf.training.step import Stepper

    devices = Devices(cluster.Worker(), settings.devices.virtual_cpus)
    stepper = Stepper(
        settings.spec, settings.optimizer, settings.devices, devices, size, crop_samples, 0
    )
    clean, noise = 0.05 * np.random.default_rng(0).standard_normal((2, size, samples), np.float32)
    batch = {"clean": clean, "noisy": clean + noise}
    batch |= {"length": np.full(size, samples, np.int32), "seed": np.zeros((size, 2), np.int32)}
    stepper(batch, 0.0, 0.0, 1.0)
    start_seconds, times = time.time() - psutil.Process().create_time(), [0.0]
    while len(times) <= _MAX_STEPS and sum(times) < _MAX_SECONDS:
        started = time.monotonic()
        stepper(batch, 0.0, 0.0, 1.0)
        times.append(time.monotonic() - started)
    rate = statistics.median(times[1:]) * rate_hz / (size * samples)
    # A run also reads its data, and traces the mixer, validation and enhancing.
    timing = cost.Timing(
        2 * start_seconds, rate, stepper.model.parameter_count(), workers.core_count()
    )
    print(cost.MARK + json.dumps(dataclasses.asdict(timing)))


if __name__ == "__main__":
    command.run(main, Usage(__doc__, []))
