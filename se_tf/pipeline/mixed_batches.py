"""The mixer and the stratified sampler, for a model of the user's own."""

import os

import tensorflow as tf

from se_tf.corpus import splits
from se_tf.corpus.settings import LoadSettings, Sources
from se_tf.pipeline.batches import Batches
from se_tf.pipeline.mixing.settings import MixSettings
from se_tf.pipeline.sampling import strata
from se_tf.pipeline.sampling.settings import (
    DEFAULT_BATCH_SIZE,
    DEFAULT_EVALUATION_SEED,
    EPOCH,
    BatchSettings,
)
from se_tf.util.errors import InputError
from se_tf.util.paths import Paths, absolute, split_paths
from se_tf.util.rates import DEFAULT_RATE_HZ, MODEL_RATE

_KEYS = ("noisy", "clean", "length", "snr_db", "quantile", "row", "wav_filename", "transcript")


class MixedBatches:
    """Stratified batches of speech, mixed with noise anew in every epoch.

    The arguments mean what the flags of `se-tf train` mean, and with the same values they give
    the same batches. With `evaluation`, they are the test mixes of `se-tf evaluate` instead:
    every row once, whole and in order. Bad input raises `InputError`.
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
        crop_seconds: float | None = None,
        seed: int | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        skip_bad_files: bool = False,
        model_rate_hz: int = DEFAULT_RATE_HZ,
        evaluation: bool = False,
        bucket_by_length: bool = False,
    ) -> None:
        if not split_paths(speech):
            raise InputError("speech: names no file. Give a CSV or a folder.")
        if not isinstance(mix, MixSettings | None):
            raise InputError(f"mix={mix!r}: must be an se_tf.MixSettings.")
        if evaluation and (stratify_by or n_quantiles or crop_seconds or bucket_by_length):
            raise InputError(
                "evaluation=True gives whole utterances in order. Drop stratify_by, n_quantiles, "
                "crop_seconds and bucket_by_length."
            )
        if bucket_by_length and crop_seconds:
            raise InputError("bucket_by_length is for whole utterances. Drop crop_seconds.")
        if crop_seconds is None:
            crop_seconds = 0 if bucket_by_length else BatchSettings.crop_seconds
        if seed is None:
            seed = DEFAULT_EVALUATION_SEED if evaluation else BatchSettings.seed
        settings = BatchSettings(
            batch_size=batch_size,
            stratify_by=stratify_by,
            n_quantiles=n_quantiles,
            crop_seconds=crop_seconds,
            seed=seed,
            bucket_by_length=bucket_by_length,
        )
        strata.check_request(settings, speech)
        sources = Sources(
            speech=speech, noise=noise, talkers=talkers, impulse_responses=impulse_responses
        )
        cache = absolute(cache_dir) if cache_dir else None
        load = LoadSettings(
            speech_cache=cache,
            noise_cache=cache,
            skip_bad_files=skip_bad_files,
        )
        name, mix = "test" if evaluation else "train", mix or MixSettings()
        split = splits.load(
            {name: sources}, load, MODEL_RATE.check("model_rate_hz", model_rate_hz)
        ).splits[name]
        self._evaluation_size = (batch_size or DEFAULT_BATCH_SIZE) if evaluation else 0
        if evaluation:
            self._batches = Batches.for_evaluation(split, mix, seed)
            self.steps_per_epoch = -(-len(split.speech) // self._evaluation_size)
        else:
            size, groups = strata.arrange(split.speech, settings)
            self._batches = Batches.for_training(split, mix, groups, size, settings)
            self._batches.warn_of_cut_transcripts()
            self.steps_per_epoch = self._batches.steps_per_epoch

    def epoch(self, number: int) -> tf.data.Dataset:
        """One epoch, as dicts of tensors. The same number always gives the same batches."""
        EPOCH.check("number", number)
        if not self._evaluation_size:
            return self._batches.epoch(number, keys=_KEYS)
        batches = self._batches.epoch(keys=_KEYS).unbatch().padded_batch(self._evaluation_size)
        return batches.apply(tf.data.experimental.assert_cardinality(self.steps_per_epoch))

    def epochs(self) -> tf.data.Dataset:
        """Epochs 0, 1, 2 and so on without end, for `Model.fit` with `steps_per_epoch`."""
        return self.epoch(0).repeat() if self._evaluation_size else self._batches.stream(keys=_KEYS)
