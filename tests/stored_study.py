"""The study in fixtures/studies. `python -m tests.stored_study` adds that of a new format."""

import json
import os
import shutil

from se_tf.analysis import listening
from se_tf.study import runs
from tests import helpers, made_up_study, stored_runs

FOLDER = helpers.ROOT / "tests/fixtures/studies"
FLAGS = [
    *stored_runs.FLAGS,
    "--test_files=tests/fixtures/audio/dev.csv",
    f"{helpers.NOISE}test_dirs_or_files=tests/fixtures/audio/noise/PowerSolar3.ogg",
    *("--model=light", "--max_steps=8", "--study_seeds=1,2", "--report_examples=1"),
]
_MADE_AGAIN = "report.html figures lock listening/test.html".split()
_NOT_KEPT = "*.npz summaries lock claim log.txt planned.json".split()


def store():
    folder = FOLDER / f"format{runs.FORMAT_VERSION}"
    folder.mkdir(parents=True)
    study = f"--study_dir={folder}"
    helpers.run("-m", "se_tf.study", *FLAGS, study).check()
    helpers.run("-m", "se_tf.listen", study).check()
    (key,) = folder.glob("listening/keys/*")
    for listener in range(2):
        versions = [item for trial in listening.read_key(key) for item in trial.versions.items()]
        sheet = {"format_version": listening.FORMAT_VERSION, "test": key.stem, "saved": ""}
        sheet |= {"sitting": str(listener), "listener": f"script {listener}"}
        sheet["ratings"] = {name: made_up_study.rating(label, listener) for name, label in versions}
        (folder / f"listening/script{listener}.json").write_text(json.dumps(sheet))
    helpers.run("-m", "se_tf.listen", study, f"--ratings={folder}/listening").check()
    patterns = [*_MADE_AGAIN, "*/*.tex", *(f"runs/*/*/*/*/{name}" for name in _NOT_KEPT)]
    for path in [path for pattern in patterns for path in folder.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for path in folder.rglob("*"):
        if path.is_file() and path.suffix != ".wav":
            path.write_bytes(path.read_bytes().replace(os.fsencode(f"{helpers.ROOT}/"), b""))


if __name__ == "__main__":
    store()
