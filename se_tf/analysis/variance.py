"""The gradient's variance that lies between the strata, which is all that they can remove."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from se_tf.analysis import paired, ranking
from se_tf.corpus import features
from se_tf.corpus.splits import Split
from se_tf.pages.tabular import Table, signed, span
from se_tf.pipeline.mixing.settings import MixSettings
from se_tf.pipeline.sampling import strata
from se_tf.pipeline.sampling.settings import BatchSettings
from se_tf.util import progress
from se_tf.util.errors import InputError

if TYPE_CHECKING:
    from se_tf.models.base import Model
    from se_tf.pipeline.batches import Batches

_BLOCKS = 20


@dataclasses.dataclass(frozen=True)
class Share:
    share: float
    low: float
    high: float
    groups: int

    def batch_sizes(self, size: int) -> tuple[float, ...]:
        """The random batch with as little variance as a stratified one, and its interval.

        With more groups than places, a batch balances only some of them.
        """
        reach = min((size - 1) / (self.groups - 1), 1)
        ends = np.clip([self.share, self.low, self.high], 0, 0.999)
        return tuple((size / (1 - reach * ends)).tolist())


def _omega_squared(products: np.ndarray, groups: np.ndarray) -> float:
    """The share between groups, less what chance gives. `products` is [example, example]."""
    if groups.ndim > 1:
        return sum(_omega_squared(products, draw) for draw in groups.T)
    members = groups[:, None] == np.unique(groups)
    count, kinds = members.shape
    common = products.sum() / count
    total = np.trace(products) - common
    between = np.sum(np.sum(members * (products @ members), 0) / members.sum(0)) - common
    within = (total - between) / (count - kinds)
    return float((between - (kinds - 1) * within) / (total + within))


def shares(gradients: np.ndarray, labels: Mapping[str, np.ndarray]) -> dict[str, Share]:
    """Of [example, weight], with each weight scaled to unit variance, as Adam nearly does.

    Labels are [example], or [example, draw] for independent draws that are each balanced, whose
    shares add up. The largest comes first. The interval is a jackknife's, over blocks of examples.
    """
    scaled = gradients.astype(np.float64)
    scaled -= scaled.mean(0)
    scaled /= np.maximum(np.sqrt(np.square(scaled).mean(0)), 1e-30)
    products, blocks = scaled @ scaled.T, np.arange(len(scaled)) % _BLOCKS
    if not np.trace(products) > 0:
        raise InputError("The model's gradients are zero or not finite. Use another checkpoint.")
    shares = {}
    for name, groups in labels.items():
        if 1 < (count := len(np.unique(groups))) <= len(groups) // 2:
            kept = (blocks != block for block in range(_BLOCKS))
            others = [_omega_squared(products[np.ix_(k, k)], groups[k]) for k in kept]
            critical = -special.stdtrit(_BLOCKS - 1, paired.ALPHA / 2)
            margin = float(critical * np.sqrt((_BLOCKS - 1) * np.var(others)))
            share = _omega_squared(products, groups)
            shares[name] = Share(share, share - margin, share + margin, count)
    return dict(sorted(shares.items(), key=lambda item: -item[1].share))


def measure(
    model: "Model",
    split: Split,
    mix: MixSettings,
    settings: BatchSettings,
    count: int,
    parts: int,
    loss: Sequence[str] = (),
) -> dict[str, Share]:
    """From `count` examples as training draws them. A number has `parts` quantiles."""
    from se_tf.pipeline.batches import Batches
    from se_tf.training.gradients import SampledGradients

    mix = dataclasses.replace(mix, first_epoch=0)
    settings = BatchSettings(crop_seconds=settings.crop_seconds, seed=settings.seed)
    batches = Batches.for_training(split, mix, strata.unstratified(len(split.speech)), 1, settings)
    labels = candidates(batches, count, parts)
    gradient = SampledGradients(model, 1, batches.crop_samples, loss)
    gradients = []
    with progress.bar("Taking gradients", count, "example") as bar:
        for example in batches.stream().take(count):
            gradients.append(gradient.of(example))
            bar.update()
    return shares(np.stack(gradients), labels)


def candidates(batches: "Batches", count: int, parts: int) -> dict[str, np.ndarray]:
    """The group of each of the first `count` examples, under every stratification that has some."""
    epochs = range(-(-count // (batches.steps_per_epoch * batches.batch_size)))
    rows = np.concatenate([batches.plan(epoch)[0] for epoch in epochs])[:count]
    used, places = np.unique(rows, return_inverse=True)
    values = {
        name: per_example[places] for name, per_example in _of_speech(batches.split.part(used))
    }
    drawn = [batches.mix_features(epoch) for epoch in epochs]
    for name in drawn[0]:  # A column of the same name comes first, as in training.
        values.setdefault(
            name, np.concatenate([per_example[name] for per_example in drawn])[:count]
        )
    labels = {}
    for name, per_example in values.items():
        if per_example.dtype.kind != "f":
            labels[name] = per_example
        elif len(known := per_example[~np.isnan(per_example)]) >= parts and np.ptp(known.round(3)):
            labels[name] = strata.stratify(per_example.ravel(), parts).groups.reshape(
                per_example.shape
            )
    return labels


def _of_speech(split: Split) -> Iterator[tuple[str, np.ndarray]]:
    yield from ranking.candidates(split.speech).items()
    for name in split.speech.entries[0].columns:
        if name not in ("transcript", "") and features.is_category(split.speech.entries, name):
            yield name, features.values_of(split.speech, name)


def table(shares: Mapping[str, Share], batch_size: int) -> Table:
    result = Table(
        "gradient_variance",
        "The share of the gradient's variance that lies between the strata, above chance.",
        ["strata", "groups", "share, %", "95% interval", f"a batch of {batch_size} equals"],
        labels=1,
    )
    for name, share in shares.items():
        size, *ends = share.batch_sizes(batch_size)
        numbers = signed(100 * share.share, 2), span((100 * share.low, 100 * share.high), 2)
        record: dict[str, object] = {"strata": name, **vars(share), "batch_size": batch_size}
        record |= zip(("equal_batch", "equal_low", "equal_high"), (size, *ends), strict=True)
        result.add([name, str(share.groups), *numbers, f"{size:.2f}"], record)
    return result


def in_words(shares: Mapping[str, Share], batch_size: int) -> str:
    placebo = shares.get(features.PLACEBO)
    beside = f" The placebo has {signed(100 * placebo.share, 2)}%." if placebo else ""
    sizes = {
        name: share.batch_sizes(batch_size)
        for name, share in shares.items()
        if share.low > 0 and share is not placebo
    }
    if not sizes:
        return f"No candidate removes a detectable share of the variance.{beside}"
    name = max(sizes, key=sizes.__getitem__)
    size, low, high = sizes[name]
    return (
        f"The best is {name}, with {100 * shares[name].share:.2f}% of the variance.{beside} "
        f"A batch of {batch_size} that is stratified by it gives as steady a gradient as a random "
        f"batch of {size:.2f} ({low:.2f} to {high:.2f})."
    )
