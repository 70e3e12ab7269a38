"""A report takes the place of another as a whole, and only of one of the same evaluation."""

import contextlib
import dataclasses
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from se_tf.scoring import report
from se_tf.storage import atomic, versioned
from se_tf.util.errors import InputError, named

EXAMPLES_NAME, SKIPPED_NAME = "examples", "skipped.csv"
_EXAMPLE = re.compile(r"\w+_\d+_(clean|noisy|enhanced)\.wav")


def fingerprint(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """What makes two reports those of one evaluation. The model may have been trained further."""

    system: str  # A fingerprint of the model's or the output's folder, and of how it is run.
    sets: Mapping[str, str]  # A fingerprint of each set's audio, and of how it is mixed.
    metrics: Sequence[str]

    def difference(self, stored: Mapping[str, Any]) -> str:
        shared = self.sets.keys() & stored["sets"].keys()
        if stored["system"] != self.system:
            return "of another model, or of other flags for it"
        if not shared or any(stored["sets"][name] != self.sets[name] for name in shared):
            return "on other audio, or other mixes"
        return "with other metrics" * (not set(stored["metrics"]) <= set(self.metrics))


def files_in(folder: Path) -> list[Path]:
    """Those of a report, beginning with the one that marks it as whole."""
    scores, summary, page = report.FILE_NAMES
    paths = [folder / name for name in (summary, scores, page, SKIPPED_NAME)]
    paths += [p for p in sorted(folder.glob(f"{EXAMPLES_NAME}/*")) if _EXAMPLE.fullmatch(p.name)]
    return [path for path in paths if path.exists()]


def check(folder: Path, evaluation: Evaluation, is_runs_own: bool = False) -> None:
    """A run's own folder may hold a report that was cut short, or is too old to say what it is."""
    if not (taken := [path for path in files_in(folder) if path.name in report.FILE_NAMES]):
        return
    cause = "" if is_runs_own else "that may be of another evaluation"
    with contextlib.suppress(InputError, KeyError, TypeError, AttributeError):
        summary = versioned.read_json(taken[0], report.FORMAT_VERSION)
        cause = evaluation.difference(summary["evaluation"])
    if cause:
        raise InputError(
            f"{folder}: holds a report {cause}. Name another {named('report_dir')}, or add "
            f"{named('overwrite', True)}."
        )


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[Path]:
    """Yields a folder to write the report in. What else `folder` holds stays."""
    with atomic.filling(folder, files_in, last=report.FILE_NAMES[1]) as draft:
        yield draft
