"""Crosses the study's flags into one `Config` for each data set, model and arm. Reads no audio."""

import contextlib
import dataclasses
import itertools
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from absl.testing import flagsaver

from se_tf import settings
from se_tf.cli import arguments
from se_tf.cli.config import Config
from se_tf.cli.flags import FLAGS, GROUPS
from se_tf.corpus import features, listing, tables
from se_tf.pipeline.sampling import strata
from se_tf.study import runs
from se_tf.util.errors import InputError

log = logging.getLogger(__name__)

MAX_RUNS = 10_000
ARM_FLAGS = [name for name in GROUPS["Batches"] if name not in ("crop_seconds", "random_seed")]
_SCHEDULE_FLAGS = [name for name in ARM_FLAGS if name.startswith(("curriculum", "quantile"))]
_OF_DATASET = ("study_folds", "study_group_by")
_SUFFIXES = (".flags", ".txt", ".cfg")
_EXAMPLES = 8


@dataclasses.dataclass(frozen=True)
class Level:
    name: str
    flags: Sequence[str] = ()
    source: str = ""  # For messages.


@dataclasses.dataclass(frozen=True)
class Cell:
    dataset: str
    model: str
    arms: list[tuple[str, Config]]  # By the sampler's name; each batch size has its baseline.


def seeds() -> list[int]:
    if not (found := whole_numbers("study_seeds", 0)):
        raise InputError(f"--study_seeds={FLAGS.study_seeds}: names no seed. Write 1,2,3 or 1-5.")
    return found


def whole_numbers(flag: str, low: int) -> list[int]:
    text = FLAGS[flag].value or FLAGS[flag].default or ""
    found: list[int] = []
    for item in re.findall(r"[^\s,;]+", text):
        if not (match := re.fullmatch(r"(\d{1,18})(?:(?:-|\.\.)(\d{1,18}))?", item)):
            raise InputError(f"--{flag}={text}: write whole numbers, as 2,4,8 or 2-5.")
        first, last = int(match[1]), int(match[2] or match[1])
        if not low <= first <= last < first + MAX_RUNS:
            raise InputError(f"--{flag}={text}: {item} must start at {low} or more, and rise.")
        found += range(first, last + 1)
    if len(set(found)) < len(found):
        raise InputError(f"--{flag}={text}: names a number twice. Remove one.")
    return found


def _levels(flag: str, of_word: Callable[[str], Level] | None = None) -> list[Level]:
    """Each item is a flagfile, named by its stem, or a word for `of_word`."""
    levels = []
    for item in filter(None, map(str.strip, (FLAGS[flag].value or "").split(","))):
        source = f"--{flag}={item}"
        if of_word and not ("/" in item or item.lower().endswith(_SUFFIXES)):
            levels.append(dataclasses.replace(of_word(item), source=source))
        elif (path := listing.absolute(item)).is_file():
            levels.append(Level(path.stem, [f"--flagfile={path}"], source))
        else:
            raise InputError(f"{source}: no such flagfile. Check the path.")
    for a, b in itertools.combinations(levels, 2):
        if a.name and runs.folder_name(a.name).casefold() == runs.folder_name(b.name).casefold():
            raise InputError(f"{a.source} and {b.source} have one name. Rename or remove one.")
    return levels


def _model(word: str) -> Level:
    name, _, size = word.partition(":")
    # The size that the main flags give belongs to their own model.
    keeps_size = not size and name.lower() == FLAGS.model
    return Level("", [f"--model={name}", *([] if keeps_size else [f"--model_size={size}"])])


def _sampler(word: str) -> Level:
    name = re.sub(r"_?\+_?", "+", tables.column_name(word))
    return Level(runs.BASELINE if name == strata.NO_FEATURE else name, [f"--stratify_by={name}"])


