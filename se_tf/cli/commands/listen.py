"""Makes a blind listening test from a study, and analyses the ratings.

  python -m se_tf.listen --study_dir D                   writes D/listening/test.html
  python -m se_tf.listen --study_dir D --ratings FOLDER  analyses what the listeners saved

Send listeners the page alone: it needs no server, and does not say which version is which.
"""

from se_tf.cli import command
from se_tf.cli.flags import FLAGS
from se_tf.corpus import listing
from se_tf.study import listening, ratings, results, runs
from se_tf.util.errors import InputError


def main() -> None:
    if not FLAGS.study_dir:
        raise InputError("--study_dir is missing. Name a folder that se_tf.study wrote.")
    folder = runs.StudyFolder(listing.absolute(FLAGS.study_dir))
    folder.planned_names()
    if FLAGS.ratings:
        print(ratings.analyse(folder, listing.split_paths(FLAGS.ratings)))
        return
    page, count = listening.write(results.load(folder), FLAGS.listening_trials)
    print(
        f"Listening test of {count} trials: {page}\nSend listeners this one file. Collect the "
        "files that they save in a folder, and name it with --ratings."
    )


if __name__ == "__main__":
    command.run(main, __doc__, ["Listening test", "Console"])
