"""The Python interface, and the examples in its documentation."""

import itertools
import re

import numpy as np

import se_tf
from tests import helpers
from tests.helpers import ROOT, read_csv


def test_importing_the_package_loads_no_framework():
    code = (
        "import se_tf, sys; se_tf.MixSettings(); print({'tensorflow', 'keras'} & set(sys.modules))"
    )
    assert helpers.run("-c", code).check().out == "set()\n"


def test_the_documented_example_trains_a_model_with_transcripts(monkeypatch):
    text = (ROOT / "docs/library.md").read_text()
    example = re.findall(r"```python\n(.*?)```", text, re.DOTALL)[0]
    monkeypatch.chdir(ROOT)
    exec(example, names := {})
    losses = names["model"].history.history["loss"]
    assert losses[-1] < losses[0]
    transcripts = {
        str(ROOT / "data" / r["wav_filename"]): r["transcript"] for r in read_csv("data/train.csv")
    }
    for batch in names["data"].epoch(0).as_numpy_iterator():
        assert [t.decode() for t in batch["transcript"]] == [
            transcripts[f.decode()] for f in batch["wav_filename"]
        ]
    text += (ROOT / "docs/plugins.md").read_text()
    assert all(re.search(rf"(`|se_tf\.){name}\b", text) for name in se_tf.__all__)


def test_the_library_gives_the_batches_of_training_epoch_after_epoch(small):
    data = se_tf.MixedBatches(
        small / "train.csv", small / "noise/train", stratify_by="score", crop_seconds=0.2, seed=1
    )
    split = helpers.load_split(speech=small / "train.csv", noise=small / "noise/train")
    batches = helpers.training_batches(split, crop_seconds=0.2)
    expected = [batch["noisy"] for epoch in range(3) for batch in batches.epoch(epoch)]
    found = [batch["noisy"] for batch in itertools.islice(data.epochs(), 3 * data.steps_per_epoch)]
    np.testing.assert_array_equal(found, expected)
