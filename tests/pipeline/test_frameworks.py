"""MixedBatches in other processes and frameworks."""

import multiprocessing
import pickle
import re

import numpy as np
import pytest

import se_tf
from tests import helpers


def batches(small, **more):
    options = {"stratify_by": "score", "crop_seconds": 0.25} | more
    return se_tf.MixedBatches(small / "train.csv", small / "noise/train", **options)


def stacked(dataset, key="noisy"):
    return np.stack([batch[key] for batch in dataset.as_numpy_iterator()])


def test_ranks_and_workers_share_out_each_stratified_batch(small):
    mix = se_tf.MixSettings(filter_probability=0.5, n_noises=(1, 2))
    whole = stacked(batches(small, mix=mix).epoch(1))
    ranks = [
        pickle.loads(pickle.dumps(batches(small, mix=mix, rank=n, world_size=2))) for n in range(2)
    ]
    np.testing.assert_allclose(
        np.concatenate([stacked(x.epoch(1)) for x in ranks], 1), whole, atol=1e-6
    )
    assert (np.sort(stacked(ranks[1].epoch(1), "quantile")) == np.arange(4)).all()
    np.testing.assert_allclose(
        stacked(ranks[1].epoch(1, worker=1, workers=3)), whole[1::3, 4:], atol=1e-6
    )
    with pytest.raises(se_tf.InputError, match="world_size=3 does not divide"):
        batches(small, world_size=3)


def test_a_forked_process_is_told_what_to_do(small):
    context, made = multiprocessing.get_context("fork"), batches(small)
    ours, theirs = context.Pipe()

    def use():
        for attempt in lambda: made.epoch(0), made.epochs, lambda: batches(small):
            try:
                attempt()
            except se_tf.InputError as error:
                theirs.send(str(error))

    context.Process(target=use, daemon=True).start()
    for _ in range(3):
        assert ours.poll(20) and 'multiprocessing_context="spawn"' in ours.recv()


@pytest.mark.torch
@pytest.mark.parametrize("example", ["pytorch_loader", "jax_loop"])
def test_the_examples_learn(example):
    epochs = re.findall(
        r"(\d+) steps, loss ([\d.]+)", helpers.run(f"examples/{example}.py").check().out
    )
    steps = len(helpers.read_csv(helpers.DATA / "train.csv")) // 8
    assert [int(count) for count, _ in epochs] == [steps, steps]
    assert float(epochs[1][1]) < float(epochs[0][1])
