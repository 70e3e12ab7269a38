"""Measures start-up, an epoch of mixing and own memory of se_tf.train as the corpus grows.

  python -m benchmarks.growth --corpus DIR [--scratch DIR]

The larger corpora are links to a few recordings, each decoded and cached as a file of its own.
The largest needs 30 GB in --scratch, which is emptied again.
"""

import argparse
import contextlib
import itertools
import json
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil

from benchmarks import contestants
from benchmarks.contestants import BATCH_SIZE, RATE_HZ
from se_tf import audio
from se_tf.backend import runtime
from se_tf.cli import command
from se_tf.corpus import tables
from se_tf.util.errors import InputError

SIZES = ("1x", "10x", "100h")
_LARGE_ROWS, _LARGE_NOISES, _LARGE_NOISE_SECONDS = 100_000, 1000, 360


def _link(paths: Iterable[Path], count: int, folder: Path) -> list[Path]:
    folder.mkdir()
    links = []
    for number, path in enumerate(itertools.islice(itertools.cycle(paths), count)):
        links.append(folder / f"{number}{path.suffix}")
        links[-1].symlink_to(path)
    return links


def generate(size: str, corpus: Path, folder: Path) -> int:
    """Writes `train.csv` and `noise` into `folder`, and returns the number of rows."""
    speech, noise = contestants.speech_paths(corpus), contestants.noise_paths(corpus)
    if size == "100h":
        joined = np.concatenate([contestants.read(path) for path in noise])
        noise = [folder / "noise.wav"]
        audio.write(noise[0], np.resize(joined, _LARGE_NOISE_SECONDS * RATE_HZ), subtype="PCM_16")
        seconds = [contestants.read(path)[:RATE_HZ] for path in speech]
        speech = [folder / f"{number}.wav" for number in range(len(seconds))]
        for path, samples in zip(speech, seconds, strict=True):
            audio.write(path, samples, subtype="PCM_16")
        counts = _LARGE_ROWS, _LARGE_NOISES
    else:
        counts = len(speech) * int(size[:-1]), len(noise) * int(size[:-1])
    links = _link(speech, counts[0], folder / "speech")
    _link(noise, counts[1], folder / "noise")
    rows = ({"wav_filename": str(link), "value": n * 7919 % 1000} for n, link in enumerate(links))
    tables.write_table(folder / "train.csv", ("wav_filename", "value"), rows)
    return len(links)


def watch_training(steps_per_epoch: int, flags: list[str]) -> None:
    """Runs se_tf.train in this process, and times the batches that it is about to take."""
    runtime.start()
    started, figures = time.monotonic(), {}
    from se_tf.training import pace

    class TimedFeed(pace.Feed):
        def __enter__(self) -> pace.Feed:
            super().__enter__()
            next(self._iterator)
            figures["start"] = time.monotonic() - started
            for _ in range(steps_per_epoch):
                next(self._iterator)
            figures["epoch"] = time.monotonic() - started - figures["start"]
            memory = psutil.Process().memory_info()  # Pages of files can be reclaimed.
            figures["own_gb"] = (memory.rss - memory.shared) / 1e9
            return self

    with (
        mock.patch.object(pace, "Feed", TimedFeed),
        mock.patch.object(sys, "argv", ["se_tf.train", *flags]),
        contextlib.suppress(SystemExit),
    ):
        runpy.run_module("se_tf.train", run_name="__main__")
    print(json.dumps(figures))


def _measure(folder: Path, rows: int, run: str) -> Any:
    flags = [
        f"--train_files={folder / 'train.csv'}",
        f"--audio_aug_mix_noise_train_dirs_or_files={folder / 'noise'}",
        *(f"--audio_aug_mix_{kind}_cache={folder / 'cache'}" for kind in ("noise", "speech")),
        f"--checkpoint_dir={folder / run}",
        *("--model=light", "--stratify_by=value", "--max_steps=100", "--noshow_progressbar"),
    ]
    code = f"from benchmarks import growth; growth.watch_training({rows // BATCH_SIZE}, {flags!r})"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if line.startswith("Error: ")]
        raise InputError("\n".join(errors or done.stderr.splitlines()[-8:]))
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--corpus", type=Path, required=True, help="laid out as in docs/results.md")
    parser.add_argument("--scratch", type=Path, help="default: the system's temporary folder")
    parser.add_argument("--only", nargs="+", choices=SIZES, default=SIZES)
    given = parser.parse_args()
    print("size     rows  first start  second start    epoch   own memory", flush=True)
    for size in given.only:
        with tempfile.TemporaryDirectory(prefix="se_tf-growth-", dir=given.scratch) as name:
            folder = Path(name).resolve()
            rows = generate(size, given.corpus.expanduser().resolve(), folder)
            cold, warm = (_measure(folder, rows, run) for run in ("cold", "warm"))
        print(
            f"{size:5}{rows:8}{cold['start']:11.1f} s{warm['start']:12.1f} s{warm['epoch']:7.2f} s"
            f"{max(cold['own_gb'], warm['own_gb']):10.2f} GB",
            flush=True,
        )


if __name__ == "__main__":
    command.guarded(main)
