"""This process's place in a multi-machine job, from TF_CONFIG. It needs no TensorFlow."""

import dataclasses
import json
import os

from se_tf.util.errors import InputError


@dataclasses.dataclass(frozen=True)
class Worker:
    rank: int = 0
    count: int = 1  # Of all the workers of the job.

    @property
    def is_chief(self) -> bool:
        return self.rank == 0


def this_worker() -> Worker:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not config:
            return Worker()
        roles = [role for role in ("chief", "worker") if role in config["cluster"]]
        tasks = [(role, index) for role in roles for index in range(len(config["cluster"][role]))]
        return Worker(
            tasks.index((config["task"]["type"], int(config["task"]["index"]))), len(tasks)
        )
    except (ValueError, KeyError, TypeError):
        raise InputError(
            'TF_CONFIG: does not name this task among its workers. Write it as {"cluster": '
            '{"worker": ["host1:2222", "host2:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from None
