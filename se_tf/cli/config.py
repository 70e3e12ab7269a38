"""Makes typed settings of the flags that were given."""

import math
from collections.abc import Mapping
from typing import Any

from se_tf.cli import flags
from se_tf.cli.aliases import FirstGeneration
from se_tf.cli.arguments import Given
from se_tf.models import checkpoints
from se_tf.training import defaults, record, trained
from se_tf.training.record import Record
from se_tf.training.settings import Settings
from se_tf.util import sections, spelling
from se_tf.util.errors import InputError
from se_tf.util.sections import AnySection, Section, Values
from se_tf.util.setting import Locations

_PEAK_LIMITS = ("mix.limit_audio_peak_dbfs", "mix.limit_noise_peak_dbfs")
_LEVELS = ("mix.snr_db", "mix.audio_dbfs", "mix.audio_gain_db", "mix.noise_gain_db", *_PEAK_LIMITS)


def _values(kind: type[Section], given: Given, fallback: Mapping[str, Any]) -> Values:
    """`--name=` empties a list of paths, and gives any other flag its default back."""
    declared = kind.declared()
    lists = {about.flag for about in declared.values() if isinstance(about.setting, Locations)}
    given = {name: value for name, value in given.items() if value != "" or name in lists}
    usual = {key: fallback.get(key) or about.setting.default for key, about in declared.items()}
    values = spelling.assembled(given, {k: x.flag or "" for k, x in declared.items()}, usual)
    for key in (key for key in values if declared[key].replaces in values):
        _refuse_both(given, key, declared[key].replaces, "one replaces the other. Keep one.")
    return values


def _refuse_both(given: Given, first: str, second: str, remedy: str) -> None:
    one, other = (min(set(flags.spelled(key)) & set(given)) for key in (first, second))
    raise InputError(f"--{one} cannot be used with --{other}: {remedy}")


def section(kind: type[AnySection], given: Given) -> AnySection:
    return sections.built(kind, _values(kind, given, {}))


def settings(given: Given, fallback: Mapping[str, Any] | None = None) -> Settings:
    """A range of which one end is given takes the other from `fallback`, or else its default."""
    values = _values(Settings, given, fallback or {})
    if gains := _values(FirstGeneration, given, {}):
        for level in (key for key in _LEVELS if key in values):
            remedy = "generation 1's gains measure no level or SNR. Keep one kind of flag."
            _refuse_both(given, min(gains), level, remedy)
        # Generation 1 multiplied amplitudes by 10^(v/10), so its values count double.
        for side in "audio", "noise":
            declared = FirstGeneration.declared()[f"{side}_db"].setting
            low, high = gains.get(f"{side}_db", declared.default)
            values[f"mix.{side}_gain_db"] = 2 * low, 2 * high
        values |= dict.fromkeys(_PEAK_LIMITS, math.inf)
    return sections.built(Settings, values)


def with_chosen_model(given: Given) -> Given:
    """Returns the flags with the model that `--dereverb` stands for."""
    if not given.get("dereverb"):
        return given
    for name in "checkpoint_dir", "load_checkpoint_dir":
        if given.get(name, "") not in ("", checkpoints.DEREVERB_NAME):
            raise InputError(
                f"--dereverb cannot be used with --{name}: each names a model. Keep one."
            )
    return given | {"checkpoint_dir": checkpoints.DEREVERB_NAME}


def without_mixing(given: Given) -> Settings:
    """Returns settings that are enough to find a run and its model."""
    table = flags.table()
    return settings({name: x for name, x in given.items() if table[name].group != "Mixing"})


def for_training(given: Given, begun: Record | None = None) -> Settings:
    """Returns the settings of a run, with the other end of a range from that run's defaults."""
    outline = without_mixing(given)
    return settings(given, defaults.for_run(outline, begun or defaults.begun_record(outline)))


def for_trained_model(given: Given) -> Settings:
    """Returns the settings for scoring, with the other end of a range from the model's run."""
    return settings(given, record.read_settings(trained.folder_of(without_mixing(given))))
