import shutil

import pytest

from se_tf.study import runs
from tests import helpers, stored_study


@pytest.mark.parametrize("version", range(1, runs.FORMAT_VERSION + 1))
def test_a_stored_study_is_not_run_again_and_gives_the_same_tables(
    version, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(helpers.ROOT)
    stored, copy = stored_study.FOLDER / f"format{version}", tmp_path / "moved"
    shutil.copytree(stored, copy, ignore=shutil.ignore_patterns("tables", "rating*.csv"))
    study = f"--study_dir={copy}"
    assert (
        "Estimate" not in helpers.run_here(capsys, "study", *stored_study.FLAGS, study).check().out
    )
    helpers.run_here(capsys, "listen", study, f"--ratings={copy}/listening").check()
    tables = list(stored.glob("*/*.csv"))
    assert len(tables) == 11
    for path in tables:
        rows = helpers.read_csv(copy / path.relative_to(stored))
        for before, now in zip(helpers.read_csv(path), rows, strict=True):
            assert before.items() <= now.items(), path
    assert (copy / "report.html").read_text().count("<audio") == 4
