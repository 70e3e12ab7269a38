"""Takes a trained run's data and mixing flags, for those that are not given now."""

from se_tf.cli import arguments
from se_tf.cli.config import FIRST_GENERATION, PEAK_LIMITS, trained_folder
from se_tf.cli.flags import FLAGS, GROUPS, MIX_FIELDS, NOISE, RANGES, TALKER
from se_tf.models import checkpoints
from se_tf.settings import SPLITS


def _replacements() -> list[tuple[list[str], list[str]]]:
    """Pairs of flags: a value for any of the first kind keeps the run's second kind out."""
    gains = [name for field in FIRST_GENERATION for name in RANGES[field]]
    audio = [*RANGES["audio_dbfs"], *RANGES["audio_gain_db"]]
    levels = [*RANGES["snr_db"], *audio, *(MIX_FIELDS[field] for field in PEAK_LIMITS)]
    speech = [f"{split}_files" for split in SPLITS]
    of_speech = [name for s in SPLITS for name in (f"{s}_files", f"{s}_noisy_dir", f"limit_{s}")]
    pairs = [(speech, of_speech), (gains, levels), (levels, gains)]
    pairs += [(audio[:2], audio[2:]), (audio[2:], audio[:2])]
    for split in SPLITS:  # A ready-made pair is scored as it is.
        added = [f"{kind}{split}_dirs_or_files" for kind in (NOISE, TALKER, "audio_aug_reverb_")]
        pairs.append(([f"{split}_noisy_dir"], [*added, MIX_FIELDS["clip_probability"]]))
    return pairs


def adopt() -> set[str]:
    """Parses them into `FLAGS`, and returns the names that were left to the run."""
    path = trained_folder() / checkpoints.FLAGS_NAME
    if not path.is_file():
        return set()
    wanted = {name for name in GROUPS["Data"] + GROUPS["Mixing"] if not FLAGS[name].present}
    wanted -= {NOISE + "cache", TALKER + "cache", "audio_decoder"}  # Scoring needs none of them.
    for triggers, dropped in _replacements():
        if any(FLAGS[name].present and FLAGS[name].value != "" for name in triggers):
            wanted -= set(dropped)
    saved = arguments.read_flagfile(path)
    arguments.parse([line for line in saved if line.partition("=")[0][2:] in wanted])
    return wanted
