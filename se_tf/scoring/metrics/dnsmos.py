"""Microsoft's DNSMOS P.835, which needs no clean reference: speech, background and overall."""

import functools
import importlib.util

import numpy as np

from se_tf.scoring.metrics.base import Function, Metric, add
from se_tf.util.errors import InputError

_RATE_HZ = 16000


def _check_installed() -> None:
    if not all(map(importlib.util.find_spec, ("speechmos", "librosa", "requests"))):
        raise InputError(
            'DNSMOS, the score without clean files, is not installed. Run pip install ".[dnsmos]" '
            "in a clone of se_tf, or give --clean_dir and choose other --metrics."
        )


@functools.lru_cache(1)  # One pass of the network gives all three scores.
def _scores(content: bytes) -> dict[str, float]:
    from speechmos import dnsmos

    samples = np.frombuffer(content, np.float32)
    return dnsmos.run(samples / max(np.abs(samples).max(), 1), _RATE_HZ)


def _part(name: str) -> Function:
    return lambda _, scored, __: _scores(scored.astype(np.float32).tobytes())[f"{name}_mos"]


for _name in ("sig", "bak", "ovrl"):
    add(
        Metric(
            f"dnsmos_{_name}",
            _part(_name),
            f"DNSMOS {_name}",
            study_decimals=3,
            rate_hz=_RATE_HZ,
            needs_reference=False,
            check_installed=_check_installed,
        )
    )
