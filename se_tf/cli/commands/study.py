"""Asks whether batch composition helps: trains samplers on paired seeds, and reports.

  se-tf study --flagfile data/demo_study.flags --study_dir runs/demo_study

Running the same command again resumes the study. Running it on several machines that share the
folder divides the runs among them. Every flag of se-tf train applies to all runs.
"""

import logging
import re

import filelock

from se_tf.cli import command, steps, study_flags
from se_tf.cli.arguments import Given
from se_tf.cli.commands import train
from se_tf.cli.config import Config
from se_tf.cli.usage import Usage
from se_tf.scoring.metrics import names_in
from se_tf.study import plan as planning
from se_tf.study import preview, results, runner, runs
from se_tf.util.errors import InputError

log = logging.getLogger("se_tf.study")

_OF_ONE_RUN = """checkpoint_dir summary_dir report_dir random_seed spread_examples recognizer
    recognizer_language overwrite""".split()
USAGE = Usage(
    __doc__,
    """study_dir study_samplers study_seeds study_models study_datasets study_batch_sizes
    study_quantiles study_folds study_group_by study_parallel study_shard study_only metrics
    study_primary_metric plugins""".split(),
    train.USAGE.others,
    without=lambda flag: flag.name in _OF_ONE_RUN or train.USAGE.without(flag),
)


def main(given: Given) -> int:
    # A data set's or a model's flagfile may complete the other flags.
    config = Config({k: v for k, v in given.items() if k.startswith("study_") or k == "metrics"})
    metrics = [m.name for m in steps.metrics_of_signals(config)] if config["metrics"] else None
    primary = _primary_metric(config)
    if not config["study_dir"]:
        raise InputError("--study_dir is missing. Name a folder for the runs and the report.")
    folder = runs.StudyFolder(config["study_dir"])
    if config["study_only"] == "report":
        if config["study_group_by"]:
            log.warning("The report keeps the runs' groups. To regroup them, drop --study_only.")
        return _report(folder, metrics, primary, must=True)
    folder.check_usable()
    shard, shards = _shard(config["study_shard"])
    with command.without_repeats():
        plan = planning.make(study_flags.design(given, folder.path), folder)
    designed = [planned.run for planned in plan.runs]
    begun = folder.begun()
    folder.check_comparable(begun, designed, config.defaults_by_flag())
    print(preview.overview(folder, plan.runs))
    of_shard = plan.runs_of_shard(shard, shards)
    mine = [own for own in of_shard if not folder.is_finished(own.run)]
    if shards > 1:
        print(f"Shard {shard} of {shards} has {len(mine)} run(s) left.")
    if mine:
        print(preview.estimate(folder, mine, config["study_parallel"]), flush=True)
    if config["study_only"] == "plan":
        return 0
    folder.write_design(designed, primary)
    plan.write_manifests()
    begun_names = {run.name for run in begun}
    for run in designed:  # Labels may have been corrected since.
        if run.name in begun_names:
            folder.write_run(run)
    work = runner.Runner(folder, of_shard, config["study_parallel"])
    work.run()
    _report(folder, metrics, primary, must=False)
    if work.failed:
        raise InputError(f"{len(work.failed)} run(s) failed. Mend the cause and run this again.")
    return 0


def _primary_metric(config: Config) -> str:
    text, scored = config["study_primary_metric"] or "", [m.name for m in config.metrics()]
    if (names := names_in(text))[1:] or not set(names) <= set(scored):
        raise InputError(f"--study_primary_metric={text}: name one of {', '.join(scored)}.")
    return "".join(names)


def _shard(text: str | None) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+) */ *(\d+)", text or "0/1")
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(f"--study_shard={text}: write I/N, with I from 0 to N - 1.")
    return int(match[1]), int(match[2])


def _report(folder: runs.StudyFolder, metrics: list[str] | None, primary: str, must: bool) -> int:
    from se_tf.study import report

    folder.planned_names()
    # The last of several processes to get here sees the most runs, and writes last.
    with filelock.FileLock(folder.path / "lock"):
        found = results.load(folder, metrics, primary)
        if found.blocks:
            print(f"\n{report.write(found)}\n\nReport: {folder.path / report.PAGE_NAME}")
        elif must:
            raise InputError(f"{folder.path}: no seed has finished yet. Run the study first.")
    return 0


if __name__ == "__main__":
    command.run(main, USAGE)
