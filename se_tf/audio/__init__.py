"""Reading, writing and resampling audio, and raw PCM."""

from se_tf.audio.decoding import decode_channel, max_decoded_length, read_mono, resample
from se_tf.audio.reading import (
    MAX_CHANNELS,
    MAX_HOURS,
    MAX_MAGNITUDE,
    SUFFIXES,
    AudioError,
    opened,
    read_blocks,
    read_channels,
)
from se_tf.audio.writing import (
    WRITE_SAMPLES,
    FileFormat,
    container_for,
    encode,
    write,
    write_blocks,
)
from se_tf.util.rates import DEFAULT_RATE_HZ, MAX_RATE_HZ, MIN_RATE_HZ

__all__ = [
    "DEFAULT_RATE_HZ",
    "MAX_CHANNELS",
    "MAX_HOURS",
    "MAX_MAGNITUDE",
    "MAX_RATE_HZ",
    "MIN_RATE_HZ",
    "SUFFIXES",
    "WRITE_SAMPLES",
    "AudioError",
    "FileFormat",
    "container_for",
    "decode_channel",
    "encode",
    "max_decoded_length",
    "opened",
    "read_blocks",
    "read_channels",
    "read_mono",
    "resample",
    "write",
    "write_blocks",
]
