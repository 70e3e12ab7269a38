"""What the mixer needs to know about a recording, measured once while it is decoded."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np

from se_tf import audio
from se_tf.audio import Audio, Segment, segments
from se_tf.corpus.stores import band
from se_tf.util import progress, workers

Result = TypeVar("Result")

_SILENT_POWER = 1e-15  # -150 dBFS, below one step of 24-bit audio.
_GROUP_SAMPLES = 1 << 24  # Decoded audio in flight: 64 MB, or one longer file.
_GROUP_FILES = 256


def level_block_samples(rate_hz: int) -> int:
    """100 ms. A "peak" is the level of the loudest such block."""
    return rate_hz // 10


@dataclasses.dataclass(frozen=True, slots=True)
class Measurements:
    length: int  # In samples.
    checksum: int  # Of the file's bytes.
    power: float  # Mean square of all samples.
    onset: int  # The first strong peak: never silent, and an impulse response's direct sound.
    block_power: np.ndarray  # float32 mean square of each 100 ms block, a last partial one too.
    band_hz: float  # Where its band ends.


def block_powers(samples: np.ndarray, rate_hz: int) -> tuple[np.ndarray, float]:
    """The mean square of each block, and the energy of all."""
    block = level_block_samples(rate_hz)
    whole = len(samples) // block * block
    parts = [samples[:whole].reshape(-1, block), samples[None, whole:]]
    energies = [np.einsum("ij,ij->i", part, part, dtype=np.float64) for part in parts]
    powers = [e / part.shape[1] for e, part in zip(energies, parts, strict=True) if part.size]
    return np.concatenate([np.zeros(0), *powers]), sum(energy.sum() for energy in energies)


def checksum(source: Audio) -> int:
    """Returns a number for the file's bytes, and for a segment's place in them."""
    if isinstance(source, Segment):
        status = os.stat(source)
        of_file = _digest_once(source.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        place = source.start_s, source.end_s, source.channel
        digest = hashlib.sha256(of_file + repr(place).encode()).digest()
    else:
        digest = _digest(source)
    return int.from_bytes(digest[:8], "big", signed=True)


@functools.lru_cache(64)
def _digest_once(path: Path, *stamp: int) -> bytes:
    return _digest(path)


def _digest(path: Path) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def measure(path: Audio, rate_hz: int) -> tuple[np.ndarray, Measurements]:
    samples = audio.read_mono(path, rate_hz)
    powers, energy = block_powers(samples, rate_hz)
    if powers.max(initial=0) < _SILENT_POWER:
        raise audio.AudioError(Path(path), "it is silent, so no gain can set its level. Remove it.")
    half_peak = max(samples.max(), -samples.min()) / 2
    first = int(np.argmax((samples >= half_peak) | (samples <= -half_peak)))
    return samples, Measurements(
        length=len(samples),
        checksum=checksum(path),
        power=float(energy / len(samples)),
        onset=first + int(np.abs(samples[first : first + rate_hz // 1000]).argmax()),
        block_power=powers.astype(np.float32),
        band_hz=band.upper_edge_hz(samples, rate_hz),
    )


def _attempt(
    function: Callable[[Audio], Result], paths: list[Audio], faults: dict[Audio, str]
) -> dict[Audio, Result]:
    def attempt(path: Path) -> Result | audio.AudioError:
        try:
            return function(path)
        except audio.AudioError as error:
            return error

    results = {}
    with ThreadPoolExecutor(workers.core_count()) as pool:
        for path, outcome in zip(paths, pool.map(attempt, paths), strict=True):
            if isinstance(outcome, audio.AudioError):
                faults[path] = outcome.cause
            else:
                results[path] = outcome
    return results


def read_headers(
    paths: Iterable[Audio], rate_hz: int, faults: dict[Audio, str]
) -> dict[Audio, int]:
    """Returns the most samples that each file can decode to. Bad files go into `faults`."""
    lengths = {}
    for path in sorted(paths, key=segments.in_reading_order):
        try:
            lengths[path] = audio.max_decoded_length(path, rate_hz)
        except audio.AudioError as error:
            faults[path] = error.cause
    return lengths


def decode_in_groups(
    lengths: Mapping[Audio, int], rate_hz: int, faults: dict[Audio, str], kind: str
) -> Iterator[dict[Audio, tuple[np.ndarray, Measurements]]]:
    """Decodes and measures a bounded amount of audio at a time. Bad files go into `faults`."""
    groups: list[list[Audio]] = [[]]
    size = 0
    for path, length in lengths.items():
        if groups[-1] and (size + length > _GROUP_SAMPLES or len(groups[-1]) == _GROUP_FILES):
            groups.append([])
            size = 0
        groups[-1].append(path)
        size += length
    with progress.bar(f"Decoding {kind}", len(lengths)) as bar:
        for group in groups:
            decoded = _attempt(functools.partial(measure, rate_hz=rate_hz), group, faults)
            yield decoded
            decoded.clear()
            bar.update(len(group))
