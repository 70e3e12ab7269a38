"""Decoded audio, end to end in one array, so that any window of any file is a slice."""

import dataclasses
import functools
import mmap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil

from se_tf.corpus.listing import Entry
from se_tf.corpus.stores import measure
from se_tf.util.errors import InputError

_MEMORY_SHARE = 0.7  # Of what is free. TensorFlow and the model need the rest.


@dataclasses.dataclass(eq=False)
class Store:
    samples: np.ndarray | None  # float32, page-aligned. None if files are decoded in the graph.
    starts: dict[Path, int]
    facts: dict[Path, measure.Facts]


def available_memory_bytes() -> int:
    """Free memory, within the limit of this process's container or Slurm job."""
    free = int(psutil.virtual_memory().available)
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else ():
        group = Path("/sys/fs/cgroup" + line.split(":", 2)[2])
        for limit in (folder / "memory.max" for folder in (group, *group.parents)):
            if limit.exists() and (text := limit.read_text().strip()).isdigit():
                free = min(free, int(text))
    return free


def check_memory(needs: dict[str, int]) -> None:
    """Refuses to hold too much in memory. `needs` gives samples by the cache flag that helps."""
    needed, free = 4 * sum(needs.values()), available_memory_bytes()
    if needed > _MEMORY_SHARE * free:
        flags = " and ".join(f"--{flag}=DIR" for flag, n in needs.items() if 40 * n >= needed)
        raise InputError(
            f"The decoded audio needs {needed / 1e9:.1f} GB of memory, too much of the "
            f"{free / 1e9:.1f} GB that are free. Keep it on disk with {flags}."
        )


def decode(lengths: dict[Path, int], faults: dict[Path, str], kind: str, keep: bool) -> Store:
    """Decodes files into memory or, without `keep`, only checks and measures them."""
    room = 4 * max(sum(lengths.values()), 1)
    samples = np.frombuffer(mmap.mmap(-1, room, mmap.MAP_PRIVATE), np.float32) if keep else None
    store, end = Store(samples, {}, {}), 0
    for group in measure.decode_in_groups(lengths, faults, kind):
        for path, (decoded, facts) in group.items():
            store.starts[path], store.facts[path] = end, facts
            if samples is not None:
                samples[end : end + facts.length] = decoded
                end += facts.length
    return store


class Recordings:
    """A list of files in a store, with their facts as arrays in list order."""

    def __init__(self, entries: Sequence[Entry], store: Store) -> None:
        self.entries, self.store = list(entries), store
        self.facts = [store.facts[entry.path] for entry in entries]
        self.starts = np.array([store.starts[entry.path] for entry in entries], np.int64)
        self.lengths = np.array([facts.length for facts in self.facts], np.int64)
        self.checksums = np.array([facts.checksum for facts in self.facts], np.int64)
        self.powers = np.array([facts.power for facts in self.facts], np.float32)
        self.onsets = np.array([facts.onset for facts in self.facts], np.int64)

    def __len__(self) -> int:
        return len(self.entries)

    @functools.cached_property
    def peak_powers(self) -> np.ndarray:
        return np.array([facts.block_power.max() for facts in self.facts], np.float32)
