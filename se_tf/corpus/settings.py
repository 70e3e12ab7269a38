"""Which files make up a set, and how their audio is loaded."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from se_tf.util.rates import DEFAULT_RATE_HZ, MODEL_RATE

SPLITS = ("train", "dev", "test")

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sources:
    """The files, folders and CSVs of one split."""

    speech: Paths = ()
    noise: Paths = ()
    talkers: Paths = ()
    impulse_responses: Paths = ()
    noisy: Paths = ()  # Ready-made noisy versions of `speech`.
    limit: int = 0  # Use only this many utterances; 0 uses all.


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoadSettings:
    """Where decoded audio is kept and at what rate, and what happens to bad files."""

    speech_cache: Path | None = None
    noise_cache: Path | None = None
    decoder: str = "soundfile"
    skip_bad_files: bool = False
    rate_hz: int = DEFAULT_RATE_HZ

    def __post_init__(self) -> None:
        MODEL_RATE.check("model_rate_hz", self.rate_hz)
