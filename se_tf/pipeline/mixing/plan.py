"""Draws a whole epoch before any of it is mixed. Applying a plan takes no further randomness.

A plan is nested dicts of arrays whose first axis is the position in the epoch. It holds only
the parts that are switched on.
"""

from typing import Any

import numpy as np

from se_tf.corpus.splits import Split
from se_tf.pipeline.draws import Draws
from se_tf.pipeline.mixing.choosing import Pool, TalkerPool
from se_tf.settings import SAMPLE_RATE_HZ, MixSettings, Range

Plan = dict[str, Any]

MAX_RESPONSE_SAMPLES = 4 * SAMPLE_RATE_HZ
_FILTER_BOUNDS = (-0.375, 0.375)  # Second-order coefficients this small are always stable.
_LOW_EDGE_HZ = (-300.0, 300.0)  # Half are under 0, and keep all of the bass.
_HIGH_EDGE_OCTAVES = (np.log2(3000), np.log2(7500))


class Planner:
    def __init__(self, split: Split, mix: MixSettings, crop_samples: int) -> None:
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

    def plan(self, rows: np.ndarray, draws: Draws, snr_db: Range | None = None) -> Plan:
        """`snr_db` stands in for the noise's usual range."""
        mix, count = self._mix, len(rows)
        whole = self._utterance_lengths[rows]
        lengths = np.minimum(whole, self._crop_samples) if self._crop_samples else whole
        degraded = self._split.wants_noise[rows] & (draws.epoch >= mix.first_epoch)
        degraded &= ~draws.chance("clean", mix.clean_probability, count)
        speech: Plan = {
            "offset": draws.below("crop", whole - lengths + 1, count),
            "length": lengths,
            "level_db": draws.uniform("level", mix.audio_gain_db or mix.audio_dbfs, count),
            "seed": draws.below("model", 2**31, count, 2).astype(np.int32),
        }
        if self._split.noisy:
            speech["degraded"] = degraded
        if mix.filter_probability:
            speech["filter"] = self._filters(draws, "speech", count)
        if self._split.impulse_responses:
            speech["room"] = self._rooms(draws, degraded)
        if mix.clip_probability:
            clipped = degraded & draws.chance("clipped", mix.clip_probability, count)
            speech["clip_db"] = clipped * draws.uniform("clip depth", mix.clip_db, count)
        sources = {
            kind: self._sources(kind, draws, rows, lengths, degraded, snr_db)
            for kind in self.sources
        }
        if mix.bandpass_probability:
            speech["band_hz"] = bands = self._bands(draws, count)
            for source in sources.values():
                source["band_hz"] = bands[:, None].repeat(source["file"].shape[1], axis=1)
        return {"speech": speech, "sources": sources}

    def _sources(
        self,
        kind: str,
        draws: Draws,
        rows: np.ndarray,
        lengths: np.ndarray,
        degraded: np.ndarray,
        snr_db: Range | None,
    ) -> Plan:
        """Arrays of [positions, slots]; a slot that is not used has length 0."""
        pool, (fewest, slots), level_range = self.sources[kind]
        if snr_db and kind == "noise":
            level_range = snr_db
        slots, count = int(slots), len(rows)
        used = degraded * (fewest + draws.below(f"{kind} count", slots - fewest + 1, count))
        files = pool.files(draws, rows, slots)
        plan = {
            "file": files,
            "offset": pool.offsets(draws, files, lengths[:, None]),
            "length": lengths[:, None] * (np.arange(slots) < used[:, None]),
            "level_db": draws.uniform(f"{kind} level", level_range, count, slots),
        }
        if self._mix.filter_probability:
            plan["filter"] = self._filters(draws, kind, count, slots)
        return plan

    def _filters(self, draws: Draws, kind: str, *shape: int) -> np.ndarray:
        """Coefficients (b1, b2, a1, a2) on a last axis; all zero leaves the signal as it is."""
        chosen = draws.chance(f"{kind} filtered", self._mix.filter_probability, *shape)
        return chosen[..., None] * draws.uniform(f"{kind} filter", _FILTER_BOUNDS, *shape, 4)

    def _bands(self, draws: Draws, count: int) -> np.ndarray:
        """Edges (low, high), which all of an example's signals share; zeros keep the whole band."""
        low = np.maximum(draws.uniform("low edge", _LOW_EDGE_HZ, count), 0)
        high = np.exp2(draws.uniform("high edge", _HIGH_EDGE_OCTAVES, count))
        chosen = draws.chance("band-passed", self._mix.bandpass_probability, count, 1)
        return chosen * np.stack([low, high], axis=1).astype(np.float32)

    def _rooms(self, draws: Draws, degraded: np.ndarray) -> Plan:
        """Each response from its direct sound on, so that the dry target stays aligned."""
        responses, count = self._split.impulse_responses, len(degraded)
        files = draws.shuffled("room", len(responses), count)
        chosen = degraded & draws.chance("reverberant", self._mix.reverb_probability, count)
        onsets = responses.onsets[files]
        lengths = np.minimum(responses.lengths[files] - onsets, MAX_RESPONSE_SAMPLES)
        return {"file": files, "offset": onsets, "length": lengths * chosen}
