"""Offers se_tf's FLAGS to scripts. When run, lists the flags or checks a flagfile.

  python flags.py                              lists every flag
  python flags.py --flagfile data/demo.flags   checks the flags and prints what they resolve to

In a script:

  from flags import FLAGS, parse
  parse(sys.argv[1:])
"""

import sys

from se_tf.cli import command
from se_tf.cli.arguments import parse
from se_tf.cli.config import Config
from se_tf.cli.flags import FLAGS, GROUPS, PATH_LISTS
from se_tf.corpus import listing

__all__ = ["FLAGS", "parse"]


def main() -> None:
    if not sys.argv[1:]:
        return print(command.help_text(__doc__, list(GROUPS)))
    config = Config()
    config.resolve_model()
    print(config.as_flagfile(*GROUPS), end="")
    listing.list_audio(",".join(config[name] for name in sorted(PATH_LISTS) if config[name]))


if __name__ == "__main__":
    command.run(main, __doc__, list(GROUPS))
