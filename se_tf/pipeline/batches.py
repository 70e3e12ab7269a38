"""Joins the sampler, the noise and the mixer into one dataset for each epoch."""

import dataclasses
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from se_tf.corpus import strata
from se_tf.corpus.splits import Split
from se_tf.pipeline import effects, mixer, sampler
from se_tf.pipeline.draws import Draws
from se_tf.pipeline.plan import Plan, Planner
from se_tf.pipeline.windows import Windows
from se_tf.settings import SAMPLE_RATE_HZ, SPLITS, UNTOUCHED, MixSettings

Batch = dict[str, Any]

_plain = tf.autograph.experimental.do_not_convert  # Tracing is several times faster without it.
_PREFETCHED_BATCHES = 4


class Batches:
    """The mixes of one split. Build it with `for_training` or `for_evaluation`."""

    def __init__(
        self,
        split: Split,
        mix: MixSettings,
        groups: strata.Strata | None,
        batch_size: int,
        crop_samples: int,
        seed: int,
    ) -> None:
        self.split, self.batch_size, self.crop_samples = split, batch_size, crop_samples
        self.strata = groups or strata.unstratified(len(split.speech))
        self.steps_per_epoch = len(split.speech) // batch_size
        self._is_fixed, self._seed = groups is None, seed
        if not split.is_mixed:
            levels = ("audio_gain_db", "limit_audio_peak_dbfs")
            mix = dataclasses.replace(mix, **{name: getattr(UNTOUCHED, name) for name in levels})
        self._mix, self._planner = mix, Planner(split, mix, crop_samples)
        self._windows = {
            role: Windows(recordings, looped=role in ("noise", "talkers"))
            for role, recordings in split.roles()
            if recordings
        }
        entries = split.speech.entries
        with tf.device("CPU:0"):
            self._by_row = {
                "power": tf.constant(self._windows["speech"].powers),
                "peak_power": tf.constant(split.speech.peak_powers),
                "quantile": tf.constant(self.strata.groups),
                "wav_filename": tf.constant([os.fsencode(entry.path) for entry in entries]),
                "transcript": tf.constant([e.columns.get("transcript", "") for e in entries]),
            }
        # Traced once: an epoch is then one call, with its plan as the argument.
        self._dataset: Any = None

    @classmethod
    def for_training(
        cls,
        split: Split,
        mix: MixSettings,
        groups: strata.Strata,
        batch_size: int,
        crop_seconds: float,
        seed: int,
    ) -> "Batches":
        return cls(split, mix, groups, batch_size, round(crop_seconds * SAMPLE_RATE_HZ), seed)

    @classmethod
    def for_evaluation(cls, split: Split, mix: MixSettings, seed: int) -> "Batches":
        """Whole utterances, one at a time and in order, the same in every epoch."""
        mix = dataclasses.replace(mix, clean_probability=0, filter_probability=0, first_epoch=0)
        return cls(split, mix, None, 1, 0, seed)

    def plan(self, epoch: int) -> tuple[np.ndarray, Plan]:
        """Returns the rows as [turns, quantiles], and everything else that is drawn."""
        if self._is_fixed:
            draws = Draws(self._seed, SPLITS.index(self.split.name))
            queues = np.arange(len(self.split.speech), dtype=np.int64)[:, None]
        else:
            draws = Draws(self._seed, epoch)
            queues = sampler.shuffled_queues(self.strata, self.batch_size, draws)
        return queues, self._planner.plan(queues.ravel(), draws)

    def epoch(self, number: int = 0, first_batch: int = 0) -> tf.data.Dataset:
        """The batches of an epoch from `first_batch` on. Skipping costs nothing."""
        queues, plan = self.plan(number)
        arguments = (
            queues[first_batch * self.batch_size // self.strata.n_quantiles :],
            tf.nest.map_structure(
                lambda x: x.reshape(-1, self.batch_size, *x.shape[1:])[first_batch:], plan
            ),
        )
        if self._dataset is None:
            signature = tf.nest.map_structure(
                lambda x: tf.TensorSpec((None, *x.shape[1:]), x.dtype), arguments
            )
            self._dataset = tf.function(self._build, input_signature=signature, autograph=False)
        options = tf.data.Options()
        # A sum that is split between threads depends on their number in its last bits.
        options.threading.max_intra_op_parallelism = 1
        with tf.device("CPU:0"):
            return self._dataset(*arguments).with_options(options)

    def examples(self, epoch: int = 0) -> Iterator[Batch]:
        """Yields an epoch one example at a time, as NumPy values, with the draws under "plan"."""
        _, plan = self.plan(epoch)
        for number, batch in enumerate(self.epoch(epoch).as_numpy_iterator()):
            for index in range(self.batch_size):
                position = number * self.batch_size + index
                drawn = tf.nest.map_structure(lambda x, at=position: x[at], plan)
                example = {name: values[index] for name, values in batch.items()}
                yield {**example, "batch": number, "plan": drawn}

    def _build(self, queues: tf.Tensor, plan: Plan) -> tf.data.Dataset:
        rows = sampler.round_robin(queues, self.batch_size)
        speech = tf.data.Dataset.zip((rows, tf.data.Dataset.from_tensor_slices(plan["speech"])))
        streams = {"speech": speech.map(_plain(lambda *drawn: self._read_speech(*drawn)))}
        for kind, windows in plan["sources"].items():
            slices = tf.data.Dataset.from_tensor_slices((windows, plan["speech"]["length"]))
            streams[kind] = slices.map(_plain(lambda *x, k=kind: self._read_source(k, *x)))
        mixed = tf.data.Dataset.zip(streams).map(_plain(lambda parts: self._mixed(parts)))
        count = tf.shape(plan["speech"]["length"], tf.int64)[0]
        mixed = mixed.apply(tf.data.experimental.assert_cardinality(count))
        return mixed.prefetch(_PREFETCHED_BATCHES)

    def _width(self, lengths: tf.Tensor) -> int | tf.Tensor:
        return self.crop_samples or tf.reduce_max(lengths)

    def _read_speech(self, rows: tf.Tensor, drawn: Plan) -> Batch:
        window = (rows, drawn["offset"], drawn["length"], self._width(drawn["length"]))
        speech = {**drawn, "row": rows, "audio": self._windows["speech"].read(*window)}
        if self.split.noisy:
            noisy = self._windows["noisy"].read(*window)
            speech["noisy"] = tf.where(drawn["degraded"][:, None], noisy, speech["audio"])
        if room := drawn.get("room"):
            width = tf.maximum(tf.reduce_max(room["length"]), 1)
            speech["room"] = self._windows["impulse_responses"].read(
                room["file"], room["offset"], room["length"], width
            )
        return speech

    def _read_source(self, kind: str, drawn: Plan, speech_lengths: tf.Tensor) -> mixer.Source:
        audio = self._windows["noise" if kind == "noise" else "talkers"].read(
            drawn["file"], drawn["offset"], drawn["length"], self._width(speech_lengths)
        )
        if "filter" in drawn:
            audio = effects.filtered(audio, drawn["filter"], drawn["length"])
        return mixer.Source(audio, drawn["level_db"])

    def _mixed(self, parts: dict[str, Any]) -> Batch:
        drawn, sources = parts["speech"], {k: v for k, v in parts.items() if k != "speech"}
        labels = {name: tf.gather(table, drawn["row"]) for name, table in self._by_row.items()}
        speech = _as_heard(drawn, labels.pop("power"), labels.pop("peak_power"))
        batch = mixer.mix(speech, sources, self._mix, within_full_scale=self.split.is_mixed)
        if "clip_db" in drawn:
            batch["noisy"] = effects.clipped(batch["noisy"], drawn["clip_db"])
        length = tf.cast(drawn["length"], tf.int32)
        return {**batch, **labels, "row": drawn["row"], "length": length, "seed": drawn["seed"]}


def _as_heard(drawn: Batch, power: tf.Tensor, peak_power: tf.Tensor) -> mixer.Speech:
    """Applies the microphone to both sides of the pair, and the room to the noisy side."""
    target, recorded, lengths = drawn["audio"], drawn.get("noisy"), drawn["length"]
    if "filter" in drawn:
        target = effects.filtered(target, drawn["filter"], lengths)
        if recorded is not None:
            recorded = effects.filtered(recorded, drawn["filter"], lengths)
    heard = effects.reverberated(target, drawn["room"], lengths) if "room" in drawn else target
    if heard is not drawn["audio"]:
        # The whole utterance is taken to change in level as the window that is at hand did.
        before, after = mixer.levels(drawn["audio"], lengths), mixer.levels(heard, lengths)
        power, peak_power = (
            level * tf.where((old > 0) & (new > 0), new / old, 1.0)
            for level, old, new in zip((power, peak_power), before, after, strict=True)
        )
    return mixer.Speech(target, heard, power, peak_power, drawn["level_db"], lengths, recorded)
