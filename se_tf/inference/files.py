"""Enhances a file or a folder tree."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from se_tf import atomic, progress
from se_tf.corpus import audio, listing
from se_tf.errors import InputError

log = logging.getLogger(__name__)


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
        if target != source and target.is_relative_to(source):
            found = [path for path in found if not path.is_relative_to(target)]
        pairs = [(path, target / path.relative_to(source)) for path in found]
    else:
        audio.max_decoded_length(source)  # Refuses a bad file before the model loads.
        is_folder = into_folder or target.is_dir() or not target.suffix
        pairs = [(source, target / source.name if is_folder else target)]
    for _, output in pairs:
        audio.container_for(output)
    atomic.protect_inputs((output for _, output in pairs), (path for path, _ in pairs))
    if not overwrite and (taken := [o for _, o in pairs if o != target and o.exists()]):
        raise InputError(
            f"--output={target}: holds {len(taken)} of the files already, such as "
            f"{taken[0].name}. Use a new folder, or --overwrite to replace them."
        )
    return pairs


def enhance_files(
    enhance: Callable[[np.ndarray, int], np.ndarray], pairs: list[tuple[Path, Path]]
) -> int:
    """Returns how many files failed. One bad file does not stop the others."""
    failures = 0
    with progress.bar("Enhancing", len(pairs)) as bar:
        for source, target in pairs:
            try:
                samples, rate_hz, subtype = audio.read_channels(source)
                enhanced = enhance(samples, rate_hz)
                peak = np.abs(enhanced).max()
                keeps_floats = subtype in ("FLOAT", "DOUBLE") and source.suffix == target.suffix
                if peak > 1 and not keeps_floats:
                    log.warning(
                        "%s: turned down %.2f dB so as not to clip.", target, 20 * np.log10(peak)
                    )
                    enhanced /= peak
                audio.write(target, enhanced, rate_hz, subtype)
            except audio.AudioError as error:
                log.error("%s", error)
                failures += 1
            bar.update()
    return failures
