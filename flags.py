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

from se_tf.cli import command, flags
from se_tf.cli.arguments import Given, read
from se_tf.cli.config import Config
from se_tf.cli.usage import Usage
from se_tf.corpus import listing

__all__ = ["FLAGS", "parse"]

USAGE = Usage(__doc__, [], flags.GROUPS)

flags.define(FLAGS)


def parse(arguments: Sequence[str]) -> list[str]:
    """Parses the arguments after the program's name. Returns warnings, for the caller to log."""
    return read(arguments, values=FLAGS).warnings


def main(given: Given) -> None:
    if not sys.argv[1:]:
        return print(USAGE.help(is_full=True))
    config = Config(given)
    config.resolve_model()
    config.metrics()
    print(config.as_flagfile(*flags.GROUPS), end="")
    lists = (config[name] for name, flag in flags.table().items() if flag.kind == "paths")
    listing.list_audio(",".join(filter(None, lists)))


if __name__ == "__main__":
    command.run(main, USAGE)
