"""Chooses the distribution strategy, and lets its workers agree on numbers."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from se_tf.backend import runtime
from se_tf.training import cluster


class Devices:
    """Create this before TensorFlow has run any op."""

    def __init__(self, worker: cluster.Worker, virtual_cpus: int = 1) -> None:
        self.worker = worker
        gpus = runtime.gpu_count()
        self.on_gpu = gpus > 0 and virtual_cpus == 1
        if worker.count > 1:
            # Unless it is asked for NCCL, TensorFlow sends gradients round a ring through the CPUs.
            kinds = tf.distribute.experimental.CommunicationImplementation
            options = tf.distribute.experimental.CommunicationOptions(
                implementation=kinds.NCCL if gpus else kinds.AUTO
            )
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)
        elif virtual_cpus > 1:
            if gpus:  # Or validation would still run there.
                tf.config.set_visible_devices([], "GPU")
            parts = [tf.config.LogicalDeviceConfiguration()] * virtual_cpus
            cpu = tf.config.list_physical_devices("CPU")[0]
            tf.config.set_logical_device_configuration(cpu, parts)
            self.strategy = tf.distribute.MirroredStrategy(
                [f"CPU:{n}" for n in range(virtual_cpus)]
            )
        elif gpus > 1:
            self.strategy = tf.distribute.MirroredStrategy()
        else:
            self.strategy = tf.distribute.get_strategy()
        self.replicas = int(self.strategy.num_replicas_in_sync)
        self._sum = tf.function(self._sum_over_replicas, autograph=False, reduce_retracing=True)

    def describe(self) -> str:
        where = f" on {self.worker.count} workers" if self.worker.count > 1 else ""
        return f"{self.replicas} {'GPU' if self.on_gpu else 'CPU'} device(s){where}"

    def sum_over_workers(self, values: Sequence[float]) -> np.ndarray:
        """Every worker must call this at the same point, and all get the same result."""
        if self.worker.count == 1:
            return np.array(values, np.float64)
        total = self._sum(tf.constant(values, tf.float64)).numpy()
        return total / (self.replicas // self.worker.count)

    def _sum_over_replicas(self, values: tf.Tensor) -> tf.Tensor:
        totals = self.strategy.run(
            lambda: tf.distribute.get_replica_context().all_reduce("SUM", tf.identity(values))
        )
        return self.strategy.experimental_local_results(totals)[0]
