"""Asks whether batch composition helps: trains samplers on paired seeds, and reports.

  python -m se_tf.study --flagfile data/demo_study.flags --study_dir runs/demo_study

Running the same command again resumes the study. Running it on several machines that share the
folder divides the runs among them. Every flag of se_tf.train applies to all runs.
"""

import itertools
import json
import logging
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import filelock

from se_tf.cli import command, study_plan
from se_tf.cli.commands import probe
from se_tf.cli.flags import FLAGS
from se_tf.corpus import listing
from se_tf.study import cost, results, runner, runs
from se_tf.study.runner import Planned
from se_tf.study.tabular import Table
from se_tf.util.errors import InputError

log = logging.getLogger("se_tf.study")


def main() -> int:
    if not FLAGS.study_dir:
        raise InputError("--study_dir is missing. Name a folder for the runs and the report.")
    folder = runs.StudyFolder(listing.absolute(FLAGS.study_dir))
    if FLAGS.study_only == "report":
        if FLAGS.study_group_by:
            log.warning("The report keeps the runs' groups. To regroup them, drop --study_only.")
        return _report(folder, must=True)
    folder.check_usable()
    shard, shards = _shard()
    with command.without_repeats():
        plan = study_plan.make(folder)
    designed = [planned.run for planned in plan.runs]
    begun = folder.begun()
    folder.check_comparable(begun, designed)
    print(_overview(folder, plan.runs))
    dealt = _dealt(plan.runs, shard, shards)
    mine = [own for own in dealt if not folder.is_finished(own.run)]
    if shards > 1:
        print(f"Shard {shard} of {shards} has {len(mine)} run(s) left.")
    if mine:
        print(_estimate(folder, mine), flush=True)
    if FLAGS.study_only == "plan":
        return 0
    folder.write_design(designed)
    plan.write_manifests()
    begun_names = {run.name for run in begun}
    for run in designed:  # Labels may have been corrected since.
        if run.name in begun_names:
            folder.write_run(run)
    work = runner.Runner(folder, dealt, FLAGS.study_parallel)
    work.run()
    _report(folder, must=False)
    if work.failed:
        raise InputError(f"{len(work.failed)} run(s) failed. Mend the cause and run this again.")
    return 0


def _shard() -> tuple[int, int]:
    match = re.fullmatch(r"(\d+) */ *(\d+)", FLAGS.study_shard or "0/1")
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(f"--study_shard={FLAGS.study_shard}: write I/N, with I from 0 to N - 1.")
    return int(match[1]), int(match[2])


def _dealt(plan: Sequence[Planned], shard: int, shards: int) -> list[Planned]:
    """Runs that are compared stay together, so that no machine passes for a sampler's effect."""
    keys = [
        (p.run.dataset, p.run.model, p.run.seed, p.run.fold, p.run.arm.batch_size) for p in plan
    ]
    mine = set(list(dict.fromkeys(keys))[shard::shards])
    return [planned for planned, key in zip(plan, keys, strict=True) if key in mine]


def _overview(folder: runs.StudyFolder, plan: Sequence[Planned]) -> str:
    header = ["data set", "model", "sampler", "B", "J", "folds", "steps", "runs", "finished"]
    table = Table("plan", "", header, labels=3)
    ordered = sorted(plan, key=lambda planned: planned.run.position)
    arms: dict[tuple[str, str, runs.Arm], list[Planned]] = {}
    for planned in ordered:
        arms.setdefault((planned.run.dataset, planned.run.model, planned.run.arm), []).append(
            planned
        )
    for (dataset, model, arm), own in arms.items():
        numbers = [arm.batch_size, arm.n_quantiles, own[0].run.fold and own[0].run.folds]
        numbers += [max(planned.work.steps for planned in own), len(own)]
        numbers.append(sum(folder.is_finished(planned.run) for planned in own))
        cells = ["-" if number is None else f"{number:,}" for number in numbers]
        feature = own[0].run.own["--stratify_by"]
        is_named = arm == arm.baseline or feature == arm.sampler
        table.add([dataset, model, arm.sampler + f" (by {feature})" * (not is_named), *cells], {})
    seeds = list(dict.fromkeys(planned.run.seed for planned in plan))
    if len(seeds) == 1 and any(planned.run.fold is None for planned in plan):
        log.warning("One seed gives no verdict. List several, as --study_seeds=1,2,3.")
    return (
        f"\nPlan: {len(plan)} runs, with the seed(s) {', '.join(map(str, seeds))}.\n{table.text()}"
    )


def _estimate(folder: runs.StudyFolder, left: Sequence[Planned]) -> str:
    timings: dict[str, cost.Timing] = {}
    seconds, size = [], 0.0
    for planned in left:
        if (model := planned.run.model) not in timings:
            log.info("Timing a few steps of %s.", model)
            timings[model] = _timed(planned)
        done = cost.steps_done(folder, planned.run)
        seconds.append(timings[model].seconds(planned.work, done))
        size += 0 if done else timings[model].disk_bytes(planned.work)
    lanes = [0.0] * FLAGS.study_parallel
    for own in seconds:
        lanes[lanes.index(min(lanes))] += own
    existing = next(filter(Path.exists, itertools.chain([folder.path], folder.path.parents)))
    if size > (free := shutil.disk_usage(existing).free):
        log.warning(
            "%s has only %.1f GB free. Make room, or lower --max_to_keep.", existing, free / 1e9
        )
    may_stop = any(planned.run.shared["--early_stop"] for planned in left)
    return (
        f"Estimate: {len(left)} run(s) left, {len(lanes)} at a time, in about "
        f"{cost.duration(max(lanes))} on this machine{' unless they stop early' * may_stop}, and "
        f"{size / 1e9:.2f} GB of disk.\n"
    )


def _timed(planned: Planned) -> cost.Timing:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, runner.FLAGS_NAME)
        path.write_text(planned.flagfile, encoding="utf-8")
        slot = runner.slots(FLAGS.study_parallel)[0]
        with slot.start("se_tf.cli.commands.probe", path, subprocess.PIPE) as process:
            output = process.communicate()[0].decode(errors="replace")
    if process.returncode:
        raise InputError(f"{planned.run.model}: {runner.failure(output, process.returncode)}")
    return cost.Timing(**json.loads(output.rpartition(probe.MARK)[2].splitlines()[0]))


def _report(folder: runs.StudyFolder, must: bool) -> int:
    from se_tf.study import report

    folder.planned_names()
    # The last of several processes to get here sees the most runs, and writes last.
    with filelock.FileLock(folder.path / "lock"):
        found = results.load(folder)
        if found.blocks:
            print(f"\n{report.write(found)}\n\nReport: {folder.path / report.PAGE_NAME}")
        elif must:
            raise InputError(f"{folder.path}: no seed has finished yet. Run the study first.")
    return 0


if __name__ == "__main__":
    command.run(main, __doc__, ["Study", "Console"])
