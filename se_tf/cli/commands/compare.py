"""Tells whether systems are really better than the first, from their reports on one test set.

  se-tf compare runs/before/report runs/after/report

It pairs the utterances, and gives each difference with an interval over speakers.
"""

import argparse
from pathlib import Path

from se_tf.cli import arguments, command
from se_tf.scoring import metrics
from se_tf.study import systems
from se_tf.util import atomic
from se_tf.util.errors import InputError


def parse() -> argparse.Namespace:
    parser = command.ScriptParser(__doc__)
    parser.prog = "se-tf compare"
    parser.add_argument("reports", nargs="+", type=Path, help="folders that se-tf evaluate wrote")
    parser.add_argument("--metrics", default="", help="default: all that the reports share")
    parser.add_argument("--output_dir", type=Path, help="also write the tables, as CSV and LaTeX")
    parser.add_argument("--overwrite", action="store_true", help="replace tables that exist")
    parser.add_argument("--plugins", default="", help="Python files or modules that add metrics")
    return parser.parse_intermixed_args()


def main() -> None:
    given = parse()
    if len(given.reports) < 2:
        raise InputError(f"{given.reports[0]}: there is nothing to compare it with. Name a second.")
    arguments.read([f"--plugins={given.plugins}"] if given.plugins else [], 0)
    paths, labels = list(map(systems.scores_path, given.reports)), list(map(str, given.reports))
    found = systems.compare(paths, labels, metrics.names_in(given.metrics))
    tables = [own for own in (systems.overall_table(found), systems.parts_table(found)) if own.rows]
    if given.output_dir:
        outputs = [path for table in tables for path in given.output_dir.glob(f"{table.name}.*")]
        atomic.protect_inputs(outputs, paths)
        atomic.refuse_existing([] if given.overwrite else outputs, "--output_dir")
    for table in tables:
        if given.output_dir:
            table.write(given.output_dir)
        print(f"{table.caption}\n{table.text()}\n")
    print("\n".join(systems.verdicts(found, labels[0])))


if __name__ == "__main__":
    command.guarded(main)
