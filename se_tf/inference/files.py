"""Enhances a file or a folder tree."""

import itertools
import logging
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from se_tf import audio
from se_tf.corpus import listing
from se_tf.inference.stream import Stream
from se_tf.util import atomic, progress
from se_tf.util.errors import InputError

log = logging.getLogger(__name__)

Streams = Callable[[int], Stream]  # Starts one for a sample rate.

_IN_MEMORY_BYTES = 1 << 24
_LOSSY = ("MPEG_LAYER_III", "VORBIS", "OPUS")


def pair_up(
    source: Path, target: Path, *, into_folder: bool, overwrite: bool
) -> list[tuple[Path, Path]]:
    """Returns each input with its output. A folder's tree is mirrored.

    Without `overwrite`, the only file that may be replaced is `target` itself.
    """
    if source.is_dir():
        if target.is_file():
            raise InputError(
                f"--output={target}: this is a file, but --input is a folder. Name one."
            )
        found = listing.list_folder(source)
        # Nothing tells an earlier run's outputs from the user's own recordings.
        inside = [path for path in found if path.is_relative_to(target)]
        if inside and target != source and target.is_relative_to(source):
            raise InputError(
                f"{inside[0]}: this is an input, and --output holds it. Use a new folder."
            )
        pairs = [(path, target / path.relative_to(source)) for path in found]
    else:
        audio.max_decoded_length(source)  # Refuses a bad file before the model loads.
        check_output(target)
        is_folder = into_folder or target.is_dir() or not target.suffix
        pairs = [(source, target / source.name if is_folder else target)]
    for path, output in pairs:
        if output.suffix.lower() != path.suffix.lower():
            audio.container_for(output)
    atomic.protect_inputs((output for _, output in pairs), (path for path, _ in pairs))
    if not overwrite and (taken := [o for _, o in pairs if o != target and o.exists()]):
        raise InputError(
            f"--output={target}: holds {len(taken)} of the files already, such as "
            f"{taken[0].name}. Use a new folder, or --overwrite to replace them."
        )
    return pairs


def check_output(path: Path) -> None:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"--output={path}: this is a pipe or a device. Use --output=- for that.")


def enhance_files(streams: Streams, pairs: list[tuple[Path, Path]]) -> int:
    """Returns how many files failed. One bad file does not stop the others."""
    sizes = [source.stat().st_size if source.exists() else 0 for source, _ in pairs]
    failures = 0
    with progress.bar("Enhancing", sum(sizes), "B") as bar:
        for (source, target), size, end in zip(
            pairs, sizes, itertools.accumulate(sizes), strict=True
        ):
            try:
                _enhance_file(
                    streams, source, target, lambda share, size=size: bar.update(share * size)
                )
            except audio.AudioError as error:
                log.error("%s", error)
                failures += 1
            except OSError as error:
                log.error("%s: not written (%s). Check that place.", target, error.strerror)
                failures += 1
            bar.update(end - bar.n)
    return failures


def _enhance_file(
    streams: Streams, source: Path, target: Path, advance: Callable[..., None]
) -> None:
    with audio.opened(source) as file:

        def blocks() -> Iterator[np.ndarray]:
            for block in audio.read_blocks(source, file):
                yield block
                advance(len(block) / file.frames)

        same_kind = source.suffix.lower() == target.suffix.lower()
        file_format = audio.FileFormat(
            file.samplerate, file.channels, file.subtype, file.format * same_kind
        )
        write_unclipped(target, streamed(streams(file.samplerate), blocks()), file_format)


def streamed(stream: Stream, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    yield from map(stream.process, blocks)
    yield stream.flush()


def write_unclipped(
    path: Path, blocks: Iterable[np.ndarray], file_format: audio.FileFormat
) -> None:
    """The peak is known only at the end, so a long recording waits in a temporary file."""
    file_format, peak = file_format.for_file(path), 0.0
    file_format.check(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(path.parent)) as waiting:
        for block in blocks:
            peak = float(np.abs(block).max(initial=peak))
            waiting.write(block.tobytes())
        if not math.isfinite(peak):
            raise audio.AudioError(path, "the model's output is not finite. Use another model.")
        excess = 1.0 if file_format.subtype in ("FLOAT", "DOUBLE") else max(peak, 1.0)
        audio.write_blocks(path, _replayed(waiting, file_format.channels, excess), file_format)
        # A lossy codec overshoots its input, by as much as only decoding can tell.
        while file_format.subtype in _LOSSY and (peak := _peak_of(path)) > 1:
            excess *= 1.03 * peak
            audio.write_blocks(path, _replayed(waiting, file_format.channels, excess), file_format)
    if excess > 1:
        log.warning("%s: turned down %.2f dB so as not to clip.", path, 20 * math.log10(excess))


def _replayed(file: IO[bytes], channels: int, divisor: float) -> Iterator[np.ndarray]:
    file.seek(0)
    while piece := file.read(4 * channels * audio.WRITE_SAMPLES):
        yield np.frombuffer(piece, np.float32).reshape(-1, channels) / divisor


def _peak_of(path: Path) -> float:
    with audio.opened(path) as file:
        return max(float(np.abs(block).max()) for block in audio.read_blocks(path, file))
