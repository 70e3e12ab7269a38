"""The mixer and the stratified sampler, for a model of the user's own."""

import os

import tensorflow as tf

from se_tf.corpus import listing, splits
from se_tf.corpus.settings import LoadSettings, Paths, Sources
from se_tf.pipeline.batches import Batches
from se_tf.pipeline.mixing.settings import MixSettings
from se_tf.pipeline.sampling import strata
from se_tf.pipeline.sampling.settings import EPOCH, BatchSettings
from se_tf.util.errors import InputError
from se_tf.util.rates import DEFAULT_RATE_HZ

_KEYS = ("noisy", "clean", "length", "snr_db", "quantile", "row", "wav_filename", "transcript")


class MixedBatches:
    """Stratified batches of speech, mixed with noise anew in every epoch.

    The arguments mean what the flags of `se-tf train` mean, and with the same values they give
    the same batches. Bad input raises `InputError`.
    """

    def __init__(
        self,
        speech: Paths,
        noise: Paths = (),
        *,
        talkers: Paths = (),
        impulse_responses: Paths = (),
        mix: MixSettings | None = None,
        batch_size: int | None = None,
        stratify_by: str | None = None,
        n_quantiles: int | None = None,
        crop_seconds: float = BatchSettings.crop_seconds,
        seed: int = BatchSettings.seed,
        cache_dir: str | os.PathLike[str] | None = None,
        skip_bad_files: bool = False,
        model_rate_hz: int = DEFAULT_RATE_HZ,
    ) -> None:
        if not listing.split_paths(speech):
            raise InputError("speech: names no file. Give a CSV or a folder.")
        if not isinstance(mix, MixSettings | None):
            raise InputError(f"mix={mix!r}: must be an se_tf.MixSettings.")
        settings = BatchSettings(
            batch_size=batch_size,
            stratify_by=stratify_by,
            n_quantiles=n_quantiles,
            crop_seconds=crop_seconds,
            seed=seed,
        )
        strata.check_request(settings, speech)
        sources = Sources(
            speech=speech, noise=noise, talkers=talkers, impulse_responses=impulse_responses
        )
        cache = listing.absolute(cache_dir) if cache_dir else None
        load = LoadSettings(
            speech_cache=cache,
            noise_cache=cache,
            skip_bad_files=skip_bad_files,
            rate_hz=model_rate_hz,
        )
        split = splits.load({"train": sources}, load).splits["train"]
        size, groups = strata.arrange(split.speech, settings)
        self._batches = Batches.for_training(split, mix or MixSettings(), groups, size, settings)
        self.steps_per_epoch = self._batches.steps_per_epoch

    def epoch(self, number: int) -> tf.data.Dataset:
        """One epoch, as dicts of tensors. The same number always gives the same batches."""
        EPOCH.check("number", number)
        return self._batches.epoch(number, keys=_KEYS)

    def epochs(self) -> tf.data.Dataset:
        """Epochs 0, 1, 2 and so on without end, for `Model.fit` with `steps_per_epoch`."""
        return self._batches.stream(keys=_KEYS)
