"""Takes a trained run's data and mixing flags, for those that are not given now."""

from collections.abc import Collection

from se_tf.cli import arguments, flags, folders
from se_tf.cli.aliases import ALIASES
from se_tf.cli.arguments import Given
from se_tf.cli.config import PEAK_LIMITS, Config
from se_tf.corpus.settings import SPLITS
from se_tf.models import checkpoints
from se_tf.pipeline.mixing.settings import NOISE, TALKER
from se_tf.util.errors import InputError

OF_BATCHES = ("crop_seconds", "train_batch_size", "n_quantiles")


def _replacements() -> list[tuple[list[str], list[str]]]:
    """Pairs of flags: a value for any of the first kind keeps the run's second kind out."""
    gains = [name for pattern in flags.FIRST_GENERATION for name in flags.ends(pattern)]
    audio = flags.of_mixing("audio_dbfs", "audio_gain_db")
    levels = [*audio, *flags.of_mixing("snr_db", *PEAK_LIMITS)]
    chances = [
        f.name for f in flags.table().values() if f.name == f"audio_aug_{f.effect}_probability"
    ]
    speech = [f"{split}_files" for split in SPLITS]
    of_speech = [name for s in SPLITS for name in (f"{s}_files", f"{s}_noisy_dir", f"limit_{s}")]
    pairs = [(speech, of_speech), (gains, levels), (levels, gains)]
    pairs += [(audio[:2], audio[2:]), (audio[2:], audio[:2])]
    for split in SPLITS:  # A ready-made pair is scored as it is.
        added = [f"{kind}{split}_dirs_or_files" for kind in (NOISE, TALKER, "audio_aug_reverb_")]
        pairs.append(([f"{split}_noisy_dir"], [*added, *chances]))
    return pairs


def config_with_run(given: Given, also: Collection[str] = ()) -> Config:
    path = folders.trained(given) / checkpoints.FLAGS_NAME
    if not path.is_file():
        return Config(given, of_trained_model=True)
    table = flags.table()
    wanted = {n for n, flag in table.items() if flag.group in ("Data", "Mixing") and n not in given}
    wanted |= set(also) - set(given)
    wanted -= {NOISE + "cache", TALKER + "cache", "audio_decoder"}  # Scoring needs none of them.
    for triggers, dropped in _replacements():
        if any(given.get(name, "") != "" for name in triggers):
            wanted -= set(dropped)
    saved = {line: line.partition("=")[0][2:] for line in arguments.read_flagfile(path)}
    for name in saved.values():
        if name.startswith("audio_aug_") and name not in table and name not in ALIASES:
            raise InputError(
                f"{path}: this run was mixed with --{name}, which is no flag now. If it belongs "
                "to a plug-in's effect, pass --plugins."
            )
    # No other line is parsed, so none can name a plug-in.
    adopted = arguments.read([line for line, name in saved.items() if name in wanted]).given
    count, size = (adopted.get(name, 0) for name in ("n_quantiles", "train_batch_size"))
    if count and given.get("train_batch_size", size) % count:
        del adopted["n_quantiles"]  # The batch would have unequal shares.
    return Config(adopted | given, of_trained_model=True, adopted=wanted)
