"""Draws a whole epoch before any of it is mixed. Applying a plan takes no further randomness.

A plan is nested dicts of arrays whose first axis is the position in the epoch. It holds only
the parts that are switched on. The speech and each kind of source have their effects' draws
under the effect's name, with `chosen` for those that get it.
"""

import dataclasses
from typing import Any

import numpy as np

from se_tf.corpus.splits import Split
from se_tf.pipeline.draws import Draws
from se_tf.pipeline.mixing.choosing import Pool, TalkerPool
from se_tf.pipeline.mixing.effects.base import Drawn, Effect, EffectDraws
from se_tf.pipeline.mixing.settings import MixSettings, effects_for
from se_tf.util.errors import InputError
from se_tf.util.setting import Range

MixPlan = dict[str, Any]

SOURCES = ("noise", "talker")


class MixPlanner:
    def __init__(self, split: Split, use: str, mix: MixSettings, crop_samples: int) -> None:
        """`use` is train, dev or test, and decides which effects apply."""
        self._split, self._mix, self._crop_samples = split, mix, crop_samples
        self._utterance_lengths = split.speech.lengths
        if split.noisy:
            self._utterance_lengths = np.minimum(split.speech.lengths, split.noisy.lengths)
        # Each kind of source: its pool, how many go into a mix, and the range that sets its gain.
        self.sources: dict[str, tuple[Pool, tuple[int, int], Range]] = {}
        if split.noise and mix.n_noises[1]:
            pool = Pool(split.noise, mix.draw_by, "noise")
            self.sources["noise"] = pool, mix.n_noises, mix.noise_gain_db or mix.snr_db
        if split.talkers and mix.n_talkers[1]:
            pool = TalkerPool(split.talkers, split.speech, mix.draw_by)
            self.sources["talker"] = pool, mix.n_talkers, mix.talker_snr_db
        absent = set(SOURCES) - set(self.sources)
        self.effects = [
            effect(name, values, split)
            for name, effect, values in effects_for(mix, use, split)
            if not absent.issuperset(effect.signals)
        ]

    def plan(self, rows: np.ndarray, draws: Draws, snr_db: Range | None = None) -> MixPlan:
        """`snr_db` stands in for the noise's usual range."""
        mix, count = self._mix, len(rows)
        whole = self._utterance_lengths[rows]
        lengths = np.minimum(whole, self._crop_samples) if self._crop_samples else whole
        degraded = self._split.wants_noise[rows] & (draws.epoch >= mix.first_epoch)
        degraded &= ~draws.chance("clean", mix.clean_probability, count)
        speech: MixPlan = {
            "offset": draws.below("crop", whole - lengths + 1, count),
            "length": lengths,
            "level_db": draws.uniform("level", mix.audio_gain_db or mix.audio_dbfs, count),
            "seed": draws.below("model", 2**31, count, 2).astype(np.int32),
        }
        if self._split.noisy:
            speech["degraded"] = degraded
        sources = {
            kind: self._sources(kind, draws, rows, lengths, degraded, snr_db)
            for kind in self.sources
        }
        for effect in self.effects:
            _add_draws(effect, draws, rows, degraded, speech, sources)
        return {"speech": speech, "sources": sources}

    def _sources(
        self,
        kind: str,
        draws: Draws,
        rows: np.ndarray,
        lengths: np.ndarray,
        degraded: np.ndarray,
        snr_db: Range | None,
    ) -> MixPlan:
        """Arrays of [positions, slots]; a slot that is not used has length 0."""
        pool, (fewest, slots), level_range = self.sources[kind]
        if snr_db and kind == "noise":
            level_range = snr_db
        slots, count = int(slots), len(rows)
        used = degraded * (fewest + draws.below(f"{kind} count", slots - fewest + 1, count))
        files = pool.files(draws, rows, slots)
        return {
            "file": files,
            "offset": pool.offsets(draws, files, lengths[:, None]),
            "length": lengths[:, None] * (np.arange(slots) < used[:, None]),
            "level_db": draws.uniform(f"{kind} level", level_range, count, slots),
        }


def key_of(effect: Effect) -> str:
    return f"effect {effect.name}"


def _add_draws(
    effect: Effect,
    draws: Draws,
    rows: np.ndarray,
    degraded: np.ndarray,
    speech: MixPlan,
    sources: dict[str, MixPlan],
) -> None:
    def draw(signal: str, rows: np.ndarray) -> Drawn:
        prefix = "" if effect.chance_stream else f"{effect.name}: "
        prefix += f"{signal} " * effect.draws_for_each_signal
        own = EffectDraws(dataclasses.replace(draws, prefix=prefix), rows)
        return _as_arrays(effect, effect.draw(own), len(rows)) | {"chosen": effect.choose(own)}

    speech[key_of(effect)] = drawn = draw("speech", rows)
    if "speech" not in effect.signals:
        drawn["chosen"] = drawn["chosen"] & degraded
    for kind in (kind for kind in sources if kind in effect.signals):
        shape = _, slots = sources[kind]["file"].shape
        if effect.draws_for_each_signal:
            flat = draw(kind, rows.repeat(slots))
        else:
            flat = {name: x.repeat(slots, axis=0) for name, x in drawn.items()}
        sources[kind][key_of(effect)] = {
            n: x.reshape(*shape, *x.shape[1:]) for n, x in flat.items()
        }


def _as_arrays(effect: Effect, drawn: Drawn, count: int) -> Drawn:
    arrays = {name: np.asarray(values) for name, values in drawn.items()}
    for name, array in arrays.items():
        if array.shape[:1] != (count,):
            raise InputError(
                f"The mixer effect {effect.name} drew {name} in the shape {array.shape}. Its first "
                "axis must be draws.count."
            )
    return {name: x.astype(np.float32) if x.dtype.kind == "f" else x for name, x in arrays.items()}