@contextlib.contextmanager
def _applied(level: Level, allowed: Sequence[str] | None = None) -> Iterator[None]:
    """Parses a level's flags over the others, for the length of the block."""
    names = [name for group in GROUPS.values() for name in group]
    if allowed is None:
        allowed = [name for name in names if name not in GROUPS["Study"] or name in _OF_DATASET]
    with flagsaver.flagsaver():
        before = {name: FLAGS[name].present for name in names}
        try:
            arguments.parse(level.flags)
            for name in names:
                if FLAGS[name].present != before[name] and name not in allowed:
                    raise InputError(
                        f"--{name} cannot differ between these, or they could not be compared. "
                        "Move it to the main flagfile."
                    )
            yield
        except InputError as error:
            is_named = not level.source or str(error).startswith("--study_")
            raise error if is_named else InputError(f"{level.source}: {error}") from None


def cells(study_dir: Path) -> list[Cell]:
    samplers = _levels("study_samplers", _sampler)
    if not samplers:
        feature = FLAGS.stratify_by or settings.DEFAULT_FEATURE
        samplers = [_sampler(feature.replace(",", "+"))]
    samplers = [level for level in samplers if level.name != runs.BASELINE]
    if not samplers:
        raise InputError("--study_samplers: nothing to compare with random. Add one, as f3_mean.")
    if FLAGS["random_seed"].present:
        log.warning("--random_seed is ignored: the runs take theirs from --study_seeds.")
    found: list[Cell] = []
    count = 0
    # The runs' own folders are set later. Fine-tuning must not mistake another for theirs.
    folders = [f"--checkpoint_dir={study_dir / 'runs'}", "--summary_dir=", "--report_dir="]
    for dataset in _levels("study_datasets") or [Level("data")]:
        with _applied(dataset):
            for model in _levels("study_models", _model) or [Level("")]:
                with _applied(model), _applied(Level("", folders)):
                    arms = list(_arms(samplers))
                config = arms[0][1]
                name = model.name or f"{config.spec.name}_{config.spec.size}"
                if any((cell.dataset, cell.model) == (dataset.name, name) for cell in found):
                    raise InputError(f"--study_models names {name} twice. Remove one.")
                found.append(Cell(dataset.name, name, arms))
                count += len(arms) * len(seeds()) * (config["study_folds"] or 1)
    if count > MAX_RUNS:
        raise InputError(f"This study has {count:,} runs, and the limit is {MAX_RUNS:,}. Split it.")
    return found


def _arms(samplers: Sequence[Level]) -> Iterator[tuple[str, Config]]:
    sizes, counts = whole_numbers("study_batch_sizes", 1), whole_numbers("study_quantiles", 2)
    if len(sizes) * len(counts) > MAX_RUNS:
        raise InputError(f"The sweep has more than {MAX_RUNS:,} arms. Shorten it.")
    with_baseline = set()
    for size, sampler, count in itertools.product(sizes or [0], samplers, counts or [0]):
        with _applied(sampler, ARM_FLAGS):
            size, count = size or FLAGS.train_batch_size, count or FLAGS.n_quantiles
            if (sizes or counts) and size % count and _needs_equal_quantiles():
                log.warning("Left out of the sweep: J=%d does not divide B=%d.", count, size)
                continue
            config = _config(FLAGS.stratify_by or settings.DEFAULT_FEATURE, size, count)
        if size not in with_baseline:
            with_baseline.add(size)
            with flagsaver.flagsaver():
                for name in _SCHEDULE_FLAGS:
                    FLAGS[name].unparse()
                baseline = _config(strata.NO_FEATURE, size, 1)
            yield runs.BASELINE, baseline
        yield sampler.name, config
    if not with_baseline:
        raise InputError("No J of --study_quantiles divides a batch size. Change either.")


def _needs_equal_quantiles() -> bool:
    """A category takes proportional shares of any batch size."""
    first = re.split(r"[+,]", FLAGS.stratify_by or settings.DEFAULT_FEATURE)[0]
    entries = listing.list_audio(FLAGS.train_files) if FLAGS.train_files else []
    return not (FLAGS.quantile_shares or features.is_category(entries, first))


def _config(feature: str, size: int, count: int) -> Config:
    """All three are given, so that none gives way to the data as a default would."""
    arguments.parse(
        [f"--stratify_by={feature}", f"--train_batch_size={size}", f"--n_quantiles={count}"]
    )
    config = Config()
    config.require("train_files")
    config.resolve_model()
    if "report_examples" not in config.given:
        config.values["report_examples"] = _EXAMPLES
    config.values["spread_examples"] = True
    return config
