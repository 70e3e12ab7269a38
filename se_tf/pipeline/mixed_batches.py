"""The mixer and the stratified sampler, for a model of the user's own."""

import functools
import os
from typing import Any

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
from se_tf.util.setting import Setting

_KEYS = ("noisy", "clean", "length", "snr_db", "quantile", "row", "wav_filename", "transcript")


@functools.cache
def _first_process() -> int:
    return os.getpid()


def _refuse_after_fork() -> None:
    if _first_process() != os.getpid():
        raise InputError(
            "MixedBatches: this process was forked from one that had used TensorFlow, and would "
            'hang. Spawn the workers, as with DataLoader(..., multiprocessing_context="spawn").'
        )


def _check_share(name: str, number: int, of_name: str, count: int) -> None:
    Setting(1, low=1, whole=True).check(of_name, count)
    Setting(0, "", 0, count - 1, whole=True).check(name, number)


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
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        self._arguments = {name: value for name, value in locals().items() if name != "self"}
        _refuse_after_fork()
        _check_share("rank", rank, "world_size", world_size)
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
        # A copy in another process must find the files, whatever its working directory is.
        self._arguments |= {
            role: getattr(sources, role)
            for role in ("speech", "noise", "talkers", "impulse_responses")
        }
        self._arguments["cache_dir"], self._share = cache, (rank, world_size)
        self._evaluation_size = (batch_size or DEFAULT_BATCH_SIZE) if evaluation else 0
        if evaluation:
            self._batches = Batches.for_evaluation(split, mix, seed)
            self.steps_per_epoch = -(
                -len(range(rank, len(split.speech), world_size)) // self._evaluation_size
            )
        else:
            size, groups = strata.arrange(split.speech, settings)
            if size % world_size:
                raise InputError(
                    f"world_size={world_size} does not divide batch_size={size}. Change either."
                )
            self._batches = Batches.for_training(split, mix, groups, size, settings, self._share)
            self._batches.warn_of_cut_transcripts()
            self.steps_per_epoch = self._batches.steps_per_epoch

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy loads the audio anew, or maps it from `cache_dir`."""
        return functools.partial(type(self), **self._arguments), ()

    def epoch(self, number: int, *, worker: int = 0, workers: int = 1) -> tf.data.Dataset:
        """Returns one epoch, as dicts of tensors. The same number always gives the same batches.

        Each of several `workers` gets every so-many-th batch.
        """
        _refuse_after_fork()
        EPOCH.check("number", number)
        _check_share("worker", worker, "workers", workers)
        if not self._evaluation_size:
            return self._batches.epoch(number, worker, _KEYS, workers)
        rank, world_size = self._share
        rows = self._batches.epoch(0, rank, _KEYS, world_size).unbatch()
        count = tf.data.experimental.assert_cardinality(self.steps_per_epoch)
        return rows.padded_batch(self._evaluation_size).apply(count).shard(workers, worker)

    def epochs(self) -> tf.data.Dataset:
        """Epochs 0, 1, 2 and so on without end, for `Model.fit` with `steps_per_epoch`."""
        _refuse_after_fork()
        return self.epoch(0).repeat() if self._evaluation_size else self._batches.stream(keys=_KEYS)
