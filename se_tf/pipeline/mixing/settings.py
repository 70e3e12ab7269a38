"""How speech, noise and talkers are mixed. Each setting is declared once, with its flag."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any

from se_tf.corpus.settings import Sources
from se_tf.corpus.splits import Split
from se_tf.pipeline.mixing import effects
from se_tf.pipeline.mixing.effects.base import EFFECTS, Effect
from se_tf.util.errors import InputError, named
from se_tf.util.registry import plugin_remedy
from se_tf.util.setting import Cap, Range, Setting

NOISE_DRAWS = ("file", "duration", "folder")
MAX_SOURCES = 32  # Of each kind in one mix; the graph holds a slot for every one.
MAX_ABS_DB = 200.0
# How the flags of noises and of talkers begin, as in DeepSpeech's PR 2622.
NOISE, TALKER = "audio_aug_mix_noise_", "audio_aug_mix_speech_"
# Dev and test mixes have these values, whatever training has.
FOR_TRAINING: dict[str, Any] = {"first_epoch": 0, "clean_probability": 0}


@dataclasses.dataclass(frozen=True)
class Declared:
    setting: Setting
    flag: str  # For a range, {} stands for min and max. It is empty if there is no flag.
    effect: str = ""
    is_optional: bool = False  # Then it is None unless it is given.


def _field(flag: str, setting: Setting, is_optional: bool = False) -> Any:
    default = None if is_optional else setting.default
    about = Declared(setting, flag, is_optional=is_optional)
    return dataclasses.field(default=default, metadata={"declared": about})


def _decibels(flag: str, default: Range | None, text: str) -> Any:
    return _field(flag, Setting(default or (0.0, 0.0), text, -MAX_ABS_DB, MAX_ABS_DB), not default)


def _cap(flag: str, default: float, what: str) -> Any:
    return _field(flag, Cap(default, f"Cap on the loudest 100 ms of {what}.", -MAX_ABS_DB))


def _count(flag: str, what: str) -> Any:
    return _field(flag, Setting((1, 1), f"number of {what} in a mix.", 0, MAX_SOURCES, whole=True))


def _of_effects(names: Iterable[str]) -> dict[str, Declared]:
    found = {}
    for effect in names:
        for attribute, setting in EFFECTS[effect].declared_settings().items():
            name = f"{effect}_{attribute}"
            flag = f"audio_aug_{'{}_' * setting.is_range}{name}"
            found[name] = Declared(setting, flag, effect, is_optional=name == "reverb_probability")
    return found


_EffectFields: Any = dataclasses.make_dataclass(
    "_EffectFields",
    [
        (name, Any, None if about.is_optional else about.setting.default)
        for name, about in _of_effects(effects.BUILT_IN).items()
    ],
    frozen=True,
    kw_only=True,
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class MixSettings(_EffectFields):
    """How speech, noise and talkers are mixed. A range is (min, max), drawn uniformly.

    Levels are in dB relative to an RMS of 1. `docs/mixing.md` has the formulas. The settings of
    se_tf's effects, such as `clip_db`, are fields too; those of plug-ins go in `plugin_settings`.
    """

    snr_db: Range = _decibels(NOISE + "{}_snr_db", (-6.0, 14.0), "SNR of each noise.")
    audio_dbfs: Range = _decibels(
        NOISE + "{}_audio_dbfs", (-35.0, -15.0), "level of the speech; 0 is an RMS of 1."
    )
    n_noises: tuple[int, int] = _count(NOISE + "{}_n_noises", "noises")
    talker_snr_db: Range = _decibels(
        TALKER + "{}_snr_db", (10.0, 50.0), "SNR of each competing talker."
    )
    n_talkers: tuple[int, int] = _count(TALKER + "{}_n_speakers", "talkers")
    limit_audio_peak_dbfs: float = _cap(NOISE + "limit_audio_peak_dbfs", 7.0, "the speech")
    limit_noise_peak_dbfs: float = _cap(NOISE + "limit_noise_peak_dbfs", 3.0, "each noise")
    limit_talker_peak_dbfs: float = _cap(TALKER + "limit_speech_peak_dbfs", 3.0, "each talker")
    draw_by: str = _field(
        NOISE + "draw_by",
        Setting("file", "Draw noises and talkers evenly by this.", choices=NOISE_DRAWS),
    )
    first_epoch: int = _field(
        NOISE + "first_epoch",
        Setting(0, "Leave training speech clean before this epoch.", 0, whole=True),
    )
    clean_probability: float = _field(
        NOISE + "clean_probability",
        Setting(0.0, "Share of training examples that are left clean.", 0, 1),
    )
    audio_gain_db: Range | None = _decibels(
        NOISE + "{}_audio_gain_db", None, "plain gain of the speech, in place of a level."
    )
    noise_gain_db: Range | None = _decibels("", None, "plain gain of a noise, in place of an SNR.")
    plugin_settings: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if not isinstance(self.plugin_settings, Mapping):
            raise InputError("plugin_settings: must be a dict of values by their names.")
        known = declared()
        if self.reverb_probability is None:  # Rooms that are to be kept are not also removed.
            keeps_rooms = self.room_probability or self.noise_room_probability
            usual = 0.0 if keeps_rooms else known["reverb_probability"].setting.default
            object.__setattr__(self, "reverb_probability", usual)
        for name in self.plugin_settings:
            if name not in known or hasattr(self, name):
                raise InputError(
                    f"plugin_settings: no plug-in's effect has a setting {name}. {plugin_remedy()}."
                )
        for name, about in known.items():
            if not (about.is_optional and self._value(name, about.setting) is None):
                about.setting.check(name, self._value(name, about.setting))

    def _value(self, name: str, setting: Setting) -> Any:
        return getattr(self, name, self.plugin_settings.get(name, setting.default))


def declared() -> dict[str, Declared]:
    """Every setting of the mixer by its name, those of the plug-ins that are loaded included."""
    fields = dataclasses.fields(MixSettings)
    own = {field.name: field.metadata["declared"] for field in fields if field.metadata}
    of_effects = _of_effects(effects.names())
    for name in own.keys() & of_effects.keys():
        raise InputError(f"The mixer has a setting {name} already. Rename the plug-in's effect.")
    return own | of_effects


def effects_for(
    mix: MixSettings, split: str, files: Sources | Split
) -> list[tuple[str, type[Effect], dict[str, Any]]]:
    """The effects that are on for a split, in order, with their names and settings."""
    found = []
    for name in effects.names():
        effect, settings = EFFECTS[name], EFFECTS[name].declared_settings()
        values = {key: mix._value(f"{name}_{key}", setting) for key, setting in settings.items()}
        splits = effect.splits_at(files.rate_hz) if isinstance(files, Split) else effect.splits
        if split in splits and effect.is_on(values, files):
            if effect.needs_clean_speech and files.noisy:
                raise InputError(
                    f"{named(f'audio_aug_{name}_probability')}: this effect cannot be applied to "
                    "ready-made pairs. Mix the noise with se_tf, or drop it."
                )
            found.append((name, effect, values))
    return found


def degrades(mix: MixSettings, split: str, files: Sources | Split) -> bool:
    """Whether the model's input ever differs from its target."""
    if isinstance(files, Split) and not files.wants_noise.any():
        return False
    if files.noisy or (files.noise and mix.n_noises[1]) or (files.talkers and mix.n_talkers[1]):
        return True
    return any(effect.degrades() for _, effect, _ in effects_for(mix, split, files))


UNTOUCHED = MixSettings(audio_gain_db=(0.0, 0.0), limit_audio_peak_dbfs=math.inf)
