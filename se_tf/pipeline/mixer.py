"""The level arithmetic of DeepSpeech PR 2622, for a whole batch, as TensorFlow ops.

Levels are mean squares and gains are ratios of them, until a root makes them amplitudes.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from se_tf.settings import LEVEL_BLOCK_SAMPLES, MAX_ABS_DB, MixSettings


class Speech(NamedTuple):
    target: tf.Tensor  # float32 [batch, samples]
    heard: tf.Tensor  # The same speech as it reaches the microphone.
    power: tf.Tensor  # float32 [batch], of the whole utterance as heard.
    peak_power: tf.Tensor
    level_db: tf.Tensor  # Drawn: the level to reach, or a plain gain.
    length: tf.Tensor  # int64 [batch]; the rest is padding.
    recorded_noisy: tf.Tensor | None  # For a ready-made pair.


class Source(NamedTuple):
    audio: tf.Tensor  # float32 [batch, slots, samples]; zeros in a slot that is not used.
    level_db: tf.Tensor  # float32 [batch, slots]. Drawn: the SNR to reach, or a plain gain.


def from_db(decibels: tf.Tensor) -> tf.Tensor:
    return tf.exp(decibels * (math.log(10) / 10))


def to_db(ratio: tf.Tensor) -> tf.Tensor:
    return tf.math.log(ratio) * (10 / math.log(10))


def levels(audio: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The mean square of each row's first `lengths` samples, and that of its loudest block."""
    width = audio.shape[-1] or tf.shape(audio)[-1]
    rows = audio.shape.as_list()[:-1]
    squares = tf.pad(audio * audio, [[0, 0]] * len(rows) + [[0, -width % LEVEL_BLOCK_SAMPLES]])
    energies = tf.reduce_sum(tf.reshape(squares, [*rows, -1, LEVEL_BLOCK_SAMPLES]), axis=-1)
    starts = tf.cast(tf.range(0, width, LEVEL_BLOCK_SAMPLES), tf.int64)
    counts = tf.clip_by_value(lengths[..., None] - starts, 1, LEVEL_BLOCK_SAMPLES)
    return (
        tf.reduce_sum(energies, axis=-1) / tf.cast(lengths, tf.float32),
        tf.reduce_max(energies / tf.cast(counts, tf.float32), axis=-1),
    )


def _capped(gain: tf.Tensor, peak_power: tf.Tensor, limit_dbfs: float) -> tf.Tensor:
    if limit_dbfs > MAX_ABS_DB:
        return gain
    return tf.minimum(gain, 10 ** (limit_dbfs / 10) / peak_power)


def mix(
    speech: Speech, sources: Mapping[str, Source], settings: MixSettings, within_full_scale: bool
) -> dict[str, tf.Tensor]:
    """Returns `noisy`, `clean`, the speech's `gain_db`, and the SNRs that were really applied."""
    speech_gain = from_db(speech.level_db)
    if settings.audio_gain_db is None:
        speech_gain /= speech.power
    speech_gain = _capped(speech_gain, speech.peak_power, settings.limit_audio_peak_dbfs)
    speech_power, amplitude = speech.power * speech_gain, tf.sqrt(speech_gain)[:, None]
    clean = speech.target * amplitude
    heard = clean if speech.heard is speech.target else speech.heard * amplitude

    result, parts, part_powers = {}, [], []
    limits = {"noise": settings.limit_noise_peak_dbfs, "talker": settings.limit_talker_peak_dbfs}
    for kind, source in sources.items():
        power, peak_power = levels(source.audio, speech.length[:, None])
        if kind == "noise" and settings.noise_gain_db is not None:
            gain = from_db(source.level_db)
        else:
            gain = tf.math.divide_no_nan(speech_power[:, None] / from_db(source.level_db), power)
        gain = _capped(gain, peak_power, limits[kind])
        result[f"{kind}_snr_db"] = to_db(speech_power[:, None] / (gain * power))
        parts += tf.unstack(source.audio * tf.sqrt(gain)[..., None], axis=1)
        part_powers += tf.unstack(gain * power, axis=1)
    if speech.recorded_noisy is not None:
        parts.append((speech.recorded_noisy - speech.target) * amplitude)
        part_powers.append(levels(parts[-1], speech.length)[0])

    noisy, noise_power = heard, tf.zeros_like(speech_power)
    if parts:
        noise = sum(parts[1:], parts[0])
        noise_power = part_powers[0] if len(parts) == 1 else levels(noise, speech.length)[0]
        noisy = heard + noise
    if within_full_scale:
        # Turning both down keeps noisy = clean + noise and the SNR; clipping would break both.
        highest = tf.maximum(*(tf.reduce_max(tf.abs(x), 1, keepdims=True) for x in (noisy, clean)))
        excess = tf.maximum(highest, 1.0)
        noisy, clean, speech_gain = noisy / excess, clean / excess, speech_gain / excess[:, 0] ** 2
    snr_db = to_db(speech_power / noise_power)
    return {
        "noisy": noisy,
        "clean": clean,
        "snr_db": snr_db,
        "gain_db": to_db(speech_gain),
        **result,
    }
