"""What a study will do and what that will cost, as text, before any run starts."""

import itertools
import json
import logging
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from se_tf.pages.tabular import Table
from se_tf.study import cost, runner, runs
from se_tf.study.plan import PlannedRun
from se_tf.util.errors import InputError

log = logging.getLogger(__name__)


def overview(folder: runs.StudyFolder, plan: Sequence[PlannedRun]) -> str:
    header = ["data set", "model", "sampler", "B", "J", "folds", "steps", "runs", "finished"]
    table = Table("plan", "", header, labels=3)
    ordered = sorted(plan, key=lambda planned: planned.run.position)
    arms: dict[tuple[str, str, runs.Arm], list[PlannedRun]] = {}
    for planned in ordered:
        arms.setdefault((planned.run.dataset, planned.run.model, planned.run.arm), []).append(
            planned
        )
    for (dataset, model, arm), of_arm in arms.items():
        numbers = [arm.batch_size, arm.n_quantiles, of_arm[0].run.fold and of_arm[0].run.folds]
        numbers += [max(planned.work.steps for planned in of_arm), len(of_arm)]
        numbers.append(sum(folder.is_finished(planned.run) for planned in of_arm))
        cells = ["-" if number is None else f"{number:,}" for number in numbers]
        feature = of_arm[0].run.settings["batches.stratify_by"]
        is_named = arm == arm.baseline or feature == arm.sampler
        table.add([dataset, model, arm.sampler + f" (by {feature})" * (not is_named), *cells], {})
    seeds = list(dict.fromkeys(planned.run.seed for planned in plan))
    if len(seeds) == 1 and any(planned.run.fold is None for planned in plan):
        log.warning("One seed gives no verdict. List several, as --study_seeds=1,2,3.")
    return (
        f"\nPlan: {len(plan)} runs, with the seed(s) {', '.join(map(str, seeds))}.\n{table.text()}"
    )


def estimate(folder: runs.StudyFolder, left: Sequence[PlannedRun], parallel: int) -> str:
    timings: dict[str, cost.Timing] = {}
    seconds, size = [], 0.0
    for planned in left:
        if (model := planned.run.model) not in timings:
            log.info("Timing a few steps of %s.", model)
            timings[model] = _timed(planned, parallel)
        done = cost.steps_done(folder, planned.run)
        seconds.append(timings[model].seconds(planned.work, done))
        size += 0 if done else timings[model].disk_bytes(planned.work)
    lanes = [0.0] * parallel
    for duration in seconds:
        lanes[lanes.index(min(lanes))] += duration
    existing = next(filter(Path.exists, itertools.chain([folder.path], folder.path.parents)))
    if size > (free := shutil.disk_usage(existing).free):
        log.warning(
            "%s has only %.1f GB free. Make room, or lower --max_to_keep.", existing, free / 1e9
        )
    may_stop = any(planned.settings.run.early_stop for planned in left)
    return (
        f"Estimate: {len(left)} run(s) left, {len(lanes)} at a time, in about "
        f"{cost.duration(max(lanes))} on this machine{' unless they stop early' * may_stop}, and "
        f"{size / 1e9:.2f} GB of disk.\n"
    )


def _timed(planned: PlannedRun, parallel: int) -> cost.Timing:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, runner.PLANNED_NAME)
        runner.write_planned(path, planned.settings)
        slot = runner.slots(parallel)[0]
        with slot.start(path, subprocess.PIPE, "--only_time") as process:
            output = process.communicate()[0].decode(errors="replace")
    if process.returncode:
        raise InputError(f"{planned.run.model}: {runner.failure(output, process.returncode)}")
    return cost.Timing(**json.loads(output.rpartition(cost.MARK)[2].splitlines()[0]))
