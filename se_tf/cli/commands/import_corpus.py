"""Makes se_tf's CSVs, with speaker and group, from a folder tree.

  se-tf import-corpus --preset librispeech --from_dir LibriSpeech --to_dir lists
  se-tf import-corpus --pattern '{group}/{speaker}/*.wav' --from_dir clinic --to_dir lists

docs/importing.md describes the patterns and the presets.
"""

import argparse
import collections
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from se_tf.cli import command
from se_tf.corpus import listing
from se_tf.corpus.importers import importing
from se_tf.corpus.importers.importing import Files, Tree
from se_tf.corpus.importers.presets import PRESETS, CorpusLayout
from se_tf.util import progress
from se_tf.util.errors import InputError


def parse() -> argparse.Namespace:
    parser = command.ScriptParser(__doc__)
    parser.prog = "se-tf import-corpus"
    add, add_layout = parser.add_argument, parser.add_mutually_exclusive_group(required=True)
    add_layout.add_argument("--preset", type=str.lower, choices=PRESETS, help="a known corpus")
    add_layout.add_argument("--pattern", action="append", help="paths below --from_dir; may repeat")
    add("--from_dir", type=listing.absolute, required=True, help="the corpus")
    add("--to_dir", type=listing.absolute, required=True, help="gets the CSVs")
    for name in ("dev", "test"):
        add(f"--{name}_fraction", type=float, help=f"of the speakers, to hold out as {name}")
    add("--seed", type=int, default=0, help="chooses who is held out (%(default)s)")
    add("--skip_bad_files", action="store_true", help="leave out audio that cannot be opened")
    add("--overwrite", action="store_true", help="replace the CSVs in --to_dir")
    given = parser.parse_args()
    fractions = {"dev": given.dev_fraction, "test": given.test_fraction}
    given.fractions = {name: part for name, part in fractions.items() if part is not None}
    for name, part in given.fractions.items():
        if not 0 <= part < 1:
            raise InputError(f"--{name}_fraction must be at least 0 and under 1, such as 0.1.")
    if not given.overwrite and (existing := importing.existing_outputs(given.to_dir)):
        raise InputError(f"{existing[0]}: exists already. Give another --to_dir, or --overwrite.")
    return given


def count(rows: list[importing.Labels]) -> str:
    owners = {name: {row.get(name) for row in rows} - {None} for name in ("speaker", "recording")}
    return f"{len(rows)} file(s)" + "".join(f", {len(o)} {n}(s)" for n, o in owners.items() if o)


def summary(sets: dict[str, Files], tree: Tree, folder: Path) -> Iterator[str]:
    for name, files in sets.items():
        yield f"{name}.csv: {count(list(files.values()))}"
        groups = collections.defaultdict(list)
        for labels in files.values():
            groups[labels.get("group") or labels.get("kind", "")].append(labels)
        yield from (f"  {group}: {count(groups[group])}" for group in sorted(groups) if group)
    if tree.skipped:
        yield f"Skipped {len(tree.skipped)} audio file(s), listed in {folder / 'skipped.csv'}:"
        yield from (
            f"  {why}: {n}" for why, n in collections.Counter(tree.skipped.values()).items()
        )


def flags(sets: dict[str, Files], tree: Tree, layout: CorpusLayout, folder: Path) -> Iterator[str]:
    is_noise = all("kind" in labels and "speaker" not in labels for labels in tree.files.values())
    flag = "--audio_aug_mix_noise_{}_dirs_or_files" if is_noise else "--{}_files"
    for name in sets:
        yield f"{flag.format(name.replace('all', 'train'))}={shlex.quote(f'{folder}/{name}.csv')}"
        if name not in layout.noisy:
            continue
        if noisy := next(
            (p for p in tree.skipped if importing.search(layout.noisy[name], p)), None
        ):
            yield f"--{name}_noisy_dir={shlex.quote(str(noisy.parent))}"
        else:
            command.log.warning("No noisy %s files in %s. Unpack them there.", name, tree.root)


def main() -> None:
    given = parse()
    progress.show_bars(sys.stderr.isatty())
    layout = PRESETS.get(given.preset) or importing.layout_of(given.pattern, given.from_dir)
    tree = importing.scan(given.from_dir, layout, given.skip_bad_files)
    sets = importing.divide(tree.files, layout, given.fractions, given.seed)
    importing.write(given.to_dir, sets, tree)
    print(*summary(sets, tree, given.to_dir), sep="\n")
    print("Flags:", *flags(sets, tree, layout, given.to_dir), sep="\n")


if __name__ == "__main__":
    command.guarded(main)
