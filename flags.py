"""Offers se_tf's FLAGS to scripts. When run, lists the flags or checks a flagfile.

  python flags.py                              lists every flag
  python flags.py --flagfile data/demo.flags   checks the flags and prints what they resolve to

In a script:

  from flags import FLAGS, parse
  parse(sys.argv[1:])
"""

import sys
from collections.abc import Sequence

from absl.flags import FLAGS

from se_tf.cli import command, config, flags
from se_tf.cli.arguments import Given, read
from se_tf.cli.usage import Usage
from se_tf.corpus import listing
from se_tf.training import defaults
from se_tf.training.settings import Settings
from se_tf.util import sections, spelling
from se_tf.util.setting import Locations

__all__ = ["FLAGS", "parse"]

USAGE = Usage(__doc__, [], flags.groups())

flags.define(FLAGS)


def parse(arguments: Sequence[str]) -> list[str]:
    """Parses the arguments after the program's name. Returns warnings, for the caller to log."""
    return read(arguments, values=FLAGS).warnings


def main(given: Given) -> None:
    if not sys.argv[1:]:
        return print(USAGE.help(is_full=True))
    settings = config.for_training(given)
    settings, used = defaults.completed(settings, defaults.begun_record(settings))
    settings.scoring.chosen_metrics()
    values = sections.values_of(settings)
    values |= {key: used[key] for key in defaults.LOWERED if values[key] is None}
    declared = Settings.declared()
    for kind in flags.SHARED[2:]:  # The first two are in the settings.
        values |= sections.values_of(config.section(kind, given))
        declared |= kind.declared()
    print(spelling.flagfile(values, declared), end="")
    lists = (values[key] for key, x in declared.items() if isinstance(x.setting, Locations))
    listing.list_audio([path for paths in lists for path in paths])


if __name__ == "__main__":
    command.run(main, USAGE)
