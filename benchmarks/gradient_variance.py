"""Checks what se-tf rank predicts against the gradients of real stratified and random batches.

  python -m benchmarks.gradient_variance runs/cr crop_snr mix_snr f3_mean placebo

It uses the run's own training data and batch flags, and its last weights. The interval is over
epochs. It is widest for strata of speech, whose epochs hold other mixes than the random ones.
"""

import dataclasses

import numpy as np

from se_tf.analysis import features, paired, variance
from se_tf.cli import command, config
from se_tf.pipeline import loading
from se_tf.pipeline.sampling import strata
from se_tf.training import trained
from se_tf.util.errors import InputError


def main() -> None:
    parser = command.ScriptParser(__doc__)
    parser.add_argument("run")
    parser.add_argument("samplers", nargs="+")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--examples", type=int, default=480, help="for the prediction")
    given = parser.parse_args()
    flags = {"checkpoint_dir": given.run, "load_evaluate": "last"}
    run = trained.with_data_of_run(config.settings(flags), *features.OF_BATCHES)
    stored, settings = trained.TrainedModel(run), run.batches
    split = loading.load_corpus(run.sources("train"), run.load, run.mix, stored.rate_hz).splits[
        "train"
    ]
    model = stored.keras_model(split.rate_hz)
    from se_tf.pipeline.batches import Batches
    from se_tf.training.gradients import SampledGradients

    size, parts = settings.batch_size or 8, settings.n_quantiles or 4
    predicted = variance.measure(model, split, run.mix, settings, given.examples, parts)
    print(variance.table(predicted, size).text(), flush=True)
    if unknown := [name for name in given.samplers if name not in predicted]:
        raise InputError(f"{unknown[0]}: has no prediction. Name one of the table's strata.")
    gradient = SampledGradients(model, size, round(settings.crop_seconds * split.rate_hz))

    def variances(sampler: str) -> np.ndarray:
        # Another seed than the prediction's, so that the two share no example.
        own = dataclasses.replace(settings, stratify_by=sampler, seed=settings.seed + 1)
        groups = strata.arrange(split.speech, own)[1]
        batches = Batches.for_training(split, run.mix, groups, size, own)
        epochs = (list(map(gradient.of, batches.epoch(n))) for n in range(given.epochs))
        return np.stack([np.var(found, axis=0, dtype=np.float64) for found in epochs])

    random = variances("none")
    print("| strata | predicted fall in variance, % | measured, % |\n|---|---|---|")
    for sampler in given.samplers:
        own = variances(sampler)
        # Scaling by one side's own variance would favour the other side.
        scales = 1 / (random.mean(0) + own.mean(0) + 1e-60)
        falls = 1 - own @ scales / (random @ scales)
        measured = paired.estimate(falls[None], range(given.epochs))
        fall, margin = measured.mean, measured.margin() or np.nan
        middle, low, high = (100 * (1 - size / x) for x in predicted[sampler].batch_sizes(size))
        cells = f"{middle:.1f} ({low:.1f} to {high:.1f}) | {100 * fall:.1f} ± {100 * margin:.1f}"
        print(f"| `{sampler}` | {cells} |", flush=True)


if __name__ == "__main__":
    command.guarded(main)
