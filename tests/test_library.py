"""The Python interface, and the examples in its documentation."""

import itertools
import re

import numpy as np
import pytest

import se_tf
from se_tf.pipeline.batches import Batches
from tests import helpers
from tests.helpers import ROOT, read_csv


def test_importing_the_package_loads_no_framework():
    code = (
        "import se_tf, sys; se_tf.MixSettings(); print({'tensorflow', 'keras'} & set(sys.modules))"
    )
    assert helpers.run("-c", code).check().out == "set()\n"


def test_the_documented_example_trains_a_model_with_transcripts(monkeypatch):
    text = (ROOT / "docs/library.md").read_text()
    example = re.findall(r"```python\n(.*?)```", text, re.DOTALL)[1]
    monkeypatch.chdir(ROOT)
    exec(example, names := {})
    losses = names["model"].history.history["loss"]
    assert losses[-1] < losses[0]
    transcripts = {
        str(ROOT / "data" / r["wav_filename"]): r["transcript"] for r in read_csv("data/train.csv")
    }
    found = {
        (text.decode() == transcripts[name.decode()], bool(text), length < 32640)
        for batch in names["data"].epoch(0).as_numpy_iterator()
        for text, name, length in zip(
            batch["transcript"], batch["wav_filename"], batch["length"], strict=True
        )
    }
    assert found == {(True, True, True), (False, False, False)}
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


def test_evaluation_gives_every_row_once_with_the_mixes_of_evaluate(small):
    files = {"speech": small / "train.csv", "noise": small / "noise/train"}
    data = se_tf.MixedBatches(**files, batch_size=5, evaluation=True)
    expected = helpers.mixes(
        Batches.for_evaluation(helpers.load_split("test", **files), se_tf.MixSettings(), 2622)
    )
    batches = list(data.epoch(3).as_numpy_iterator())
    assert len(batches) == data.steps_per_epoch and len(expected) % 5
    found = [x[:n] for b in batches for x, n in zip(b["noisy"], b["length"], strict=True)]
    for noisy, mix in zip(found, expected, strict=True):
        np.testing.assert_array_equal(noisy, mix["noisy"])


def test_cropped_transcripts_are_warned_of(small, caplog):
    for seconds in 0, 9, 0.5:
        assert "whole transcript" not in caplog.text
        se_tf.MixedBatches(small / "train.csv", stratify_by="none", crop_seconds=seconds)
    assert "crop_seconds=0" in caplog.text


def test_buckets_save_padding_and_stay_stratified(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {"wav_filename": helpers.write(tmp_path / f"{n}.wav", helpers.hiss(n, length)), "score": n}
        for n, length in enumerate(rng.integers(800, 4000, 160))
    ]
    speech, found = helpers.write_csv(tmp_path / "a.csv", rows), {}
    for buckets in False, True:
        data = se_tf.MixedBatches(
            speech, stratify_by="score", crop_seconds=0, bucket_by_length=buckets
        )
        found[buckets] = batches = list(data.epoch(0).as_numpy_iterator())
        padding = 1 - sum(b["length"].sum() for b in batches) / sum(
            b["clean"].size for b in batches
        )
        assert padding < 0.12 if buckets else padding > 0.28
        assert all(np.bincount(b["quantile"]).tolist() == [2] * 4 for b in batches)
        assert sorted(np.concatenate([b["row"] for b in batches])) == list(range(160))
    assert not (np.diff([b["length"].max() for b in found[True]]) >= 0).all()


@pytest.mark.slow
def test_a_forked_child_exits_and_so_does_a_script_whose_next_epoch_is_being_planned(small):
    script = f"""
import os, sys, time, se_tf
from se_tf.pipeline.batches import Batches
data = se_tf.MixedBatches({str(small / "train.csv")!r}, stratify_by="none", crop_seconds=0.1)
dataset = data.epochs()
next(iter(dataset))
if not (child := os.fork()):
    sys.exit()
os.waitpid(child, 0)
# A function that had this script's globals would keep the iterator from being deleted.
exec("B.plan = lambda *x: wait(1) or plan(*x)", dict(B=Batches, wait=time.sleep, plan=Batches.plan))
batches = iter(dataset)
for _ in range(data.steps_per_epoch):
    next(batches)
time.sleep(0.3)
"""
    helpers.finish(helpers.start("-c", script), timeout=90).check()
