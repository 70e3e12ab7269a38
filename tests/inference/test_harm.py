"""The shipped models keep speech that is easily taken for noise, in voices that are new to them."""

import pytest

import se_tf
from benchmarks.denoiser import harm
from se_tf import audio
from se_tf.models import checkpoints
from tests import helpers


@pytest.fixture(scope="module")
def voices():
    patterns = {"test/fr_c*": 2, "train/librivox_*": 2, "train/cards_*": 1}
    paths = [
        path
        for pattern, count in patterns.items()
        for path in sorted((helpers.DATA / "speech").glob(pattern))[-count:]
    ]
    return [audio.read_mono(path)[:64000] for path in paths]


@pytest.fixture(scope="module", params=checkpoints.SHIPPED_FOLDERS)
def enhance(request):
    return se_tf.Enhancer.load(request.param).enhance


@pytest.mark.parametrize("kind", [kind for kind in harm.KINDS.values() if kind is not harm.machine])
def test_speech_is_kept_within_3_db(enhance, voices, kind):
    kept = [case.kept_db(enhance) for case in harm.cases(kind, voices)]
    assert len(kept) == 5 and min(kept) > -3, kept


def test_hum_and_engines_still_go(enhance, voices):
    assert max(case.kept_db(enhance) for case in harm.cases(harm.machine, voices)) < -30
