"""Kills real training processes at seeded moments."""

import random
import time

from se_tf.models.checkpoints import CheckpointFolder
from tests import helpers


def saved_step(folder):
    states = CheckpointFolder(folder).states()
    return int(states[-1].stem[-10:]) if states else -1


def wait_until(condition, process=None, seconds=120, pause=0.02):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process is None or process.poll() is None, helpers.finish(process).err
        assert time.monotonic() < deadline
        time.sleep(pause)


def kill_repeatedly(flags, folder, count, seed=0):
    """Every other kill lands while a file is being saved. Returns the step saved before each."""
    generator, steps = random.Random(seed), []
    for number in range(count):
        target = saved_step(folder) + generator.randint(1, 4)
        process = helpers.start("-m", "se_tf.train", *flags, "--checkpoint_dir", folder)
        try:
            wait_until(lambda target=target: saved_step(folder) >= target, process)
            if number % 2:
                wait_until(lambda: any(folder.glob(".*partial")), process, pause=0.0005)
            else:
                time.sleep(generator.uniform(0, 0.05))
        finally:
            process.kill()
        assert helpers.finish(process).status == -9
        steps.append(saved_step(folder))
    return steps
