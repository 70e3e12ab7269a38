"""Makes a blind listening test from a study, and analyses the ratings.

  se-tf listen --study_dir D                   writes D/listening/test.html
  se-tf listen --study_dir D --ratings FOLDER  analyses what the listeners saved

Send listeners the page alone: it needs no server, and does not say which version is which.
"""

from se_tf.cli import command
from se_tf.cli.arguments import Given
from se_tf.cli.config import Config
from se_tf.cli.usage import Usage
from se_tf.corpus import listing
from se_tf.study import listening, ratings, results, runs
from se_tf.util.errors import InputError

USAGE = Usage(
    __doc__,
    "study_dir ratings listening_trials log_level".split(),
    helps={"study_dir": "The folder that se-tf study wrote."},
    idle_with={"ratings": lambda flag: flag.name == "listening_trials"},
)


def main(given: Given) -> None:
    config = Config(given)
    if not config["study_dir"]:
        raise InputError("--study_dir is missing. Name a folder that se-tf study wrote.")
    folder = runs.StudyFolder(config["study_dir"])
    folder.planned_names()
    if config["ratings"]:
        print(ratings.analyse(folder, listing.split_paths(config["ratings"])))
        return
    page, count = listening.write(results.load(folder, metrics=()), config["listening_trials"])
    print(
        f"Listening test of {count} trials: {page}\nSend listeners this one file. Collect the "
        "files that they save in a folder, and name it with --ratings."
    )


if __name__ == "__main__":
    command.run(main, USAGE)
