"""The level arithmetic of DeepSpeech PR 2622, for a whole batch, as TensorFlow ops.

Levels are mean squares and gains are ratios of them, until a root makes them amplitudes.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from se_tf.corpus.stores.measure import level_block_samples
from se_tf.pipeline.mixing.settings import MAX_ABS_DB, MixSettings
from se_tf.pipeline.windows import Rows

_FULL_SCALE = 1 - 2**-22  # Leaves room for two roundings.
_MIN_PIECE_SAMPLES = 32  # Shorter pieces take longer to sum than padding to whole blocks does.


class Speech(NamedTuple):
    target: Rows
    heard: Rows  # The same speech as it reaches the microphone.
    power: tf.Tensor  # float32 [batch], of the whole utterance as heard.
    peak_power: tf.Tensor
    level_db: tf.Tensor  # Drawn: the level to reach, or a plain gain.
    length: tf.Tensor  # int64 [batch]; the rest is padding.
    recorded_noisy: Rows | None  # For a ready-made pair.


class Source(NamedTuple):
    audio: Rows  # Each example's slots in turn; zeros in a slot that is not used.
    level_db: tf.Tensor  # float32 [batch, slots]. Drawn: the SNR to reach, or a plain gain.


def from_db(decibels: tf.Tensor) -> tf.Tensor:
    return tf.exp(decibels * (math.log(10) / 10))


def to_db(ratio: tf.Tensor) -> tf.Tensor:
    return tf.math.log(ratio) * (10 / math.log(10))


def _block_energies(rows: Rows, block: int) -> tf.Tensor:
    """Returns [rows, blocks]. Summing pieces that divide both a row and a block copies nothing."""
    width = rows[0].shape[0]
    piece = math.gcd(width or 1, block)
    if piece < _MIN_PIECE_SAMPLES:
        piece, padding = block, [[0, -tf.size(rows[0]) % block]]
        rows = [tf.pad(row, padding) for row in rows]
    norms = [tf.math.reduce_euclidean_norm(tf.reshape(row, [-1, piece]), 1) for row in rows]
    energies = tf.square(tf.stack(norms))
    if (per_block := block // piece) == 1:
        return energies
    energies = tf.pad(energies, [[0, 0], [0, -(width // piece) % per_block]])
    return tf.reduce_sum(tf.reshape(energies, [len(rows), -1, per_block]), axis=2)


def levels(rows: Rows, lengths: tf.Tensor, rate_hz: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean square of each row's first `lengths` samples, and that of its loudest block.

    With `lengths` [batch, 1], both are [batch, slots].
    """
    block = level_block_samples(rate_hz)
    energies = _block_energies(rows, block)
    blocks = energies.shape[1] or tf.shape(energies, tf.int64)[1]
    if len(lengths.shape) == 2:
        energies = tf.reshape(energies, [lengths.shape[0], len(rows) // lengths.shape[0], -1])
    starts = tf.range(blocks, dtype=tf.int64) * block
    counts = tf.clip_by_value(lengths[..., None] - starts, 1, block)
    return (
        tf.reduce_sum(energies, axis=-1) / tf.cast(lengths, tf.float32),
        tf.reduce_max(energies / tf.cast(counts, tf.float32), axis=-1),
    )


def _capped(gain: tf.Tensor, peak_power: tf.Tensor, limit_dbfs: float) -> tf.Tensor:
    if limit_dbfs > MAX_ABS_DB:
        return gain
    return tf.minimum(gain, 10 ** (limit_dbfs / 10) / peak_power)


def _amplified(rows: Rows, amplitudes: tf.Tensor) -> Rows:
    return list(map(tf.multiply, rows, tf.unstack(tf.reshape(amplitudes, [len(rows)]))))


def _sample_peaks(rows: Rows) -> tf.Tensor:
    highest, lowest = (tf.stack(list(map(end, rows))) for end in (tf.reduce_max, tf.reduce_min))
    return tf.abs(tf.maximum(highest, -lowest))  # Silence must not give -0.


def mix(
    speech: Speech,
    sources: Mapping[str, Source],
    settings: MixSettings,
    rate_hz: int,
    within_full_scale: bool,
) -> dict[str, tf.Tensor]:
    """Returns `noisy`, `clean`, the speech's `gain_db`, and the SNRs that were really applied."""
    speech_gain = from_db(speech.level_db)
    if settings.audio_gain_db is None:
        speech_gain /= speech.power
    speech_gain = _capped(speech_gain, speech.peak_power, settings.limit_audio_peak_dbfs)

    # Sources are added at the speech's own level, and its gain is applied to the sum.
    result, parts, part_powers = {}, [], []
    limits = {"noise": settings.limit_noise_peak_dbfs, "talker": settings.limit_talker_peak_dbfs}
    later_gain, speech_power = speech_gain[:, None], speech.power[:, None]
    for kind, source in sources.items():
        power, peak_power = levels(source.audio, speech.length[:, None], rate_hz)
        if kind == "noise" and settings.noise_gain_db is not None:
            gain = from_db(source.level_db) / later_gain
        else:
            gain = tf.math.divide_no_nan(speech_power / from_db(source.level_db), power)
        gain = _capped(gain, peak_power * later_gain, limits[kind])
        result[f"{kind}_snr_db"] = to_db(speech_power / (gain * power))
        amplified, slots = _amplified(source.audio, tf.sqrt(gain)), gain.shape[1]
        parts += [amplified[slot::slots] for slot in range(slots)]
        part_powers += tf.unstack(gain * power, axis=1)
    if speech.recorded_noisy is not None:
        parts.append(list(map(tf.subtract, speech.recorded_noisy, speech.target)))
        part_powers.append(levels(parts[-1], speech.length, rate_hz)[0])

    noisy, noise_power = speech.heard, tf.zeros_like(speech.power)
    if parts:
        noise = [sum(rest, first) for first, *rest in zip(*parts, strict=True)]
        noise_power = (
            part_powers[0] if len(parts) == 1 else levels(noise, speech.length, rate_hz)[0]
        )
        noisy = list(map(tf.add, noise, speech.heard))
    amplitude = tf.sqrt(speech_gain)
    if within_full_scale:
        # Turning both down keeps noisy = clean + noise and the SNR; clipping would break both.
        highest = tf.maximum(_sample_peaks(noisy), _sample_peaks(speech.target))
        amplitude = tf.minimum(amplitude, _FULL_SCALE / highest)
    return result | {
        "noisy": tf.stack(_amplified(noisy, amplitude)),
        "clean": tf.stack(_amplified(speech.target, amplitude)),
        "snr_db": to_db(speech.power / noise_power),
        "gain_db": 2 * to_db(amplitude),
    }
