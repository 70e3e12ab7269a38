"""Finds the audio that other toolkits' lists name, and labels it as a scanned tree is labelled."""

import contextlib
import dataclasses
import math
import re
from collections.abc import Sequence
from pathlib import Path

from se_tf import audio
from se_tf.corpus import foreign, tables, times
from se_tf.corpus.importers import importing, manifests
from se_tf.corpus.importers.importing import NOISY_COLUMN, Tree
from se_tf.util.paths import normalised

_WHOLE_S = 0.02  # A duration this near to the file's is the file's, rounded.
_OURS = (*times.COLUMNS, "duration", "split", tables.PATH_COLUMN, "wav_filesize", NOISY_COLUMN)


def scan(lists: Sequence[Path], root: Path | None, skip_bad_files: bool) -> Tree:
    """A list's name, or its folder's, tells its set. Relative paths start at `root`, if given."""
    tree = Tree(root or lists[0].parent, texts=list(lists))
    for path in (file for listed in lists for file in _lists_in(listed)):
        folder = path if path.is_dir() else path.parent
        places = [root] if root else [folder / "clips", folder, *folder.parents, Path.cwd()]
        split = _split_of(path)
        for item in manifests.read(path):
            if item.fault:
                tree.skipped[Path(item.name)], tree.faults[Path(item.name)] = "bad file", item.fault
                continue
            source = _source(_located(item.name, places), item)
            labels = {tables.column_name(k): str(x) for k, x in item.labels.items()}
            labels = {name: text for name, text in labels.items() if name not in _OURS} | split
            if item.noisy_name:
                labels[NOISY_COLUMN] = str(_located(item.noisy_name, places))
            if source in tree.files:
                tree.skipped[Path(f"{source} (repeat {len(tree.skipped) + 1})")] = "listed already"
            else:
                tree.files[source] = labels
    importing.finish(tree, skip_bad_files)
    return tree


def _lists_in(path: Path) -> list[Path]:
    """A folder of Common Voice, or of Kaldi's folders, stands for its three sets."""
    inside = (path / f"{name}{end}" for name in ("train", "dev", "test") for end in (".tsv", ""))
    return [path] if foreign.kind_of(path) else list(filter(foreign.kind_of, inside)) or [path]


def _split_of(path: Path) -> dict[str, str]:
    for name in path.name, path.parent.name:
        words = (word for word in re.findall("[a-z]+", name.lower()) if word in importing.SET_NAMES)
        if word := next(words, None):
            return {"split": word}
    return {}


def _located(name: str, places: Sequence[Path]) -> Path:
    paths = [place / Path(name).expanduser() for place in places]
    return normalised(str(next(filter(Path.exists, paths), paths[min(1, len(paths) - 1)])))


def _source(path: Path, item: manifests.Item) -> audio.Audio:
    segment = audio.Segment(path, item.start_s, round(item.end_s, 9), item.channel)
    if not segment.start_s and segment.end_s < math.inf:
        with contextlib.suppress(audio.AudioError), audio.opened(audio.Segment(path)) as sound:
            if abs(sound.frames / sound.format.rate_hz - segment.end_s) < _WHOLE_S:
                segment = dataclasses.replace(segment, end_s=math.inf)
    return path if segment == audio.Segment(path) else segment
